#include "gemm/experts.h"
#include "ops/layer.h"
#include "ops/planes/checks.h"

#include <inttypes.h>

enum { LARGEST_N = 1 << 23, LONGEST_I8_ROW = 131071 /* whose sum fits 32 bits */ };
#define LARGEST_MATRIX (INT64_C(1) << 31)

static kd_status check_experts(const kd_problem *problem) {
    const int64_t *key = problem->key;
    const bool floats = key[KD_KEY_EXPERT_FORMAT] >= KD_FLOAT_FORMATS;
    if (floats == (key[KD_KEY_DTYPE] == KD_I8))
        return kd_fail(KD_INVALID_ARGUMENT, "a's dtype must be %s",
                       floats ? "floating, as the weights are" : "i8, as the weights are quantized");
    if (key[KD_KEY_EXPERT_FORMAT] == KD_I8_ROWS && key[KD_KEY_K] > LONGEST_I8_ROW)
        return kd_fail(KD_INVALID_ARGUMENT, "k is %" PRId64 "; with i8 weights the limit is %d",
                       key[KD_KEY_K], LONGEST_I8_ROW);
    if (key[KD_KEY_EXPERT_FORMAT] < KD_BLOCK_FORMAT_COUNT)
        KD_TRY(kd_check_weight_row((int32_t)key[KD_KEY_EXPERT_FORMAT], "k", key[KD_KEY_K]));
    if (key[KD_KEY_N] > LARGEST_N || key[KD_KEY_K] > KD_LONGEST_WEIGHT_ROW ||
        key[KD_KEY_N] * key[KD_KEY_K] > LARGEST_MATRIX)
        return kd_fail(KD_INVALID_ARGUMENT,
                       "n is %" PRId64 " and k is %" PRId64
                       "; the limit is 2^23 for each, and 2^31 for n * k",
                       key[KD_KEY_N], key[KD_KEY_K]);
    if (key[KD_KEY_SLOTS] > KD_MOST_EXPERTS || key[KD_KEY_EXPERTS] > KD_MOST_EXPERTS)
        return kd_fail(KD_INVALID_ARGUMENT,
                       "there are %" PRId64 " slots and %" PRId64 " experts; the limit is %d for each",
                       key[KD_KEY_SLOTS], key[KD_KEY_EXPERTS], KD_MOST_EXPERTS);
    return kd_check_product("m * slots * n", key[KD_KEY_M], key[KD_KEY_SLOTS], key[KD_KEY_N]);
}

static kd_status check_glu(const kd_problem *problem) {
    const int64_t *key = problem->key;
    if (key[KD_KEY_GLU_Q] && key[KD_KEY_N] % KD_GROUP_WEIGHTS)
        return kd_fail(KD_INVALID_ARGUMENT, "q needs n to be a multiple of 32, but it is %" PRId64,
                       key[KD_KEY_N]);
    if (!key[KD_KEY_EXPERTS] && key[KD_KEY_SLOTS] > 1)
        return kd_fail(KD_INVALID_ARGUMENT, "there are %" PRId64 " slots, but no experts", key[KD_KEY_SLOTS]);
    return check_experts(problem);
}

KD_IMPLEMENT_OP(gemm_experts, kd_gemm_experts_kernels, check_experts);
KD_IMPLEMENT_OP(gemm_glu, kd_gemm_glu_kernels, check_glu);

/* ---- Shapes ---- */

typedef struct sizes {
    int64_t m, slots, experts, n, k;
    bool gated, has_ids;
} sizes;

enum { NO_AXIS = -1 };

/* Refuses an operand that lacks these lengths, less those that are NO_AXIS. */
static kd_status check_shape(const kd_operand *operand, const char *axes, int64_t a, int64_t b, int64_t c) {
    const int64_t lengths[] = {a, b, c};
    kd_tensor model = {0};
    for (int i = 0; i < KD_COUNT(lengths); i++)
        if (lengths[i] != NO_AXIS)
            model.shape[model.rank++] = lengths[i];
    return kd_check_same_shape(operand, &model, axes);
}

static kd_status check_rank(const kd_operand *operand, int rank) {
    return operand->tensor->rank == rank ? KD_OK : kd_fail_shape(operand, "its rank must be %d", rank);
}

