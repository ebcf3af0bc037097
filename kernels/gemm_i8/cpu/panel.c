#include "gemm_i8/cpu/panel.h"

/* KD_LANES rows of i8, each readable up to a whole cache line. */
typedef struct source {
    const char *data;
    int64_t pitch;
} source;

typedef char staged_rows[KD_LANES][KD_PIECE];

static int8_t weight_at(const kd_matrix *b, int64_t at) {
    if (b->view.dtype != KD_I4)
        return (int8_t)b->view.data[at];
    return (int8_t)((((uint8_t)b->view.data[at / 2] >> at % 2 * 4 & 15) ^ 8) - 8);
}

/* Returns how far whole vectors reached. */
static int unpack_nibbles(const char *from, int depth, char *to) {
    int at = 0;
    for (; at + KD_VECTOR_BYTES <= depth; at += KD_VECTOR_BYTES) {
        kd_ushorts pairs = kd_widen_bytes(kd_load_halves(from + at / 2));
        kd_store_words(to + at, (kd_words)(((kd_bytes)((pairs | pairs << 4) & 0x0f0f) ^ 8) - 8));
    }
    return at;
}

static void stage_row(const kd_matrix *b, int64_t start, int depth, char *to) {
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

static source source_of(const kd_patch *patch, int n, int k, int depth, staged_rows stage) {
    const kd_matrix *b = &patch->operand[KD_GEMM_B];
    if (b->col == 1 && !kd_has_i4(patch) && depth % KD_CACHE_LINE == 0 && n + KD_LANES <= patch->cols)
        return (source){b->view.data + n * b->row + k, b->row};
    for (int i = 0; i < KD_LANES; i++) {
        if (n + i < patch->cols)
            stage_row(b, (n + i) * b->row + k * b->col, depth, stage[i]);
        else
            memset(stage[i], 0, KD_PIECE);
    }
    return (source){stage[0], KD_PIECE};
}

static void transpose_bytes(source from, int depth, uint8_t lift, int vector, kd_b_panel *panel) {
    kd_panel_step *to = panel->step;
    for (int at = 0; at < kd_round_up(depth, KD_GEMM_BLOCK); at += KD_VECTOR_BYTES) {
        kd_words columns[KD_LANES];
        kd_load_columns(from.data + at, from.pitch, columns);
        KD_UNROLL
        for (int i = 0; i < KD_LANES; i++, to++)
            to[0][vector] = (kd_words)((kd_bytes)columns[i] + lift);
    }
}

static void transpose_pairs(source from, int depth, int vector, kd_b_panel *panel) {
    kd_words excess = {0}, total = {0};
    kd_panel_step *to = panel->step;
    for (int at = 0; at < kd_round_up(depth, KD_GEMM_BLOCK); at += KD_VECTOR_BYTES) {
        kd_words columns[KD_LANES];
        kd_load_columns(from.data + at, from.pitch, columns);
        KD_UNROLL
        for (int i = 0; i < KD_LANES; i++, to += 2) {
            kd_words even = kd_even_bytes(columns[i]), odd = kd_odd_bytes(columns[i]);
            to[0][vector] = even;
            to[1][vector] = odd;
            excess = kd_dot_pairs(excess, even, odd);
            if ((i + 1) % KD_BLOCK_WORDS == 0 ||
                (i + 1 == KD_LANES && at % KD_GEMM_BLOCK)) { /* a block ends */
                panel->excess[(at / 4 + i) / KD_BLOCK_WORDS][vector] = excess;
                total += excess;
                excess = (kd_words){0};
            }
        }
    }
    panel->excess[KD_PIECE_BLOCKS][vector] = total;
}

static void transpose_scales(const kd_patch *patch, int n, int k, int depth, int vector, kd_b_panel *panel) {
    const kd_matrix *scale = &patch->operand[KD_GEMM_B_SCALE];
    float rows[KD_LANES][KD_PIECE_BLOCKS];
    if (n + KD_LANES > patch->cols || depth < KD_PIECE)
        memset(rows, 0, sizeof rows);
    for (int i = 0; i < KD_LANES && n + i < patch->cols; i++)
        kd_gather_or(scale, (n + i) * scale->row + k / KD_GEMM_BLOCK * scale->col, scale->col,
                     depth / KD_GEMM_BLOCK, 1, rows[i]);
    for (int block = 0; block < KD_PIECE_BLOCKS; block += KD_LANES) {
        kd_words columns[KD_LANES];
        kd_load_columns((const char *)&rows[0][block], sizeof rows[0], columns);
        KD_UNROLL
        for (int i = 0; i < KD_LANES; i++)
            panel->scale[block + i][vector] = (kd_floats)columns[i];
    }
}

void kd_pack_b(const kd_patch *patch, enum kd_form form, int n, int k, kd_b_panel *panel) {
    const int depth = kd_least(patch->work->k - k, KD_PIECE);
    _Alignas(KD_CACHE_LINE) staged_rows stage;
    for (int vector = 0; vector < KD_PANEL_VECTORS; vector++, n += KD_LANES) {
        source from = source_of(patch, n, k, depth, stage);
        if (form == KD_PAIRS)
            transpose_pairs(from, depth, vector, panel);
        else
            transpose_bytes(from, depth, (uint8_t)kd_lift(patch), vector, panel);
        if (patch->work->blocked)
            transpose_scales(patch, n, k, depth, vector, panel);
    }
}
