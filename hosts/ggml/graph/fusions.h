/* Patterns of nodes that one call computes. */
#ifndef KD_GGML_FUSIONS_H
#define KD_GGML_FUSIONS_H

#include "graph/program.h"

enum { MOST_FUSED = 40, MOST_WITH_VIEWS = 4 * MOST_FUSED }; /* beyond these, nodes stay apart */

/* As lower(), for nodes that match a pattern. */
typedef bool gg_fusion_lowering(gg_program *program, const struct ggml_tensor *const *nodes, int count);

/* The same for the nodes at `indices`, whose results other nodes may need: see span.h. */
typedef bool gg_span_lowering(gg_program *program, const struct ggml_cgraph *graph, const int *indices,
                              int count);

/* Flags of an op in a pattern, which takes as many nodes as it can. One that comes later may follow any nodes
 * of other ops. */
enum { OP_MAY_LACK = 1 << 16, OP_MAY_REPEAT = 1 << 17, OP_COMES_LATER = 1 << 18 };

typedef struct gg_fusion {
    const char *name;
    int ops[MOST_FUSED]; /* up to the first GGML_OP_NONE; views do not count */
    gg_fusion_lowering *lower;
    bool keeps_inputs;            /* ggml is asked not to lay its results on them */
    gg_span_lowering *lower_span; /* in place of `lower` */
} gg_fusion;

/* Whether the tensor is one of the nodes, or a view of one. */
bool is_among(const struct ggml_tensor *tensor, const struct ggml_tensor *const *nodes, int count);

/* In the order in which they are tried; ends with one that has no name. */
extern const gg_fusion fusions[];

/* The most of the `count` nodes at `indices` whose ops fit the pattern; or 0. */
int fusion_match(const gg_fusion *fusion, const struct ggml_cgraph *graph, const int *indices, int count);

/* Whether fusing the graph's nodes from `first` to `last` leaves out no result that another node needs. */
bool only_last_escapes(const struct ggml_cgraph *graph, int first, int last);

#endif
