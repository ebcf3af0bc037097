#include "views.h"

#include "planes.h"

#include <string.h>

bool is_floating(const struct ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 || tensor->type == GGML_TYPE_F16 || tensor->type == GGML_TYPE_BF16;
}

static int32_t dtype_of(enum ggml_type type) {
    switch (type) {
    case GGML_TYPE_F16: return KD_F16;
    case GGML_TYPE_BF16: return KD_BF16;
    case GGML_TYPE_I32: return KD_I32;
    case GGML_TYPE_I64: return KD_I64;
    case GGML_TYPE_Q8_0: return KD_I8;
    case GGML_TYPE_Q4_0: return KD_I4;
    default: return KD_F32;
    }
}

/* Of a quantized tensor, the strides count blocks. */
kd_tensor view_of(const struct ggml_tensor *tensor) {
    if (!tensor)
        return (kd_tensor){0};
    kd_tensor view = {tensor->data, dtype_of(tensor->type), GGML_MAX_DIMS};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        view.shape[GGML_MAX_DIMS - 1 - dim] = tensor->ne[dim];
        view.strides[GGML_MAX_DIMS - 1 - dim] = (int64_t)(tensor->nb[dim] / ggml_type_size(tensor->type));
    }
    return view;
}

kd_tensor view_of_codes(const struct ggml_tensor *tensor) {
    kd_tensor view = view_of(tensor);
    view.data = planes_of(tensor, 0).codes;
    for (int axis = 0; axis < view.rank - 1; axis++)
        view.strides[axis] *= BLOCK_CODES;
    return view;
}

kd_tensor view_of_scales(const struct ggml_tensor *tensor) {
    kd_tensor view = view_of(tensor);
    view.data = planes_of(tensor, 0).scales;
    view.dtype = KD_F16;
    return view_per_block(view);
}

kd_tensor view_per_block(kd_tensor view) {
    GGML_ASSERT(view.rank > 0);
    view.shape[view.rank - 1] /= BLOCK_CODES;
    return view;
}

kd_tensor view_trailing(kd_tensor view, int rank) {
    kd_tensor trailing = {view.data, view.dtype, rank};
    memcpy(trailing.shape, view.shape + view.rank - rank, (size_t)rank * sizeof(int64_t));
    memcpy(trailing.strides, view.strides + view.rank - rank, (size_t)rank * sizeof(int64_t));
    return trailing;
}

void view_split(kd_tensor *view, int axis, int64_t inner) {
    for (int later = view->rank++; later > axis; later--) {
        view->shape[later] = view->shape[later - 1];
        view->strides[later] = view->strides[later - 1];
    }
    view->shape[axis] /= inner;
    view->strides[axis] *= inner;
    view->shape[axis + 1] = inner;
}

bool view_is_dense(const kd_tensor *view) {
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; stride *= view->shape[axis--])
        if (view->shape[axis] > 1 && view->strides[axis] != stride)
            return false;
    return true;
}

int64_t view_elements(const kd_tensor *view) {
    int64_t elements = 1;
    for (int axis = 0; axis < view->rank; axis++)
        elements *= view->shape[axis];
    return elements;
}

bool views_equal(const kd_tensor *a, const kd_tensor *b) {
    return !memcmp(a, b, sizeof *a);
}

static uintptr_t end_of(const kd_tensor *view) {
    int64_t last = 0;
    for (int axis = 0; axis < view->rank; axis++)
        last += (view->shape[axis] - 1) * view->strides[axis];
    return (uintptr_t)view->data + (uintptr_t)(((last + 1) * kd_dtype_bits(view->dtype) + 7) / 8);
}

bool views_overlap(const kd_tensor *a, const kd_tensor *b) {
    return a->rank && b->rank && (uintptr_t)a->data < end_of(b) && (uintptr_t)b->data < end_of(a);
}