static kd_status read_sizes(const kd_operand *operands, sizes *s) {
    const kd_operand *a = &operands[KD_EXPERTS_A], *codes = &operands[KD_EXPERTS_PLANES];
    const kd_operand *ids = &operands[KD_EXPERTS_IDS];
    s->has_ids = ids->tensor;
    KD_TRY(check_rank(a, 2 + s->has_ids));
    KD_TRY(check_rank(codes, 2 + s->has_ids + s->gated));
    if (s->gated && codes->tensor->shape[0] != 2)
        return kd_fail_shape(codes, "its first axis must have 2 halves: the gate and up");
    s->m = a->tensor->shape[0];
    s->k = kd_last_length(a->tensor);
    s->n = codes->tensor->shape[s->has_ids + s->gated];
    s->slots = s->experts = NO_AXIS;
    if (!s->has_ids)
        return KD_OK;
    s->slots = kd_last_length(ids->tensor);
    s->experts = codes->tensor->shape[s->gated];
    if (!s->experts)
        return kd_fail_shape(codes, "there must be at least one expert");
    KD_TRY(check_shape(ids, "a's tokens by their slots", s->m, s->slots, NO_AXIS));
    if (a->tensor->shape[1] != 1 && a->tensor->shape[1] != s->slots)
        return kd_fail_shape(
            a, "it needs one row for a token, or one for each of the %" PRId64 " slots that ids has",
            s->slots);
    return KD_OK;
}

static kd_status check_float_weights(const kd_operand *operands, const sizes *s, int32_t format) {
    for (int which = KD_EXPERTS_A_SCALE; which <= KD_EXPERTS_CODEBOOK; which++)
        if (which != KD_EXPERTS_PLANES && operands[which].tensor)
            return kd_fail(KD_INVALID_ARGUMENT, "%s is given, but codes is floating", operands[which].name);
    if (format)
        return kd_fail(KD_INVALID_ARGUMENT, "format is given, but codes is floating");
    return check_shape(&operands[KD_EXPERTS_PLANES], "[E, N, K]", s->experts, s->n, s->k);
}

static kd_status check_row_scales(const kd_operand *scales, const kd_operand *of, const char *shape) {
    if (!scales->tensor || scales->view.dtype != KD_F32)
        return kd_fail(KD_INVALID_ARGUMENT, "codes is i8, so %s must be given, as f32", scales->name);
    kd_tensor rows = *of->tensor;
    rows.shape[rows.rank - 1] = 1;
    return kd_check_same_shape(scales, &rows, shape);
}

static kd_status check_i8_weights(const kd_operand *operands, const sizes *s, int32_t format) {
    const kd_operand *codes = &operands[KD_EXPERTS_PLANES];
    if (format || codes[KD_PLANE_EXTRA].tensor || operands[KD_EXPERTS_CODEBOOK].tensor)
        return kd_fail(KD_INVALID_ARGUMENT, "codes is i8, which has no format, extra or codebook");
    if (kd_last_length(codes->tensor) != s->k)
        return kd_fail_shape(codes, "its rows must have a's K, which is %" PRId64, s->k);
    if (s->n && kd_stride_of(codes, codes->tensor->rank - 2) > LARGEST_MATRIX / s->n)
        return kd_fail(KD_INVALID_ARGUMENT, "the rows of one matrix of codes span more than 2^31 weights");
    KD_TRY(check_row_scales(&codes[KD_PLANE_SCALES], codes, "codes with 1 for K"));
    return check_row_scales(&operands[KD_EXPERTS_A_SCALE], &operands[KD_EXPERTS_A], "a with 1 for K");
}

static kd_status check_block_weights(const kd_operand *operands, const sizes *s, int32_t format) {
    const kd_operand *codes = &operands[KD_EXPERTS_PLANES], *const planes[] = {codes, codes + 1, codes + 2};
    if (codes[KD_PLANE_SCALES].tensor && codes[KD_PLANE_SCALES].view.dtype != KD_U8)
        return kd_fail(KD_INVALID_ARGUMENT, "codes is a plane of u8, so scales must be one too");
    KD_TRY(kd_check_weight_row(format, "a's K", s->k));
    KD_TRY(kd_check_planes(format, planes, s->k, 1));
    KD_TRY(kd_check_codebook(format, &operands[KD_EXPERTS_CODEBOOK]));
    if (!operands[KD_EXPERTS_A_SCALE].tensor)
        return kd_fail(KD_INVALID_ARGUMENT, "a_scale is NULL, but a block format needs it");
    const kd_block_layout layout = kd_layout_of(format);
    const int64_t row_blocks = kd_stride_of(codes, codes->tensor->rank - 2) / layout.plane[0].bytes;
    if (s->n && row_blocks > LARGEST_MATRIX / layout.length / s->n)
        return kd_fail(KD_INVALID_ARGUMENT, "the rows of one matrix of codes span more than 2^31 weights");
    kd_tensor blocks = *operands[KD_EXPERTS_A].tensor;
    blocks.shape[blocks.rank - 1] /= KD_GROUP_WEIGHTS;
    return kd_check_same_shape(&operands[KD_EXPERTS_A_SCALE], &blocks, "a in blocks of 32");
}

