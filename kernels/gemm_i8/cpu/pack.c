/* Brings rows of a into the form that a kernel multiplies. */
#include "gemm_i8/cpu/operands.h"

static void put(kd_packed_row *row, enum kd_form form, int at, int value) {
    int16_t wide = (int16_t)value;
    if (form == KD_PAIRS)
        memcpy(row->plane[at % 2] + at / 2 * sizeof wide, &wide, sizeof wide);
    else if (form == KD_BYTES)
        row->plane[0][at] = (char)value;
    else
        row->plane[at % 2][at / 2] = (char)value;
}

/* Returns how far whole vectors reached. `flip` turns u8 into signed bytes, 128 less. */
static int pack_vectors(const char *from, int depth, enum kd_form form, uint8_t flip, int zero,
                        kd_packed_row *row) {
    const kd_words addend = (kd_words)((kd_shorts){0} + (int16_t)(flip - zero));
    int at = 0;
    for (; at + KD_VECTOR_BYTES <= depth; at += KD_VECTOR_BYTES) {
        kd_words bytes = kd_load_words(from + at) ^ flip * 0x01010101u;
        if (form == KD_PAIRS) {
            kd_store_words(row->plane[0] + at, kd_add_shorts(kd_even_bytes(bytes), addend));
            kd_store_words(row->plane[1] + at, kd_add_shorts(kd_odd_bytes(bytes), addend));
        } else if (form == KD_BYTES) {
            kd_store_words(row->plane[0] + at, bytes);
        } else {
            kd_store_halves(row->plane[0] + at / 2, kd_narrow((bytes & 0xff) | (bytes >> 8 & 0xff00)));
            kd_store_halves(row->plane[1] + at / 2, kd_narrow((bytes >> 8 & 0xff) | (bytes >> 16 & 0xff00)));
        }
    }
    return at;
}

static void pack_values(const kd_patch *patch, enum kd_form form, int m, int k, int depth,
                        kd_packed_row *row) {
    const kd_matrix *a = &patch->operand[KD_GEMM_A];
    const char *from = a->view.data + m * a->row + k * a->col;
    const uint8_t flip = a->view.dtype == KD_U8 ? 128 : 0;
    int at = 0;
    if (a->col == 1 && !patch->operand[KD_GEMM_A_ZERO].col)
        at = pack_vectors(from, depth, form, flip, kd_zero_at(patch, m, 0), row);
    for (; at < depth; at++) {
        int value = (((uint8_t)from[at * a->col] ^ flip) ^ 128) - 128;
        put(row, form, at,
            form == KD_PAIRS ? value + flip - kd_zero_at(patch, m, (k + at) / KD_GEMM_BLOCK) : value);
    }
}

KD_INLINE kd_words excess_at(const kd_packed_row *row, enum kd_form form, kd_words lift, int at) {
    kd_words first = kd_load_words(row->plane[0] + at), second = kd_load_words(row->plane[1] + at),
             none = {0};
    if (form == KD_PAIRS)
        return kd_dot_pairs(none, first, second);
    kd_words partial = kd_dot_bytes(none, lift, first);
    return kd_partial_total(form == KD_NIBBLES ? kd_dot_bytes(partial, lift, second) : partial);
}

KD_INLINE void find_excess(kd_packed_row *row, enum kd_form form, kd_words lift) {
    const int words = form == KD_NIBBLES ? KD_BLOCK_WORDS / 2 : KD_BLOCK_WORDS;
    for (int block = 0; block < KD_PIECE_BLOCKS; block += KD_LANES) {
        kd_words terms[2 * KD_BLOCK_WORDS];
        KD_UNROLL
        for (int i = 0; i < words; i++)
            terms[i] = excess_at(row, form, lift, (block * words + i * KD_LANES) * 4);
        kd_store_words(row->excess + block, kd_run_totals(terms, words));
    }
}

void kd_gather_or(const kd_matrix *matrix, int64_t at, int64_t stride, int count, float absent, float *to) {
    kd_run run = matrix->view.data ? kd_run_at(matrix->view, at, stride, count)
                                   : (kd_run){{(char *)&absent, KD_F32, sizeof absent}, 0, count};
    kd_gather(&run, to);
}

void kd_pack_a(const kd_patch *patch, enum kd_form form, int k, kd_packed_row *rows) {
    const kd_matrix *a = &patch->operand[KD_GEMM_A], *scale = &patch->operand[KD_GEMM_A_SCALE];
    const int depth = kd_least(patch->work->k - k, KD_PIECE), count = kd_packed_rows(patch, form);
    const kd_words lift = kd_words_of(kd_lift(patch) * 0x01010101u);
    for (int m = 0; m < count; m++) {
        kd_packed_row *row = &rows[m];
        for (int line = 0; line < KD_PIECE; line += KD_CACHE_LINE)
            kd_prefetch(a->view.data, (m + 4) * a->row + k + line);
        if (depth < KD_PIECE)
            memset(row, 0, sizeof *row);
        if (m < patch->rows)
            pack_values(patch, form, m, k, depth, row);
        else
            memset(row->plane[0], 1, depth);

        if (form == KD_PAIRS)
            find_excess(row, KD_PAIRS, lift);
        else if (form == KD_BYTES)
            find_excess(row, KD_BYTES, lift);
        else
            find_excess(row, KD_NIBBLES, lift);
        if (patch->work->blocked)
            kd_gather_or(scale, m * scale->row + k / KD_GEMM_BLOCK * scale->col, scale->col,
                         depth / KD_GEMM_BLOCK, 1, row->scale);
    }
}
