#include "graph/support.h"

#include "graph/fallback.h"
#include "lower/lower.h"

#include <ggml-impl.h>

enum { FARTHEST_WEIGHTS = 12 }; /* in nodes */

bool node_computes(const struct ggml_tensor *node) {
    bool has_no_rows = node->op == GGML_OP_SET_ROWS && ggml_is_empty(node->src[0]);
    return node->flags & GGML_TENSOR_FLAG_COMPUTE && !ggml_op_is_empty(node->op) && !ggml_is_empty(node) &&
           !has_no_rows;
}

/* Every tensor is given an address of its own. */
bool plugin_computes(const gg_device *device, const struct ggml_tensor *node) {
    gg_program program = {device};
    bool lowered = lower(&program, node);
    for (int i = 0; i < program.count; i++)
        for (int j = 0; j < step_tensor_count(&program.steps[i]); j++)
            program.steps[i].tensors[j].data = temporary_address(j);
    bool accepted = lowered && program_may_run_from(&program, 0);
    free(program.steps);
    return accepted;
}

/* The scheduler keeps any node but a ROPE beside its first weights. */
static bool has_weights_elsewhere(const gg_device *device, const struct ggml_tensor *node) {
    for (int i = 0; node->op != GGML_OP_ROPE && i < GGML_MAX_SRC; i++) {
        const struct ggml_tensor *source = node->src[i];
        if (source && source->buffer && source->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
            return !device_holds(device, source);
    }
    return false;
}

/* With `-sm tensor`, ggml would lose track of how a result from the host is split over the devices. Results
 * have no memory yet when the scheduler asks, so this looks back to the nearest weights or cache. */
static bool reads_a_split_tensor(const struct ggml_tensor *node, int depth) {
    bool reads_memory = false;
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        ggml_backend_buffer_t buffer = node->src[i] ? buffer_of(node->src[i]) : NULL;
        if (buffer && ggml_backend_buft_is_meta(buffer->buft))
            return true;
        reads_memory |= buffer != NULL;
    }
    for (int i = 0; !reads_memory && depth < FARTHEST_WEIGHTS && i < GGML_MAX_SRC; i++)
        if (node->src[i] && reads_a_split_tensor(node->src[i], depth + 1))
            return true;
    return false;
}

/* The scheduler copies a node's sources to its device, but never its result back. So a node that writes into
 * another tensor must run where that one lives, whatever its own op is. */
bool device_supports(const gg_device *device, const struct ggml_tensor *node) {
    if (ggml_op_is_empty(node->op))
        return true;
    const struct ggml_tensor *target = node->view_src;
    if ((target && device_holds(device, target)) || reads_a_split_tensor(node, 0))
        return fallback_computes(node);
    if (target && !target->buffer) {
        if (target->flags & GGML_TENSOR_FLAG_INPUT) /* which the host keeps */
            return false;
        if (target->op != GGML_OP_NONE)
            return plugin_computes(device, target) && !has_weights_elsewhere(device, target) &&
                   fallback_computes(node);
    }
    return plugin_computes(device, node);
}
