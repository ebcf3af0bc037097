/* A ggml graph as a program. */
#ifndef KD_GGML_COMPILE_H
#define KD_GGML_COMPILE_H

#include "graph/program.h"
#include "releases.h"

/* Fills an empty program, whose temporaries are then still to be placed. */
void compile(gg_program *program, const struct ggml_cgraph *graph);

#if GGML_IS_AT_LEAST(0, 27)
/* The backend's graph_optimize, which comes before ggml plans its memory. */
void keep_fused_inputs(ggml_backend_t backend, struct ggml_cgraph *graph,
                       struct ggml_backend_graph_optimize_params *params);
#endif

#endif
