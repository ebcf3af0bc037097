#include "graph/span.h"

#include "lower/lower.h"
#include "views.h"

#include <ggml-impl.h>

enum { ALIGNMENT = 256 };

int span_find(const gg_span *span, const struct ggml_tensor *tensor) {
    for (int i = 0; tensor && i < span->count; i++)
        if (span->nodes[i].tensor == tensor || span->nodes[i].tensor == tensor->view_src)
            return i;
    return -1;
}

/* How often each of `count` neighbours in the graph, views included, is a source of another. */
static void count_inner_uses(struct ggml_tensor *const *nodes, int count, int *uses) {
    for (int i = 0; i < count; i++)
        for (int source = 0; source < GGML_MAX_SRC; source++)
            for (int earlier = 0; nodes[i]->src[source] && earlier < i; earlier++)
                uses[earlier] += nodes[i]->src[source] == nodes[earlier];
}

bool span_open(gg_span *span, const struct ggml_cgraph *graph, const int *indices, int count) {
    const int first = indices[0], length = indices[count - 1] - first + 1;
    if (length > MOST_WITH_VIEWS || !graph->use_counts)
        return false;
    for (span->count = 0; span->count < count; span->count++) {
        const struct ggml_tensor *node = graph->nodes[indices[span->count]];
        for (int source = 0; source < GGML_MAX_SRC; source++) {
            const int from = span_find(span, node->src[source]);
            if (from >= 0)
                span->nodes[from].readers++;
        }
        const int target = span_find(span, node->view_src);
        if (target >= 0)
            span->nodes[target].escapes = true;
        span->nodes[span->count] = (gg_span_node){
            .tensor = node, .escapes = node->view_src != NULL, .runs_at = span->count, .data = node->data};
    }

    int uses[MOST_WITH_VIEWS] = {0};
    count_inner_uses(graph->nodes + first, length, uses);
    for (int i = 0; i < length; i++) {
        const struct ggml_tensor *node = graph->nodes[first + i];
        const int place = span_find(span, node);
        if (place >= 0 && (node->flags & GGML_TENSOR_FLAG_OUTPUT || !span->nodes[place].readers ||
                           uses[i] != ggml_node_get_use_count(graph, first + i)))
            span->nodes[place].escapes = true;
    }
    return true;
}

const struct ggml_tensor *span_private(const gg_span *span, const struct ggml_tensor *tensor, enum ggml_op op,
                                       int readers) {
    const int place = span_find(span, tensor);
    if (place < 0 || span->nodes[place].escapes || span->nodes[place].readers != readers)
        return NULL;
    const struct ggml_tensor *node = span->nodes[place].tensor;
    const bool is_whole = ggml_is_contiguous(tensor) && ggml_nbytes(tensor) == ggml_nbytes(node);
    return node->op == op && node->type == GGML_TYPE_F32 && is_whole ? node : NULL;
}

void span_absorb(gg_span *span, const struct ggml_tensor *node, int by) {
    for (int i = 0; i < span->count; i++)
        if (span->nodes[i].tensor == node)
            span->nodes[i].runs_at = by;
}

/* Whether the tensor stays where ggml put it. The others are in scratch memory, or are never written. */
static bool stays(const gg_span *span, const struct ggml_tensor *tensor) {
    const int place = span_find(span, tensor);
    return tensor && (place < 0 || span->nodes[place].escapes);
}

static bool share_memory(const gg_span *span, const struct ggml_tensor *a, const struct ggml_tensor *b) {
    if (!stays(span, a) || !stays(span, b))
        return false;
    const uintptr_t a_start = (uintptr_t)a->data, b_start = (uintptr_t)b->data;
    return a_start < b_start + ggml_nbytes(b) && b_start < a_start + ggml_nbytes(a);
}

static bool depend(const gg_span *span, const struct ggml_tensor *a, const struct ggml_tensor *b) {
    for (int source = 0; source < GGML_MAX_SRC; source++)
        if (share_memory(span, a, b->src[source]) || share_memory(span, b, a->src[source]))
            return true;
    return share_memory(span, a, b);
}

bool span_place(gg_span *span, gg_program *program) {
    for (int late = 0; late < span->count; late++)
        for (int other = late + 1; other < span->nodes[late].runs_at; other++)
            if (span->nodes[other].runs_at < span->nodes[late].runs_at &&
                depend(span, span->nodes[late].tensor, span->nodes[other].tensor))
                return false;

    /* One temporary, so that products can pair. llama.cpp loads a delta net's two small matrices in the
     * opposite order to their use, and the results must lie in the order of the weights. */
    char *next = temporary_address(program->temporaries++);
    for (int i = span->count; i-- > 0;) {
        gg_span_node *node = &span->nodes[i];
        if (!node->escapes && node->runs_at == i) {
            node->data = next;
            next += GGML_PAD(ggml_nbytes(node->tensor), ALIGNMENT);
        }
    }
    return true;
}

static struct ggml_tensor moved(const gg_span *span, const struct ggml_tensor *tensor) {
    struct ggml_tensor copy = *tensor;
    const int place = span_find(span, tensor);
    if (place >= 0 && !span->nodes[place].escapes)
        copy.data = (char *)span->nodes[place].data + tensor->view_offs;
    return copy;
}

kd_tensor span_view(const gg_span *span, const struct ggml_tensor *tensor) {
    if (!tensor)
        return view_of(NULL);
    const struct ggml_tensor copy = moved(span, tensor);
    return view_of(&copy);
}

bool span_lower(const gg_span *span, gg_program *program, const struct ggml_tensor *node) {
    struct ggml_tensor copy = moved(span, node), sources[GGML_MAX_SRC];
    for (int source = 0; source < GGML_MAX_SRC; source++) {
        if (node->src[source] && !stays(span, node->src[source])) {
            sources[source] = moved(span, node->src[source]);
            copy.src[source] = &sources[source];
        }
    }
    return lower(program, &copy);
}