static kd_status check_weights(const kd_operand *operands, const sizes *s, int32_t format) {
    switch (operands[KD_EXPERTS_PLANES].view.dtype) {
    case KD_U8: return check_block_weights(operands, s, format);
    case KD_I8: return check_i8_weights(operands, s, format);
    default: return check_float_weights(operands, s, format);
    }
}

/* ---- The work ---- */

static int32_t format_key(int32_t codes_dtype, int32_t format) {
    switch (codes_dtype) {
    case KD_U8: return format;
    case KD_I8: return KD_I8_ROWS;
    default: return KD_FLOAT_FORMATS + codes_dtype;
    }
}

static int64_t byte_stride(const kd_operand *operand, bool has_axis, int axis) {
    return operand->tensor && has_axis ? kd_stride_of(operand, axis) * operand->view.element_bytes : 0;
}

static kd_pair_rows pair_rows(const kd_operand *operand, bool has_slots, bool has_cols) {
    return (kd_pair_rows){operand->view.data, byte_stride(operand, true, 0),
                          byte_stride(operand, has_slots, 1), byte_stride(operand, has_cols, 1 + has_slots)};
}

static kd_expert_rows expert_rows(const kd_operand *operand, const sizes *s, bool up_first) {
    const int64_t half = byte_stride(operand, s->gated, 0);
    const kd_expert_rows rows = {operand->view.data, half, byte_stride(operand, s->has_ids, s->gated),
                                 byte_stride(operand, true, s->gated + s->has_ids)};
    return up_first && half ? (kd_expert_rows){rows.data + half, -half, rows.expert, rows.row} : rows;
}

static enum kd_layout layout_of_rows(const kd_operand *operand, int alignment) {
    if (!operand->count)
        return KD_LAYOUT_ALIGNED;
    const int last = operand->tensor->rank - 1;
    if (operand->tensor->shape[last] > 1 && operand->tensor->strides[last] != 1)
        return KD_LAYOUT_STRIDED;
    uintptr_t offsets = (uintptr_t)operand->view.data;
    for (int axis = 0; axis < last; axis++)
        offsets |= byte_stride(operand, true, axis);
    return offsets % alignment ? KD_LAYOUT_DENSE : KD_LAYOUT_ALIGNED;
}

static enum kd_layout layout_of(const kd_operand *operands, const sizes *s) {
    const kd_operand *a = &operands[KD_EXPERTS_A], *codes = &operands[KD_EXPERTS_PLANES];
    int64_t layout = a->bytes > UINT32_MAX ? KD_LAYOUT_DENSE : KD_LAYOUT_ALIGNED;
    layout = kd_max(layout, layout_of_rows(a, 16));
    layout = kd_max(layout, layout_of_rows(&operands[KD_EXPERTS_A_SCALE], 4));
    layout = kd_max(layout, layout_of_rows(codes, codes->view.dtype == KD_U8 ? 1 : 16));
    layout = kd_max(layout, layout_of_rows(&operands[KD_EXPERTS_C], 16));
    return kd_max(layout, layout_of_rows(&operands[s->gated ? KD_EXPERTS_Q : KD_EXPERTS_RESIDUAL], 16));
}

