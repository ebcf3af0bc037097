#include "gemm/cpu/weights.h"

void kd_unpack_weights(const kd_gemm_task *task, int n, int k, int length, char *to) {
    const kd_matrix b = task->operand[KD_GEMM_B]; /* a copy, which the stores cannot alias */
    const int64_t start = n * b.row + k * b.col;
    const enum kd_format format = kd_task_format(task);
    const int shift = kd_index_shift(format);
    int at = 0;
    if (b.col == 1 && format == KD_FORMAT_i8) {
        memcpy(to, b.view.data + start, length);
        at = length;
    } else if (b.col == 1) {
        for (; at + KD_VECTOR_BYTES <= length; at += KD_VECTOR_BYTES)
            kd_store_words(to + at, kd_unpack_vector(format, b.view.data + (start >> shift) + (at >> shift)));
    }
    for (int64_t index = start + at * b.col; at < length; at++, index += b.col)
        to[at] = kd_decode(format, b.view.data[index >> shift], index);
    for (; at % KD_CACHE_LINE; at++)
        to[at] = 0;
}

void kd_stage_weights(const kd_gemm_task *task, int n, int k, int length, kd_weight_stage stage) {
    for (int i = 0; i < KD_LANES; i++) {
        if (n + i < task->cols)
            kd_unpack_weights(task, n + i, k, length, stage[i]);
        else
            memset(stage[i], 0, kd_round_up(length, KD_CACHE_LINE));
    }
}

static void transpose_scales(const kd_gemm_task *task, int n, int k, int vectors, kd_floats *to) {
    const kd_matrix *scale = &task->operand[KD_GEMM_B_SCALE];
    const int blocks = kd_piece_length(task, k) / KD_GEMM_BLOCK;
    float rows[KD_LANES][KD_PIECE_BLOCKS];
    if (n + KD_LANES > task->cols || blocks < KD_PIECE_BLOCKS)
        memset(rows, 0, sizeof rows);
    for (int i = 0; i < KD_LANES && n + i < task->cols; i++)
        kd_gather_or(scale, (n + i) * scale->row + k / KD_GEMM_BLOCK * scale->col, scale->col, blocks, 1,
                     rows[i]);
    for (int block = 0; block < KD_PIECE_BLOCKS; block += KD_LANES) {
        kd_words columns[KD_LANES];
        kd_load_columns((const char *)&rows[0][block], sizeof rows[0], columns);
        KD_UNROLLED_FOR (i, KD_LANES)
            to[(block + i) * vectors] = (kd_floats)columns[i];
    }
}

void kd_transpose_scales(const kd_gemm_task *task, int n, int k, int vectors, kd_floats *to) {
    for (int vector = 0; vector < vectors; vector++)
        transpose_scales(task, n + vector * KD_LANES, k, vectors, to + vector);
}
