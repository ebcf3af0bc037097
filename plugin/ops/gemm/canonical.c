#include "ops/gemm/canonical.h"

#include "ops/planes/checks.h"

#include <inttypes.h>

typedef struct binding {
    const kd_operand *operands;
    kd_gemm_work *work; /* its batch_dim holds all of c's batch axes, last first, until they are merged */
    int64_t k;
    uint32_t per_block; /* a bit per operand */
} binding;

/* Aligns an operand's first `rank` axes with c's batch axes. */
static kd_status bind_batch(binding *binder, int which, int rank) {
    const kd_operand *operand = &binder->operands[which];
    kd_gemm_work *work = binder->work;
    work->operand[which].view = operand->view;
    for (int axis = 0; axis < rank; axis++) {
        int d = rank - 1 - axis;
        int64_t length = operand->tensor->shape[axis];
        if (d >= work->batch_rank || (length != 1 && length != work->batch_dim[d].size))
            return kd_fail_shape(operand,
                                 "its batch dimensions do not broadcast to those of c, whose shape is %s",
                                 kd_format_shape(binder->operands[KD_GEMM_C].tensor).text);
        work->batch_dim[d].stride[which] = kd_stride_of(operand, axis);
    }
    return KD_OK;
}

static kd_status bind_matrix(binding *binder, int which) {
    const kd_operand *operand = &binder->operands[which];
    int rank = operand->tensor->rank;
    binder->work->operand[which].row = rank > 1 ? kd_stride_of(operand, rank - 2) : 0;
    binder->work->operand[which].col = rank > 0 ? kd_stride_of(operand, rank - 1) : 0;
    return bind_batch(binder, which, rank - 2);
}

/* A scale, zero point or sum that goes with the rows of the matrix `of`. */
static kd_status bind_per_row(binding *binder, int which, int of, bool blocks_allowed) {
    const kd_operand *operand = &binder->operands[which], *matrix = &binder->operands[of];
    const kd_tensor *tensor = operand->tensor;
    if (!tensor)
        return KD_OK;
    int rank = tensor->rank, matrix_rank = matrix->tensor->rank;
    int64_t rows = matrix->tensor->shape[matrix_rank - 2];
    if (operand->count == 1 && (which != KD_GEMM_B_SUM || rows == 1))
        return bind_batch(binder, which, 0);

    if (rank == matrix_rank) {
        int64_t length = tensor->shape[rank - 2], last = tensor->shape[rank - 1];
        bool per_block = blocks_allowed && last != 1 && last * KD_GEMM_BLOCK == binder->k && length == rows;
        binder->per_block |= (uint32_t)per_block << which;
        if (per_block || (last == 1 && (length == rows || (length == 1 && which != KD_GEMM_B_SUM))))
            return bind_matrix(binder, which);
    } else if ((rank == 1 || rank == matrix_rank - 1) &&
               (tensor->shape[rank - 1] == rows ||
                (tensor->shape[rank - 1] == 1 && which != KD_GEMM_B_SUM))) {
        binder->work->operand[which].row = kd_stride_of(operand, rank - 1);
        return bind_batch(binder, which, rank - 1);
    }
    return kd_fail_shape(operand, "it needs %s of %s, whose shape is %s",
                         blocks_allowed ? "one value, one per row, or one per block of 32"
                                        : "one value per row",
                         matrix->name, kd_format_shape(matrix->tensor).text);
}

static kd_status bind_bias(binding *binder) {
    const kd_operand *bias = &binder->operands[KD_GEMM_BIAS];
    if (!bias->tensor)
        return KD_OK;
    if (bias->count == 1)
        return bind_batch(binder, KD_GEMM_BIAS, 0);
    int rank = bias->tensor->rank;
    bool has_m_axis = rank == binder->work->batch_rank + 2; /* as in [1, N] */
    if (bias->tensor->shape[rank - 1] != binder->work->n ||
        (has_m_axis && bias->tensor->shape[rank - 2] != 1))
        return kd_fail_shape(bias, "it needs one value, or one for each of the N = %" PRId64 " columns of c",
                             binder->work->n);
    binder->work->operand[KD_GEMM_BIAS].row = kd_stride_of(bias, rank - 1);
    return bind_batch(binder, KD_GEMM_BIAS, rank - 1 - has_m_axis);
}