/* All but the outputs. */
static kd_status bind_inputs(kd_op_call *call, int32_t format, bool up_first, sizes *s,
                             kd_experts_work *work) {
    const kd_operand *operands = call->operand, *codes = &operands[KD_EXPERTS_PLANES];
    KD_TRY(read_sizes(operands, s));
    KD_TRY(check_weights(operands, s, format));
    KD_TRY(check_shape(&operands[KD_EXPERTS_BIAS], "the weights without K", s->gated ? 2 : NO_AXIS,
                       s->experts, s->n));

    int64_t *key = call->problem.key;
    key[KD_KEY_DTYPE] = operands[KD_EXPERTS_A].view.dtype;
    key[KD_KEY_OUT] = KD_F32;
    key[KD_KEY_LAYOUT] = layout_of(operands, s);
    key[KD_KEY_M] = s->m;
    key[KD_KEY_N] = s->n;
    key[KD_KEY_K] = s->k;
    key[KD_KEY_SLOTS] = s->has_ids ? s->slots : 1;
    key[KD_KEY_EXPERTS] = s->has_ids ? s->experts : 0;
    key[KD_KEY_EXPERT_FORMAT] = format_key(codes->view.dtype, format);

    /* The op's check refuses any size that this would cut. */
    *work = (kd_experts_work){.ids = pair_rows(&operands[KD_EXPERTS_IDS], true, false),
                              .a = pair_rows(&operands[KD_EXPERTS_A], s->has_ids, true),
                              .a_scale = pair_rows(&operands[KD_EXPERTS_A_SCALE], s->has_ids, true),
                              .codebook = operands[KD_EXPERTS_CODEBOOK].view.data,
                              .m = s->m,
                              .slots = key[KD_KEY_SLOTS],
                              .n = s->n,
                              .k = s->k,
                              .experts = kd_max(s->experts, 1),
                              .format = (int32_t)key[KD_KEY_EXPERT_FORMAT],
                              .bias = expert_rows(&operands[KD_EXPERTS_BIAS], s, up_first),
                              .weight_col = byte_stride(codes, true, codes->tensor->rank - 1),
                              .a_type = operands[KD_EXPERTS_A].view.dtype,
                              .gated = s->gated};
    for (int which = 0; which < KD_PLANES; which++)
        work->plane[which] = expert_rows(codes + which, s, up_first);
    if (codes->view.dtype == KD_U8) {
        const kd_block_layout layout = kd_layout_of(format);
        work->row_groups = work->plane[0].row / layout.plane[0].bytes * (layout.length / KD_GROUP_WEIGHTS);
    }
    return KD_OK;
}

kd_status kd_run_gemm_experts(kd_op_call *call, const kd_gemm_experts_args *args) {
    const kd_operand *c = &call->operand[KD_EXPERTS_C], *mix = &call->operand[KD_EXPERTS_MIX];
    const kd_operand *residual = &call->operand[KD_EXPERTS_RESIDUAL];
    sizes s = {0};
    kd_experts_work work;
    KD_TRY(bind_inputs(call, args->format, false, &s, &work));
    if (args->residual && !args->mix)
        return kd_fail(KD_INVALID_ARGUMENT, "residual is given, but mix is NULL");
    if (args->mix && !s.slots)
        return kd_fail_shape(mix, "there must be at least one slot to mix");
    KD_TRY(check_shape(c, args->mix ? "[M, N]" : "[M, S, N]", s.m, args->mix ? NO_AXIS : s.slots, s.n));
    KD_TRY(kd_check_same_shape(mix, args->ids, "ids"));
    KD_TRY(kd_check_same_shape(residual, args->c, "c"));
    work.c = pair_rows(c, !args->mix, true);
    work.mix = pair_rows(mix, true, false);
    work.residual = pair_rows(residual, false, true);
    return kd_run(call, &work, c->count);
}

kd_status kd_run_gemm_glu(kd_op_call *call, const kd_gemm_glu_args *args) {
    const kd_operand *c = &call->operand[KD_EXPERTS_C], *q = &call->operand[KD_EXPERTS_Q];
    sizes s = {.gated = true};
    kd_experts_work work;
    KD_TRY(bind_inputs(call, args->format, args->up_first, &s, &work));
    KD_TRY(check_shape(c, s.has_ids ? "[M, S, N]" : "[M, N]", s.m, s.slots, s.n));
    KD_TRY(kd_check_same_shape(q, args->c, "c"));
    KD_TRY(kd_check_codes(q));
    work.c = pair_rows(c, s.has_ids, true);
    work.q = pair_rows(q, s.has_ids, true);
    work.q_scale = pair_rows(q + 1, s.has_ids, true);
    return kd_run(call, &work, c->count);
}
