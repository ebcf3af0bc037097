#include "gemm/cpu/weights.h"

static int8_t weight_at(const kd_matrix *b, int64_t at) {
    if (b->view.dtype != KD_I4)
        return (int8_t)b->view.data[at];
    return (int8_t)((((uint8_t)b->view.data[at / 2] >> at % 2 * 4 & 15) ^ 8) - 8);
}

/* Returns how far whole vectors reached. */
static int unpack_nibbles(const char *from, int depth, char *to) {
    int at = 0;
    for (; at + KD_VECTOR_BYTES <= depth; at += KD_VECTOR_BYTES) {
        kd_ushorts pairs = (kd_ushorts)kd_widen_bytes(from + at / 2);
        kd_store_words(to + at, (kd_words)(((kd_bytes)((pairs & 0x000f) | (pairs << 4 & 0x0f00)) ^ 8) - 8));
    }
    return at;
}

void kd_unpack_weights(const kd_gemm_patch *patch, int n, int k, int depth, char *to) {
    const kd_matrix *b = &patch->operand[KD_GEMM_B];
    const int64_t start = n * b->row + k * b->col;
    int at = 0;
    if (b->col == 1 && b->view.dtype == KD_I4) {
        at = unpack_nibbles(b->view.data + start / 2, depth, to);
    } else if (b->col == 1) {
        memcpy(to, b->view.data + start, depth);
        at = depth;
    }
    for (; at < depth; at++)
        to[at] = weight_at(b, start + at * b->col);
    for (; at % KD_CACHE_LINE; at++)
        to[at] = 0;
}

void kd_stage_weights(const kd_gemm_patch *patch, int n, int k, int depth, kd_weight_stage stage) {
    for (int i = 0; i < KD_LANES; i++) {
        if (n + i < patch->cols)
            kd_unpack_weights(patch, n + i, k, depth, stage[i]);
        else
            memset(stage[i], 0, kd_round_up(depth, KD_CACHE_LINE));
    }
}

static void transpose_scales(const kd_gemm_patch *patch, int n, int k, int vectors, kd_floats *to) {
    const kd_matrix *scale = &patch->operand[KD_GEMM_B_SCALE];
    const int blocks = kd_piece_depth(patch, k) / KD_GEMM_BLOCK;
    float rows[KD_LANES][KD_PIECE_BLOCKS];
    if (n + KD_LANES > patch->cols || blocks < KD_PIECE_BLOCKS)
        memset(rows, 0, sizeof rows);
    for (int i = 0; i < KD_LANES && n + i < patch->cols; i++)
        kd_gather_or(scale, (n + i) * scale->row + k / KD_GEMM_BLOCK * scale->col, scale->col, blocks, 1,
                     rows[i]);
    for (int block = 0; block < KD_PIECE_BLOCKS; block += KD_LANES) {
        kd_words columns[KD_LANES];
        kd_load_columns((const char *)&rows[0][block], sizeof rows[0], columns);
        KD_UNROLLED_FOR (i, KD_LANES)
            to[(block + i) * vectors] = (kd_floats)columns[i];
    }
}

void kd_transpose_scales(const kd_gemm_patch *patch, int n, int k, int vectors, kd_floats *to) {
    for (int vector = 0; vector < vectors; vector++)
        transpose_scales(patch, n + vector * KD_LANES, k, vectors, to + vector);
}