static kd_status read_sizes(binding *binder) {
    const kd_operand *operands = binder->operands;
    for (int which = KD_GEMM_A; which <= KD_GEMM_C; which++)
        if (operands[which].tensor->rank < 2)
            return kd_fail_shape(&operands[which], "a matrix has at least 2 dimensions");
    const kd_tensor *a = operands[KD_GEMM_A].tensor, *b = operands[KD_GEMM_B].tensor,
                    *c = operands[KD_GEMM_C].tensor;
    kd_gemm_work *work = binder->work;
    work->m = a->shape[a->rank - 2];
    work->n = b->shape[b->rank - 2];
    binder->k = a->shape[a->rank - 1];
    if (b->dtype != KD_U8 && b->shape[b->rank - 1] != binder->k) /* planes have a check of their own */
        return kd_fail_shape(&operands[KD_GEMM_B], "it must be [N, K], and a has K = %" PRId64, binder->k);
    if (c->shape[c->rank - 2] != work->m || c->shape[c->rank - 1] != work->n)
        return kd_fail_shape(&operands[KD_GEMM_C], "a and b give [M, N] = [%" PRId64 ", %" PRId64 "]",
                             work->m, work->n);
    work->batch_rank = c->rank - 2;
    for (int d = 0; d < work->batch_rank; d++)
        work->batch_dim[d].size = c->shape[work->batch_rank - 1 - d];
    return KD_OK;
}

static bool goes_with_m(int operand) {
    return operand != KD_GEMM_B && operand != KD_GEMM_B_SCALE && operand != KD_GEMM_B_SUM &&
           operand != KD_GEMM_BIAS;
}

/* A batch that shares b is more rows of one product, which reads b once. */
static bool fold_into_m(kd_gemm_work *work, const kd_batch_dim *dim) {
    for (int i = 0; i < KD_GEMM_OPERANDS; i++)
        if (goes_with_m(i) ? work->m != 1 && dim->stride[i] != work->operand[i].row * work->m
                           : dim->stride[i] != 0)
            return false;
    for (int i = 0; work->m == 1 && i < KD_GEMM_OPERANDS; i++)
        if (goes_with_m(i))
            work->operand[i].row = dim->stride[i];
    work->m *= dim->size;
    return true;
}

static void merge_batches(kd_gemm_work *work) {
    int rank = 0;
    work->batch = 1;
    for (int d = 0; d < work->batch_rank; d++) {
        const kd_batch_dim *dim = &work->batch_dim[d];
        if (dim->size == 1 || fold_into_m(work, dim))
            continue;
        work->batch *= dim->size;
        kd_batch_dim *fast = rank ? &work->batch_dim[rank - 1] : NULL;
        if (fast && kd_strides_continue(dim->stride, fast->stride, fast->size, KD_GEMM_OPERANDS))
            fast->size *= dim->size;
        else
            work->batch_dim[rank++] = *dim;
    }
    work->batch_rank = rank;
}

static enum kd_layout layout_of(kd_gemm_work *work, int which, int64_t k) {
    kd_matrix *matrix = &work->operand[which];
    if (k <= 1)
        matrix->col = 1;
    if (matrix->col != 1)
        return KD_LAYOUT_STRIDED;
    if ((which == KD_GEMM_A ? work->m : work->n) > 1 && matrix->row < k)
        return KD_LAYOUT_DENSE; /* copy engines do not promise to read rows that overlap */
    int64_t steps = matrix->row;
    for (int d = 0; d < work->batch_rank; d++)
        steps |= work->batch_dim[d].stride[which];
    uint64_t step_bits = (uint64_t)steps * kd_dtype_bits(matrix->view.dtype);
    return (uintptr_t)matrix->view.data % 16 || step_bits % 128 ? KD_LAYOUT_DENSE : KD_LAYOUT_ALIGNED;
}

/* Of gemm_quant's a_scale and weights. Copy engines do not promise to read rows that overlap. */
static enum kd_layout layout_with_planes(const kd_gemm_work *work, const kd_tensor *codes) {
    if (work->operand[KD_GEMM_A_SCALE].col != 1 && work->k > KD_GEMM_BLOCK)
        return KD_LAYOUT_STRIDED;
    return work->n > 1 && work->operand[KD_GEMM_B].row < kd_last_length(codes) ? KD_LAYOUT_DENSE
                                                                               : KD_LAYOUT_ALIGNED;
}

static enum kd_zero_kind zero_point_of(const binding *binder) {
    if (!binder->operands[KD_GEMM_A_ZERO].tensor)
        return KD_ZERO_NONE;
    if (binder->per_block >> KD_GEMM_A_ZERO & 1)
        return KD_ZERO_32;
    return binder->operands[KD_GEMM_B_SUM].tensor && !binder->per_block ? KD_ZERO_SUMMED : KD_ZERO_ROW;
}

