#include "context.h"
#include "ops/canonical.h"
#include "quantize/args.h"

#include <inttypes.h>

enum { BLOCK = 32 };

static const char *const pers[] = {"row", "tensor", "32", NULL};

static const kd_key keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_TYPE(KD_I8), KD_I8),
    [KD_KEY_PER] = {"per", pers},
    [KD_KEY_GIVEN] = {"given", kd_flag_words},
    [KD_KEY_ZERO] = {"zero", kd_flag_words},
};

static kd_status check_blocks(int64_t per, int64_t cols) {
    if (per == KD_PER_32 && cols % BLOCK)
        return kd_fail(KD_INVALID_ARGUMENT, "x has rows of %" PRId64 ", but per=32 needs a multiple of 32",
                       cols);
    return KD_OK;
}

static kd_status check(const kd_problem *problem) {
    KD_TRY(check_blocks(problem->key[KD_KEY_PER], problem->key[KD_KEY_COLS]));
    return kd_check_flat_problem(problem);
}

KD_DEFINE_OP(quantize, keys, check);

/* Marks what shares a scale as reduced. For blocks, that is a new last axis. */
static void group(kd_axes *axes, int32_t per) {
    if (per == KD_PER_32) {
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
                         args->per == KD_PER_32 ? "block of 32" : "row", kd_format_shape(args->x).text);
}

kd_status kd_quantize(kd_context *context, const kd_quantize_args *args, const kd_call *call) {
    uint32_t role = args->given ? KD_INPUT : KD_OUTPUT;
    kd_operand operands[] = {
        [KD_QUANTIZE_X] = {"x", args->x, KD_FLOAT_TYPES, KD_INPUT},
        [KD_QUANTIZE_Q] = {"q", args->q, KD_TYPE(KD_I8), KD_OUTPUT},
        [KD_QUANTIZE_SCALE] = {"scale", args->scale, KD_TYPE(KD_F32), role},
        [KD_QUANTIZE_ZERO] = {"zero", args->zero, KD_TYPE(KD_I32), role | KD_OPTIONAL},
    };
    KD_TRY(kd_check_word(&keys[KD_KEY_PER], args->per));
    KD_TRY(kd_check_word(&keys[KD_KEY_GIVEN], args->given));
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_same_shape(&operands[KD_QUANTIZE_Q], &operands[KD_QUANTIZE_X]));
    KD_TRY(check_blocks(args->per, kd_last_length(args->x)));

    kd_axes axes;
    kd_axes_init(&axes, operands, KD_QUANTIZE_SCALE);
    group(&axes, args->per);
    KD_TRY(bind(&axes, operands, KD_QUANTIZE_SCALE, args));
    KD_TRY(bind(&axes, operands, KD_QUANTIZE_ZERO, args));
    axes.per_row = 1 << KD_QUANTIZE_SCALE | 1 << KD_QUANTIZE_ZERO;

    kd_quantize_work work = {.given = args->given};
    kd_problem problem = {
        &kd_op_quantize,
        {[KD_KEY_PER] = args->per, [KD_KEY_GIVEN] = args->given, [KD_KEY_ZERO] = args->zero != NULL}};
    kd_canonical_rows(&axes, operands, KD_COUNT(operands), &work.space, &problem);
    kd_key_own_sizes(args->x, &problem);
    if (work.space.inner.size > 1) /* the keys have no inner to tell a kernel of this */
        problem.key[KD_KEY_LAYOUT] = KD_LAYOUT_STRIDED;
    bool has_work = args->given ? operands[KD_QUANTIZE_X].count : operands[KD_QUANTIZE_SCALE].count;
    return kd_dispatch(context, &problem, has_work ? &work : NULL, call);
}
