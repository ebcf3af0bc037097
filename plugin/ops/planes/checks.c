#include "ops/planes/checks.h"

#include "ops/planes/formats.h"

#include <inttypes.h>

kd_status kd_check_weight_row(int32_t format, const char *name, int64_t length) {
    const int32_t block_length = kd_layout_of(format).length;
    if (length % block_length)
        return kd_fail(KD_INVALID_ARGUMENT, "%s is %" PRId64 ", but %s needs whole blocks of %d", name,
                       length, kd_format_words[format], block_length);
    if (length > KD_LONGEST_WEIGHT_ROW)
        return kd_fail(KD_INVALID_ARGUMENT, "%s is %" PRId64 "; the limit is 2^23", name, length);
    return KD_OK;
}

static kd_status check_presence(int32_t format, const kd_operand *operand, bool wanted) {
    if (wanted == (operand->tensor != NULL))
        return KD_OK;
    return kd_fail(KD_INVALID_ARGUMENT,
                   wanted ? "%s is NULL, but %s needs it" : "%s is given, but %s has none", operand->name,
                   kd_format_words[format]);
}

static kd_status check_alignment(const kd_operand *operand, int32_t alignment) {
    const int last = operand->tensor->rank - 1;
    if (kd_stride_of(operand, last) > 1 ||
        (operand->count && operand->tensor->shape[last] > 1 && !kd_stride_of(operand, last)))
        return kd_fail(KD_INVALID_ARGUMENT,
                       "%s has stride %" PRId64 " on its last axis, but it must be dense", operand->name,
                       operand->tensor->strides[last]);
    uintptr_t offsets = operand->count ? (uintptr_t)operand->view.data : 0;
    for (int axis = 0; axis < last; axis++)
        offsets |= kd_stride_of(operand, axis);
    if (offsets & (alignment - 1))
        return kd_fail(KD_INVALID_ARGUMENT, "the pointer and the strides of %s must be multiples of %d",
                       operand->name, alignment);
    return KD_OK;
}

kd_status kd_check_planes(int32_t format, const kd_operand *const planes[KD_PLANES], int64_t length,
                          int in_step) {
    const kd_block_layout layout = kd_layout_of(format);
    const kd_operand *codes = planes[KD_PLANE_CODES];
    const int last = codes->tensor->rank - 1;
    const int64_t blocks = kd_div(length, layout.length), code_bytes = layout.plane[KD_PLANE_CODES].bytes;
    for (int which = 0; which < KD_PLANES; which++) {
        const kd_operand *plane = planes[which];
        const int32_t bytes = layout.plane[which].bytes;
        KD_TRY(check_presence(format, plane, bytes));
        if (!bytes)
            continue;
        bool fits =
            plane->tensor->rank == last + 1 && last >= 0 && plane->tensor->shape[last] == blocks * bytes;
        for (int axis = 0; fits && axis < last; axis++)
            fits = plane->tensor->shape[axis] == codes->tensor->shape[axis];
        if (!fits)
            return kd_fail_shape(plane,
                                 "it needs %" PRId64 " bytes for each row of %" PRId64
                                 " weights in %s, and the rows of codes",
                                 blocks * bytes, length, kd_format_words[format]);
        KD_TRY(check_alignment(plane, (int32_t)kd_min(bytes & -bytes, 16)));
        for (int axis = (int)kd_max(last - in_step, 0); axis < last; axis++) {
            const int64_t apart = kd_div(kd_stride_of(codes, axis), code_bytes);
            if (kd_stride_of(plane, axis) != apart * bytes)
                return kd_fail(
                    KD_INVALID_ARGUMENT,
                    "%s has stride %" PRId64
                    " on axis %d, but all planes must lie the same whole number of blocks apart there",
                    plane->name, plane->tensor->strides[axis], axis);
        }
    }
    return KD_OK;
}

kd_status kd_check_codebook(int32_t format, const kd_operand *codebook) {
    const int32_t bytes = kd_layout_of(format).codebook_bytes;
    KD_TRY(check_presence(format, codebook, bytes));
    if (!bytes)
        return KD_OK;
    if (codebook->tensor->rank != 1 || codebook->count != bytes)
        return kd_fail_shape(codebook, "that of %s is [%d]", kd_format_words[format], bytes);
    return check_alignment(codebook, 8);
}
