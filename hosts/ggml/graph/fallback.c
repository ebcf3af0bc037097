#include "graph/fallback.h"

#include <ggml-impl.h>

/* The host's side of one node. */
typedef struct host_copy {
    struct ggml_context *context;
    struct ggml_tensor *sources[GGML_MAX_SRC]; /* NULL where the result does not need one */
    struct ggml_tensor *result;
} host_copy;

/* Only a node's result is copied back, and an optimizer's step also changes its sources. */
bool fallback_computes(const struct ggml_tensor *node) {
    return (unsigned)node->op < GGML_OP_COUNT && node->op != GGML_OP_OPT_STEP_ADAMW &&
           node->op != GGML_OP_OPT_STEP_SGD;
}

static struct ggml_tensor *same_layout(struct ggml_context *context, const struct ggml_tensor *tensor) {
    if (!tensor)
        return NULL;
    struct ggml_tensor *copy = ggml_dup_tensor(context, tensor);
    memcpy(copy->nb, tensor->nb, sizeof copy->nb);
    return copy;
}

static void download(const struct ggml_tensor *tensor, struct ggml_tensor *copy) {
    if (copy && !ggml_is_empty(copy))
        ggml_backend_tensor_get(tensor, copy->data, 0, ggml_nbytes(tensor));
}

/* SET_ROWS writes a few rows of a large cache, so the host converts those alone. */
static void describe(host_copy *host, const struct ggml_tensor *node) {
    bool sets_rows = node->op == GGML_OP_SET_ROWS;
    for (int i = 0; i < (sets_rows ? 2 : GGML_MAX_SRC); i++)
        host->sources[i] = same_layout(host->context, node->src[i]);
    if (sets_rows) {
        host->result = ggml_cast(host->context, host->sources[0], node->type);
        return;
    }
    host->result = same_layout(host->context, node);
    host->result->op = node->op;
    memcpy(host->result->op_params, node->op_params, sizeof node->op_params);
    memcpy((void *)host->result->src, (void *)host->sources, sizeof host->sources);
}

static bool upload_rows(const gg_device *device, const host_copy *host, struct ggml_tensor *node) {
    const struct ggml_tensor *rows = host->result, *indices = host->sources[1];
    for (int64_t row = 0; row < ggml_nrows(rows); row++) {
        int64_t i1 = row % rows->ne[1], i2 = row / rows->ne[1] % rows->ne[2],
                i3 = row / rows->ne[1] / rows->ne[2];
        const void *at = (char *)indices->data + i1 * indices->nb[0] + i2 % indices->ne[1] * indices->nb[1] +
                         i3 % indices->ne[2] * indices->nb[2];
        int64_t index = indices->type == GGML_TYPE_I64 ? *(const int64_t *)at : *(const int32_t *)at;
        if (index < 0 || index >= node->ne[1]) {
            GGML_LOG_ERROR("kerndial: %s: %s has no row %lld\n", device->name, node->name, (long long)index);
            return false;
        }
        ggml_backend_tensor_set(node, (char *)rows->data + row * rows->nb[1],
                                index * node->nb[1] + i2 * node->nb[2] + i3 * node->nb[3], rows->nb[1]);
    }
    return true;
}

static bool compute(ggml_backend_t cpu, const gg_device *device, const host_copy *host,
                    struct ggml_tensor *node) {
    for (int i = 0; i < GGML_MAX_SRC; i++)
        download(node->src[i], host->sources[i]);
    if (node->view_src && node->op != GGML_OP_SET_ROWS) /* it may write only some of these bytes */
        download(node, host->result);
    struct ggml_cgraph *graph = ggml_new_graph_custom(host->context, 1, false);
    host->result->flags |= GGML_TENSOR_FLAG_COMPUTE;
    ggml_graph_add_node(graph, host->result);
    if (ggml_backend_graph_compute(cpu, graph) != GGML_STATUS_SUCCESS)
        return false;
    if (node->op == GGML_OP_SET_ROWS)
        return upload_rows(device, host, node);
    ggml_backend_tensor_set(node, host->result->data, 0, ggml_nbytes(node));
    return true;
}

bool fallback_run(gg_fallback *fallback, const gg_device *device, struct ggml_tensor *node) {
    const char *from = ggml_type_name((node->src[0] ? node->src[0] : node)->type),
               *to = ggml_type_name(node->type);
    if (!fallback->cpu)
        fallback->cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    size_t bytes = (GGML_MAX_SRC + 1) * ggml_tensor_overhead() + ggml_graph_overhead_custom(1, false);
    host_copy host = {ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true})};
    describe(&host, node);

    ggml_backend_buffer_t buffer = NULL;
    if (fallback->cpu && fallback_computes(node) && ggml_backend_supports_op(fallback->cpu, host.result))
        buffer = ggml_backend_alloc_ctx_tensors(host.context, fallback->cpu);
    bool computed = buffer && compute(fallback->cpu, device, &host, node);
    ggml_backend_buffer_free(buffer);
    ggml_free(host.context);

    if (!computed) {
        GGML_LOG_ERROR("kerndial: %s cannot compute %s, a %s from %s to %s, and nor could ggml's CPU code\n",
                       device->name, node->name, ggml_op_desc(node), from, to);
    } else if (!fallback->reported[node->op]) {
        GGML_LOG_WARN(
            "kerndial: %s cannot compute %s, a %s from %s to %s, so ggml's CPU code does it on copies, "
            "which is slow\n",
            device->name, node->name, ggml_op_desc(node), from, to);
        fallback->reported[node->op] = true;
    }
    return computed;
}
