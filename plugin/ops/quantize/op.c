#include "ops/canonical.h"
#include "quantize/args.h"

#include <inttypes.h>

enum { BLOCK = 32 };

static kd_status check(const kd_problem *problem) {
    int64_t cols = problem->key[KD_KEY_COLS];
    if (problem->key[KD_KEY_PER] == KD_PER_32 && cols % BLOCK)
        return kd_fail(KD_INVALID_ARGUMENT, "x has rows of %" PRId64 ", but per=32 needs a multiple of 32",
                       cols);
    return kd_check_flat_problem(problem);
}

KD_IMPLEMENT_OP(quantize, kd_quantize_kernels, check);

/* Marks what shares a scale as reduced. For blocks, that is a new last axis. */
static void group(kd_axes *axes, int32_t per) {
    if (per == KD_PER_32 && axes->rank) {
        kd_dim *blocks = &axes->dim[axes->rank - 1], *within = &axes->dim[axes->rank++];
        *within = *blocks;
        within->size = BLOCK;
        blocks->size /= BLOCK;
        for (int i = 0; i < KD_SPACE_OPERANDS; i++)
            blocks->stride[i] *= BLOCK;
    }
    uint32_t all = (1u << axes->rank) - 1;
    axes->reduced = per == KD_PER_TENSOR ? all : all ^ all >> 1;
}

/* Gives the scale or the zero point its strides over the axes that are kept. */
static kd_status bind(kd_axes *axes, const kd_operand *operands, int which, const kd_quantize_args *args) {
    const kd_operand *operand = &operands[which];
    const kd_tensor *tensor = operand->tensor;
    if (!tensor || (operand->count == 1 && (args->given || args->per == KD_PER_TENSOR)))
        return KD_OK;
    if (args->per == KD_PER_TENSOR)
        return kd_fail_shape(operand, "per=tensor has one value");

    int kept = axes->rank - (axes->rank > 0), rank = tensor->rank;
    if (rank == kept + 1 && tensor->shape[kept] == 1)
        rank = kept;
    bool fits = rank == kept;
    for (int axis = 0; fits && axis < kept; axis++) {
        fits = tensor->shape[axis] == axes->dim[axis].size || (args->given && tensor->shape[axis] == 1);
        axes->dim[axis].stride[which] = kd_stride_of(operand, axis);
    }
    if (fits)
        return KD_OK;
    return kd_fail_shape(operand, "it needs one value per %s of x, whose shape is %s",
                         args->per == KD_PER_32 ? "whole block of 32" : "row", kd_format_shape(args->x).text);
}

kd_status kd_run_quantize(kd_op_call *call, const kd_quantize_args *args) {
    kd_axes axes;
    kd_axes_init(&axes, call->operand, KD_QUANTIZE_SCALE);
    group(&axes, args->per);
    KD_TRY(bind(&axes, call->operand, KD_QUANTIZE_SCALE, args));
    KD_TRY(bind(&axes, call->operand, KD_QUANTIZE_ZERO, args));
    axes.per_row = 1 << KD_QUANTIZE_SCALE | 1 << KD_QUANTIZE_ZERO;

    kd_quantize_work work = {0};
    kd_canonical_rows(call, call->operand_count, &axes, &work.space);
    kd_key_own_sizes(args->x, &call->problem);
    if (work.space.inner.size > 1) /* the keys have no inner to tell a kernel of this */
        call->problem.key[KD_KEY_LAYOUT] = KD_LAYOUT_STRIDED;
    return kd_run(call, &work, call->operand[args->given ? KD_QUANTIZE_X : KD_QUANTIZE_SCALE].count);
}
