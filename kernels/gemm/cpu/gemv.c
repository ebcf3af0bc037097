/* The gemv kernels, for the few rows of decoding. Lanes run along K, so weights are used as they lie in
 * memory, once and in order. They need b dense along K, and take i4 weights only with plain i8 a. */
#include "gemm/cpu/operands.h"

#ifndef KD_CPU_GENERIC

enum {
    HEIGHT = KD_LANES == 16 ? 4 : 3, /* a tile is as large as the registers allow */
    WIDTH = 4,
    BLOCK_RUN = KD_LANES * KD_GEMM_BLOCK, /* the values of k whose blocks fill one vector of sums */
    SCALES = KD_DECODE_MAX_K / KD_GEMM_BLOCK,
    SCALES_PER_GATHER = 64, /* enough to be worth a call */
    PREFETCH_BYTES = 384    /* in each stream; further ahead is slower */
};

#define BYTE_FORM (KD_FAST_BYTES ? KD_BYTES : KD_MAGNITUDES)

typedef struct state {
    kd_packed_row a[KD_DECODE_PIECES]; /* by piece, then row */
    kd_sums_row sums[KD_DECODE_ROWS + 1];
    uint32_t excess[KD_DECODE_ROWS + 1];
    float b_scale[WIDTH][SCALES + KD_LANES];
    char tail[WIDTH][KD_PIECE]; /* the last piece of each row of b, where it ends within a step */
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* A row of b. A step may pass its end, where a is zero. Unless more of b follows, the last piece is a copy.
 */
typedef struct weights {
    const char *data, *last;
} weights;

KD_INLINE weights weights_at(const kd_gemm_patch *patch, int n, int step, char *tail) {
    const kd_matrix *b = &patch->operand[KD_GEMM_B];
    const int k = patch->work->k, halved = kd_has_i4(patch), last = (k - 1) / KD_PIECE * KD_PIECE;
    const char *data = b->view.data + (n * b->row >> halved);
    const int readable = b->row == k ? (patch->cols - n) * k : k;
    if (kd_round_up(k, step) <= readable)
        return (weights){data, data + (last >> halved)};
    memcpy(tail, data + (last >> halved), (k - last + halved) >> halved);
    return (weights){data, tail};
}

/* Rows of b from far apart, so that each continues a long stream through memory. */
typedef struct tile {
    weights b[WIDTH];
    int64_t ahead[WIDTH]; /* how far to prefetch */
    int k, rows, n, spacing;
} tile;

KD_INLINE tile first_tile(const kd_gemm_patch *patch, int rows) {
    return (tile){.k = patch->work->k, .rows = rows, .spacing = (patch->cols + WIDTH - 1) / WIDTH};
}

/* Rows beyond the patch repeat its last. */
KD_INLINE void find_weights(const kd_gemm_patch *patch, int step, tile *t, state *s) {
    KD_UNROLLED_FOR (j, WIDTH)
        t->b[j] = weights_at(patch, kd_least(t->n + j * t->spacing, patch->cols - 1), step, s->tail[j]);
}

/* ---- i8 weights without block scales: tiles of sums that run over the whole of K ---- */

/* A vector of i8 weights times the values of a that meet it. */
KD_INLINE kd_words dot_bytes(kd_words sum, const char *a, const char *b) {
    if (KD_FAST_BYTES)
        return kd_dot_bytes(sum, kd_load_words(b) ^ 0x80808080, kd_load_words(a));
    const kd_words complemented = kd_load_words(a + KD_SECOND_HALF) ^ kd_load_words(b);
    return kd_dot_pairs(sum, kd_multiply_bytes(kd_load_words(a), complemented), kd_words_of(0x00010001));
}

KD_INLINE void multiply_tile(const tile *t, int m, int height, state *s) {
    kd_words sum[HEIGHT][WIDTH] = {0};
    const kd_packed_row *a = s->a + m;
    for (int k = 0; k < t->k; k += KD_PIECE, a += t->rows) {
        const char *from[WIDTH];
        KD_UNROLLED_FOR (j, WIDTH)
            from[j] = k + KD_PIECE < t->k ? t->b[j].data + k : t->b[j].last;
        for (int64_t line = 0, depth = kd_least(t->k - k, KD_PIECE); line < depth; line += KD_CACHE_LINE) {
            KD_UNROLLED_FOR (j, WIDTH)
                kd_prefetch(t->b[j].data, t->ahead[j] + k + line);
            KD_UNROLLED_FOR (step, KD_CACHE_LINE / KD_VECTOR_BYTES) {
                const int64_t at = line + step * KD_VECTOR_BYTES;
                KD_UNROLLED_FOR (i, height)
                    KD_UNROLLED_FOR (j, WIDTH)
                        sum[i][j] = dot_bytes(sum[i][j], a[i].values + at, from[j] + at);
            }
        }
    }
    KD_UNROLLED_FOR (i, height)
        KD_UNROLLED_FOR (j, WIDTH)
            s->sums[m + i][t->n + j * t->spacing] = kd_total_of_words(sum[i][j]) - s->excess[m + i];
}

static void multiply_exactly(const kd_gemm_patch *patch, int rows, state *s) {
    const int passes = (rows + HEIGHT - 1) / HEIGHT;
    const int64_t pitch = patch->operand[KD_GEMM_B].row;
    tile t = first_tile(patch, rows);
    for (; t.n < t.spacing; t.n++) {
        find_weights(patch, KD_CACHE_LINE, &t, s);
        for (int pass = 0; pass < passes; pass++) {
            /* Each of several passes fetches its share of the next tile, so that memory is never idle. */
            for (int j = 0; j < WIDTH; j++)
                t.ahead[j] = passes == 1 ? PREFETCH_BYTES : j * passes / WIDTH == pass ? pitch : 0;
            int m = pass * HEIGHT;
            if (rows - m >= HEIGHT)
                multiply_tile(&t, m, HEIGHT, s);
            else if (rows - m == 1)
                multiply_tile(&t, m, 1, s);
            else if (rows - m == 2)
                multiply_tile(&t, m, 2, s);
            else
                multiply_tile(&t, m, 3, s);
        }
    }
}

/* ---- Block scales, or i4 weights: a vector of whole blocks' sums at a time ---- */

/* Lanes that each hold products of one block, from byte `at` of a piece of b on. */
KD_INLINE kd_words block_terms(const kd_packed_row *a, const char *piece, int at, enum kd_form form) {
    const kd_words none = {0};
    if (form == BYTE_FORM)
        return dot_bytes(none, a->values + at, piece + at);
    if (form == KD_SHORTS) {
        kd_words sum = none;
        KD_UNROLLED_FOR (half, 2 * KD_GEMM_BLOCK / KD_VECTOR_BYTES) {
            const int from = at + half * KD_VECTOR_BYTES / 2;
            sum = kd_dot_pairs(sum, kd_widen_bytes(piece + from), kd_load_words(a->values + 2 * from));
        }
        return sum;
    }
    const kd_words lifted = kd_load_words(piece + at) ^ 0x88888888;
    const kd_words even = kd_dot_bytes(none, lifted & 0x0f0f0f0f, kd_load_words(a->values + at));
    return kd_partial_total(
        kd_dot_bytes(even, lifted >> 4 & 0x0f0f0f0f, kd_load_words(a->values + KD_SECOND_HALF + at)));
}

/* The sums of KD_LANES blocks of a piece. */
KD_INLINE kd_words block_sums(const kd_packed_row *a, int block, const char *piece, enum kd_form form) {
    const int bytes = form == KD_NIBBLES ? KD_GEMM_BLOCK / 2 : KD_GEMM_BLOCK;
    const int lanes = form == KD_SHORTS ? KD_LANES : bytes / 4; /* that a block's terms take */
    kd_words terms[KD_LANES];
    KD_UNROLLED_FOR (i, lanes) {
        const int at = (block + i * KD_LANES / lanes) * bytes;
        if (i * KD_LANES / lanes * bytes % KD_CACHE_LINE == 0)
            kd_prefetch(piece, at + PREFETCH_BYTES);
        terms[i] = block_terms(a, piece, at, form);
    }
    return kd_run_totals(terms, lanes) - kd_load_words(a->excess + block);
}

KD_INLINE float total_of(kd_floats lanes) {
    return (float)kd_total_of_doubles(kd_half_as_doubles(lanes, 0) + kd_half_as_doubles(lanes, 1));
}

/* The tile's scales start at `scales` in the state's, and anything may follow them. */
KD_INLINE void multiply_blocks(const tile *t, int m, int scales, bool blocked, enum kd_form form, state *s) {
    const int blocks = (t->k + KD_GEMM_BLOCK - 1) / KD_GEMM_BLOCK;
    kd_words sum[WIDTH] = {0};
    for (unsigned first = 0; (int)first < blocks; first += KD_LANES) {
        const int piece = first / KD_PIECE_BLOCKS, block = first % KD_PIECE_BLOCKS;
        const kd_packed_row *a = s->a + piece * t->rows + m;
        const kd_ints present = kd_lane_numbers() < blocks - (int)first;
        const bool last = (piece + 1) * KD_PIECE_BLOCKS >= blocks;
        KD_UNROLLED_FOR (j, WIDTH) {
            const char *b = last ? t->b[j].last : t->b[j].data + (piece * KD_PIECE >> (form == KD_NIBBLES));
            const kd_words sums = block_sums(a, block, b, form);
            if (blocked) {
                kd_floats b_scale =
                    kd_select(present, kd_load_floats(s->b_scale[j] + scales + first), kd_floats_of(0));
                sum[j] = (kd_words)kd_fma(kd_floats_from_words(sums) * kd_load_floats(a->scale + block),
                                          b_scale, (kd_floats)sum[j]);
            } else {
                sum[j] += sums;
            }
        }
    }
    KD_UNROLLED_FOR (j, WIDTH)
        s->sums[m][t->n + j * t->spacing] =
            blocked ? kd_bits_of(total_of((kd_floats)sum[j])) : kd_total_of_words(sum[j]);
}

/* Those of `count` tiles from this one on. */
static void gather_scales(const kd_gemm_patch *patch, const tile *t, int count, state *s) {
    const kd_matrix *scale = &patch->operand[KD_GEMM_B_SCALE];
    const int blocks = t->k / KD_GEMM_BLOCK, bytes = scale->view.element_bytes;
    for (int j = 0, n = t->n; j < WIDTH && n < patch->cols; j++, n += t->spacing) {
        for (int at = 0; at < count * blocks * bytes; at += KD_CACHE_LINE)
            kd_prefetch(scale->view.data, (n + count) * scale->row * bytes + at + KD_CACHE_LINE - 1);
        kd_gather_or(scale, n * scale->row, scale->col, kd_least(count, patch->cols - n) * blocks, 1,
                     s->b_scale[j]);
    }
}

KD_INLINE void multiply_by_blocks(const kd_gemm_patch *patch, enum kd_form form, state *s) {
    const kd_matrix *scale = &patch->operand[KD_GEMM_B_SCALE];
    const bool blocked = form != KD_NIBBLES || patch->work->blocked;
    const int blocks = patch->work->k / KD_GEMM_BLOCK;
    /* Short rows whose scales follow each other have them gathered together. */
    const int batch = scale->row == blocks * scale->col ? SCALES_PER_GATHER / (blocks + 1) + 1 : 1;
    tile t = first_tile(patch, patch->rows);
    for (int gathered = 0; t.n < t.spacing; t.n++, gathered = gathered + 1 < batch ? gathered + 1 : 0) {
        if (blocked && !gathered)
            gather_scales(patch, &t, batch, s);
        find_weights(patch, BLOCK_RUN, &t, s);
        for (int m = 0; m < patch->rows; m++)
            multiply_blocks(&t, m, gathered * blocks, blocked, form, s);
    }
}

static enum kd_form form_for(const kd_gemm_patch *patch) {
    if (kd_has_i4(patch))
        return KD_NIBBLES;
    return patch->work->blocked && kd_has_zero_point(patch->work) ? KD_SHORTS : BYTE_FORM;
}

static void multiply(const kd_gemm_patch *patch, void *scratch) {
    state *s = scratch;
    const enum kd_form form = form_for(patch);
    const int rows = kd_packed_rows(patch);
    memset(s->excess, 0, sizeof s->excess);
    for (int k = 0, at = 0; k < patch->work->k; k += KD_PIECE) {
        kd_pack_a(patch, form, k, s->a + at);
        for (int m = 0; m < rows; m++, at++)
            s->excess[m] += kd_piece_excess(&s->a[at]);
    }

    if (form == KD_NIBBLES)
        multiply_by_blocks(patch, KD_NIBBLES, s);
    else if (form == KD_SHORTS)
        multiply_by_blocks(patch, KD_SHORTS, s);
    else if (patch->work->blocked)
        multiply_by_blocks(patch, BYTE_FORM, s);
    else
        multiply_exactly(patch, rows, s);
    kd_finish_patch(patch, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_decode) = {multiply};

#endif
