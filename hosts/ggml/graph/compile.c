#include "graph/compile.h"

#include "graph/fusions.h"
#include "graph/placement.h"
#include "graph/sharing.h"
#include "graph/support.h"
#include "lower/lower.h"
#include "views.h"

#include <ggml-impl.h>

/* support.c can only predict where a tensor will live, and no kernel may be given a host address. */
static bool is_on_device(const gg_device *device, const struct ggml_tensor *node) {
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i] && !ggml_is_empty(node->src[i]) && !device_holds(device, node->src[i]))
            return false;
    return device_holds(device, node);
}

/* ggml's allocator may lay a result on any source that nothing needs later, as a softmax's on its mask. Where
 * the plugin refuses that, the step reads a copy. */
static void copy_overlapped_inputs(gg_program *program) {
    for (int i = 0; i < step_tensor_count(program_last(program)); i++) {
        gg_step *step = program_last(program);
        kd_tensor input = step->tensors[i];
        if (step_writes(step, i) || !step_overwrites(step, &input))
            continue;
        kd_tensor moved = step->tensors[i] = program_temporary(program, input.dtype, &input);
        gg_step *copy = program_insert(program, program->count - 1, STEP_ELEMENTWISE);
        copy->elementwise.y = moved;
        copy->elementwise.a = input;
        copy->elementwise.alpha = 1;
        copy->elementwise.op = KD_ELEMENTWISE_COPY;
    }
}

static bool add_node(gg_program *program, const struct ggml_tensor *node) {
    int first = program->count;
    if (lower(program, node)) {
        if (program_may_run_from(program, first))
            return true;
        copy_overlapped_inputs(program);
        if (program_may_run_from(program, first))
            return true;
    }
    program->count = first;
    return false;
}

/* A lowering gives up on a false match sooner than its uses can be counted, so it goes first. */
static bool lower_match(gg_program *program, const gg_fusion *fusion, const struct ggml_cgraph *graph,
                        const int *indices, const struct ggml_tensor *const *nodes, int count) {
    if (fusion->lower_span)
        return fusion->lower_span(program, graph, indices, count);
    return fusion->lower(program, nodes, count) && only_last_escapes(graph, indices[0], indices[count - 1]);
}

/* How many of the nodes it covered. ggml planned its memory for separate nodes, so the fused output may lie
 * on an input that ggml took for dead: then the plugin refuses, and a shorter pattern has its turn. */
static int add_fusion(gg_program *program, const struct ggml_cgraph *graph, const int *indices, int count) {
    const struct ggml_tensor *nodes[MOST_FUSED];
    int local = 0, first = program->count;
    for (const gg_fusion *fusion = fusions; fusion->name; fusion++) {
        int length = fusion_match(fusion, graph, indices, count);
        GGML_ASSERT(length <= count);
        for (; local < length && is_on_device(program->device, graph->nodes[indices[local]]); local++)
            nodes[local] = graph->nodes[indices[local]];
        for (; length > 0; length = fusion_match(fusion, graph, indices, length - 1)) {
            if (length <= local && lower_match(program, fusion, graph, indices, nodes, length) &&
                program_may_run_from(program, first))
                return length;
            program->count = first;
        }
    }
    return 0;
}

/* The indices of the nodes that compute something, from malloc. */
static int *computing_nodes(const struct ggml_cgraph *graph, int *count) {
    int *indices = malloc(((size_t)graph->n_nodes + 1) * sizeof *indices);
    GGML_ASSERT(indices && "out of host memory");
    *count = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        if (node_computes(graph->nodes[i]))
            indices[(*count)++] = i;
    return indices;
}

#if GGML_IS_AT_LEAST(0, 27)
static void keep_inputs(const gg_fusion *fusion, const struct ggml_cgraph *graph, const int *indices,
                        int left, const struct ggml_backend_graph_optimize_params *params) {
    int count = fusion_match(fusion, graph, indices, left);
    while (count && !only_last_escapes(graph, indices[0], indices[count - 1]))
        count = fusion_match(fusion, graph, indices, count - 1);
    const struct ggml_tensor *nodes[MOST_FUSED];
    for (int i = 0; i < count; i++) {
        nodes[i] = graph->nodes[indices[i]];
        for (int j = 0; j < GGML_MAX_SRC; j++) {
            struct ggml_tensor *source = nodes[i]->src[j];
            if (source && !source->data && !is_among(source, nodes, i))
                params->add_alloc_dep(params->user_data, source, graph->nodes[indices[count - 1]]);
        }
    }
}

void keep_fused_inputs(ggml_backend_t backend, struct ggml_cgraph *graph,
                       struct ggml_backend_graph_optimize_params *params) {
    (void)backend;
    int count, *indices = computing_nodes(graph, &count);
    for (int i = 0; i < count; i++)
        for (const gg_fusion *fusion = fusions; fusion->name; fusion++)
            if (fusion->keeps_inputs)
                keep_inputs(fusion, graph, indices + i, count - i, params);
    free(indices);
}
#endif

void compile(gg_program *program, const struct ggml_cgraph *graph) {
    report_placement(program->device, graph);
    int count, *indices = computing_nodes(graph, &count);
    for (int i = 0, covered = 0; i < count; i++) {
        if (i < covered)
            continue;
        const struct ggml_tensor *node = graph->nodes[indices[i]];
        int fused = add_fusion(program, graph, indices + i, count - i);
        if (!fused && !(is_on_device(program->device, node) && add_node(program, node)))
            program_append(program, STEP_FALLBACK)->fallback.node = indices[i];
        covered = i + fused;
    }
    free(indices);

    share_activations(program);
    pair_products(program);
}
