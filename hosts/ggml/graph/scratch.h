/* Places a program's temporaries in scratch memory. */
#ifndef KD_GGML_SCRATCH_H
#define KD_GGML_SCRATCH_H

#include "graph/program.h"

typedef struct gg_scratch_plan {
    size_t bytes;
    struct gg_placement *placements; /* one for each temporary */
} gg_scratch_plan;

gg_scratch_plan scratch_plan(const gg_program *program);

/* Gives the temporaries their addresses in `scratch`, and frees the plan. */
void scratch_apply(gg_scratch_plan plan, gg_program *program, char *scratch);

#endif
