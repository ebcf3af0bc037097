#include "ops/layer.h"
#include "ops/planes/checks.h"
#include "ops/planes/formats.h"
#include "planes/args.h"

static kd_status check_repack(const kd_problem *problem) {
    return kd_check_product("blocks", problem->key[KD_KEY_BLOCKS], 1, 1);
}

static kd_status check_gather(const kd_problem *problem) {
    KD_TRY(
        kd_check_weight_row((int32_t)problem->key[KD_KEY_GATHER_FORMAT], "cols", problem->key[KD_KEY_COLS]));
    return kd_check_flat_problem(problem);
}

KD_IMPLEMENT_OP(repack, kd_repack_kernels, check_repack);
KD_IMPLEMENT_OP(gather_quant, kd_gather_quant_kernels, check_gather);

kd_status kd_run_repack(kd_op_call *call, const kd_repack_args *args) {
    const kd_operand *blocks = call->operand, *const planes[] = {blocks + 1, blocks + 2, blocks + 3};
    kd_repack_work work = {(uint8_t *)blocks->view.data, .layout = kd_layout_of(args->format)};
    const int32_t block_bytes = kd_block_bytes(&work.layout);
    KD_TRY(kd_check_least_rank(blocks, 1));
    const int64_t row_bytes = kd_last_length(args->blocks);
    if (row_bytes % block_bytes)
        return kd_fail_shape(blocks, "%s needs rows of whole blocks of %d bytes",
                             kd_format_words[args->format], block_bytes);
    KD_TRY(kd_check_planes(args->format, planes, row_bytes / block_bytes * work.layout.length, 0));
    kd_tensor rows = *args->blocks;
    rows.shape[rows.rank - 1] = kd_last_length(args->codes);
    KD_TRY(kd_check_same_shape(planes[KD_PLANE_CODES], &rows, "the codes of blocks"));
    for (int i = 0; i < call->operand_count; i++)
        if (call->operand[i].tensor)
            KD_TRY(kd_check_without_gaps(&call->operand[i]));

    for (int which = 0; which < KD_PLANES; which++)
        work.plane[which] = (uint8_t *)planes[which]->view.data;
    int64_t *key = call->problem.key;
    key[KD_KEY_DTYPE] = key[KD_KEY_OUT] = KD_U8;
    key[KD_KEY_BLOCKS] = work.count = blocks->count / block_bytes;
    return kd_run(call, &work, work.count);
}

kd_status kd_run_gather_quant(kd_op_call *call, const kd_gather_quant_args *args) {
    enum { EXTRA = KD_LAYER_OTHER + 1, SCALES, CODEBOOK };
    kd_operand *operand = call->operand, *codes = &operand[KD_LAYER_X];
    const kd_operand *y = &operand[KD_LAYER_Y], *const planes[] = {codes, &operand[EXTRA], &operand[SCALES]};
    KD_TRY(kd_check_least_rank(codes, 2));
    KD_TRY(kd_check_least_rank(y, 2));
    const int64_t length = kd_last_length(args->y);
    const kd_block_layout layout = kd_layout_of(args->format);
    if (length % layout.length)
        return kd_fail_shape(y, "%s needs rows of whole blocks of %d", kd_format_words[args->format],
                             layout.length);
    KD_TRY(kd_check_planes(args->format, planes, length, KD_MAX_RANK));
    KD_TRY(kd_check_codebook(args->format, &operand[CODEBOOK]));
    const int row_axis = args->codes->rank - 2;
    bool fits = args->y->rank == args->codes->rank;
    for (int axis = 0; fits && axis < row_axis; axis++)
        fits = args->y->shape[axis] == args->codes->shape[axis];
    if (!fits)
        return kd_fail_shape(y, "it needs the batch dimensions of codes, whose shape is %s",
                             kd_format_shape(args->codes).text);
    KD_TRY(kd_check_per_row(&operand[KD_LAYER_OTHER], args->y));

    kd_gather_quant_work work = {
        .planes = {{codes->view.data, operand[EXTRA].view.data, operand[SCALES].view.data},
                   operand[CODEBOOK].view.data},
        .layout = layout,
        .table_rows = args->codes->shape[row_axis]};
    const int64_t code_bytes = work.layout.plane[KD_PLANE_CODES].bytes;
    work.row_blocks = kd_stride_of(codes, row_axis) / code_bytes;
    kd_tensor row_0 = *args->y;
    row_0.dtype = KD_U8;
    for (int axis = 0; axis < row_0.rank; axis++)
        row_0.strides[axis] = axis < row_axis ? kd_stride_of(codes, axis) / code_bytes : axis > row_axis;
    codes->tensor = &row_0;
    kd_canonical_last_axis(call, KD_LAYER_OTHER + 1, true, &work.space);
    codes->tensor = args->codes;
    work.space.cols.count = work.space.dim[KD_COL].size = length / KD_GROUP_WEIGHTS;
    return kd_run(call, &work, y->count);
}