static kd_status bind_bias_and_residual(binding *binder) {
    const kd_operand *residual = &binder->operands[KD_GEMM_RESIDUAL];
    KD_TRY(bind_bias(binder));
    if (residual->tensor) {
        KD_TRY(kd_check_broadcasts(residual, binder->operands[KD_GEMM_C].tensor, "c"));
        KD_TRY(bind_matrix(binder, KD_GEMM_RESIDUAL));
    }
    return KD_OK;
}

/* gemm_i8's optional tensors, and the keys that they decide. */
static kd_status bind_epilogue(binding *binder, int64_t *key) {
    kd_gemm_work *work = binder->work;
    KD_TRY(bind_per_row(binder, KD_GEMM_A_SCALE, KD_GEMM_A, true));
    KD_TRY(bind_per_row(binder, KD_GEMM_B_SCALE, KD_GEMM_B, true));
    KD_TRY(bind_per_row(binder, KD_GEMM_A_ZERO, KD_GEMM_A, true));
    KD_TRY(bind_per_row(binder, KD_GEMM_B_SUM, KD_GEMM_B, false));
    KD_TRY(bind_bias_and_residual(binder));
    work->blocked = binder->per_block != 0;
    key[KD_KEY_SCALES] = work->blocked ? KD_SCALES_32 : KD_SCALES_ROW;
    key[KD_KEY_A_ZERO] = zero_point_of(binder);
    if (key[KD_KEY_A_ZERO] != KD_ZERO_SUMMED)
        work->operand[KD_GEMM_B_SUM] = (kd_matrix){0};
    return KD_OK;
}

/* gemm_quant's other tensors. */
static kd_status bind_planes(binding *binder, int32_t format) {
    const kd_operand *operands = binder->operands, *a_scale = &operands[KD_GEMM_A_SCALE];
    const kd_operand *const planes[] = {&operands[KD_GEMM_B], &operands[KD_GEMM_B_EXTRA],
                                        &operands[KD_GEMM_B_SCALE]};
    kd_gemm_work *work = binder->work;
    KD_TRY(kd_check_weight_row(format, "a's K", binder->k));
    KD_TRY(kd_check_planes(format, planes, binder->k, 1));
    KD_TRY(kd_check_codebook(format, &operands[KD_GEMM_CODEBOOK]));
    kd_tensor blocks = *operands[KD_GEMM_A].tensor;
    blocks.shape[blocks.rank - 1] /= KD_GEMM_BLOCK;
    KD_TRY(kd_check_same_shape(a_scale, &blocks, "a in blocks of 32"));

    KD_TRY(bind_matrix(binder, KD_GEMM_A_SCALE));
    KD_TRY(bind_matrix(binder, KD_GEMM_B_SCALE));
    if (planes[KD_PLANE_EXTRA]->tensor)
        KD_TRY(bind_matrix(binder, KD_GEMM_B_EXTRA));
    const kd_block_layout layout = kd_layout_of(format);
    work->blocked = true;
    work->codebook = operands[KD_GEMM_CODEBOOK].view.data;
    work->row_groups = kd_div(work->operand[KD_GEMM_B].row, layout.plane[KD_PLANE_CODES].bytes) *
                       (layout.length / KD_GROUP_WEIGHTS);
    return bind_bias_and_residual(binder);
}

kd_status kd_canonical_gemm(kd_op_call *call, kd_gemm_work *work) {
    binding binder = {call->operand, work};
    int64_t *key = call->problem.key;
    KD_TRY(read_sizes(&binder));
    for (int which = KD_GEMM_A; which <= KD_GEMM_C; which++)
        KD_TRY(bind_matrix(&binder, which));
    const bool has_planes = call->problem.op == &kd_op_gemm_quant;
    if (has_planes)
        KD_TRY(bind_planes(&binder, (int32_t)key[KD_KEY_FORMAT]));
    else if (call->operand_count == KD_GEMM_OPERANDS)
        KD_TRY(bind_epilogue(&binder, key));
    merge_batches(work);
    work->k = (int32_t)binder.k; /* the op's check refuses any K that this would cut */

    key[KD_KEY_DTYPE] = work->operand[KD_GEMM_A].view.dtype;
    key[KD_KEY_OUT] = work->operand[KD_GEMM_C].view.dtype;
    key[KD_KEY_LAYOUT] = kd_max(layout_of(work, KD_GEMM_A, binder.k),
                                has_planes ? layout_with_planes(work, call->operand[KD_GEMM_B].tensor)
                                           : layout_of(work, KD_GEMM_B, binder.k));
    key[KD_KEY_M] = work->m;
    key[KD_KEY_N] = work->n;
    key[KD_KEY_K] = binder.k;
    key[KD_KEY_BATCH] = work->batch;
    return KD_OK;
}
