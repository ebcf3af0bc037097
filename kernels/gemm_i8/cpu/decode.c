/* The GEMM for a few rows, which is bound by reading b: lanes run along K, so weights are used as they lie in
 * memory, once and in order. It needs b dense along K, and takes i4 weights only with plain i8 a. */
#include "gemm_i8/cpu/operands.h"

#ifndef KD_CPU_GENERIC

enum {
    HEIGHT = KD_LANES == 16 ? 4 : 3, /* a tile is as large as the registers allow */
    WIDTH = HEIGHT,
    BLOCK_RUN = KD_LANES * KD_GEMM_BLOCK, /* the values of k whose blocks fill one vector of sums */
    PREFETCH_BYTES = 4096                 /* in flight, over all streams */
};

typedef struct state {
    kd_packed_row a[KD_DECODE_PIECES]; /* by piece, then row */
    kd_sums_row sums[KD_DECODE_ROWS + 1];
    uint32_t excess[KD_DECODE_ROWS + 1];
    float b_scale[KD_DECODE_MAX_K / KD_GEMM_BLOCK + KD_LANES];
    char tail[WIDTH][KD_PIECE]; /* the last piece of each row of b, where it ends within a step */
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* A row of b. Its last piece may be a copy, so that no step reads past the row's end. */
typedef struct weights {
    const char *data, *last;
} weights;

KD_INLINE weights weights_at(const kd_patch *patch, int n, int step, char *tail) {
    const kd_matrix *b = &patch->operand[KD_GEMM_B];
    const int k = patch->work->k, halved = kd_has_i4(patch), last = (k - 1) / KD_PIECE * KD_PIECE;
    const char *data = b->view.data + (n * b->row >> halved);
    if (k % step == 0)
        return (weights){data, data + (last >> halved)};
    memcpy(tail, data + (last >> halved), (k - last + halved) >> halved);
    return (weights){data, tail};
}

/* Weights in the form that meets a's planes. */
typedef struct operand {
    kd_words first, second;
} operand;

KD_INLINE operand operand_at(const char *from, enum kd_form form) {
    kd_words bytes = kd_load_words(from);
    if (form == KD_PAIRS)
        return (operand){kd_even_bytes(bytes), kd_odd_bytes(bytes)};
    if (form == KD_BYTES)
        return (operand){bytes ^ 0x80808080};
    bytes ^= 0x88888888;
    return (operand){bytes & 0x0f0f0f0f, bytes >> 4 & 0x0f0f0f0f};
}

KD_INLINE kd_words dot(kd_words sum, const kd_packed_row *a, int at, operand b, enum kd_form form) {
    kd_words first = kd_load_words(a->plane[0] + at), second = kd_load_words(a->plane[1] + at);
    if (form == KD_PAIRS)
        return kd_dot_pairs(kd_dot_pairs(sum, b.first, first), b.second, second);
    sum = kd_dot_bytes(sum, b.first, first);
    return form == KD_BYTES ? sum : kd_dot_bytes(sum, b.second, second);
}

/* ---- i8 weights without block scales: tiles of sums that run over the whole of K ---- */

#define EXACT_FORM (KD_FAST_BYTES ? KD_BYTES : KD_PAIRS)

typedef struct tile {
    weights b[WIDTH];
    int64_t ahead[WIDTH];
    int k, rows, n, spacing;
} tile;

KD_INLINE void multiply_tile(const tile *t, int m, int height, state *s) {
    kd_words sum[HEIGHT][WIDTH] = {0};
    const kd_packed_row *a = s->a + m;
    for (int k = 0; k < t->k; k += KD_PIECE, a += t->rows) {
        const char *from[WIDTH];
        KD_UNROLL
        for (int j = 0; j < WIDTH; j++)
            from[j] = k + KD_PIECE < t->k ? t->b[j].data + k : t->b[j].last;
        for (int at = 0, depth = kd_least(t->k - k, KD_PIECE); at < depth; at += KD_VECTOR_BYTES) {
            KD_UNROLL
            for (int j = 0; j < WIDTH; j++) {
                kd_prefetch(t->b[j].data, t->ahead[j] + k + at);
                operand b = operand_at(from[j] + at, EXACT_FORM);
                KD_UNROLL
                for (int i = 0; i < height; i++)
                    sum[i][j] = dot(sum[i][j], a + i, at, b, EXACT_FORM);
            }
        }
    }
    KD_UNROLL
    for (int i = 0; i < height * WIDTH; i++)
        s->sums[m + i / WIDTH][t->n + i % WIDTH * t->spacing] =
            kd_total_of_words(sum[i / WIDTH][i % WIDTH]) - s->excess[m + i / WIDTH];
}

/* A tile takes its rows of b from far apart, so that each continues a long stream through memory. */
static void multiply_exactly(const kd_patch *patch, int rows, state *s) {
    const int passes = (rows + HEIGHT - 1) / HEIGHT;
    const int64_t pitch = patch->operand[KD_GEMM_B].row;
    tile t = {.k = patch->work->k, .rows = rows, .spacing = (patch->cols + WIDTH - 1) / WIDTH};
    for (t.n = 0; t.n < t.spacing; t.n++) {
        for (int j = 0; j < WIDTH; j++)
            t.b[j] = weights_at(patch, kd_least(t.n + j * t.spacing, patch->cols - 1), KD_VECTOR_BYTES,
                                s->tail[j]);
        for (int pass = 0; pass < passes; pass++) {
            /* Each of several passes fetches its share of the next tile, so that memory is never idle. */
            for (int j = 0; j < WIDTH; j++)
                t.ahead[j] = passes == 1 ? PREFETCH_BYTES / 4 : j * passes / WIDTH == pass ? pitch : 0;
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

KD_INLINE kd_words block_sums(const kd_packed_row *a, int block, const char *piece, enum kd_form form) {
    const int words = form == KD_NIBBLES ? KD_BLOCK_WORDS / 2 : KD_BLOCK_WORDS;
    kd_words terms[2 * KD_BLOCK_WORDS];
    KD_UNROLL
    for (int i = 0; i < words; i++) {
        int at = (block * words + i * KD_LANES) * 4;
        if (i * KD_VECTOR_BYTES % KD_CACHE_LINE == 0)
            kd_prefetch(piece, at + PREFETCH_BYTES);
        terms[i] = dot((kd_words){0}, a, at, operand_at(piece + at, form), form);
        terms[i] = form == KD_PAIRS ? terms[i] : kd_partial_total(terms[i]);
    }
    kd_words totals = kd_run_totals(terms, words);
    return form == KD_PAIRS ? totals : totals - kd_load_words(a->excess + block);
}

KD_INLINE uint32_t dot_by_blocks(const kd_gemm_work *work, const kd_packed_row *a, int rows, weights b,
                                 const float *b_scale, enum kd_form form) {
    const int blocks = (work->k + KD_GEMM_BLOCK - 1) / KD_GEMM_BLOCK;
    const bool blocked = work->blocked;
    kd_floats scaled = {0};
    kd_words exact = {0};
    for (int first = 0; first < blocks; first += KD_PIECE_BLOCKS, a += rows) {
        const char *piece = b.data + first * (form == KD_NIBBLES ? KD_GEMM_BLOCK / 2 : KD_GEMM_BLOCK);
        piece = first + KD_PIECE_BLOCKS < blocks ? piece : b.last;
        KD_UNROLL
        for (int block = 0; block < KD_PIECE_BLOCKS; block += KD_LANES) {
            if (first + block >= blocks)
                break;
            kd_words sums = block_sums(a, block, piece, form);
            if (form == KD_NIBBLES && !blocked)
                exact += sums;
            else
                scaled = kd_fma(kd_floats_from_words(sums) * kd_load_floats(a->scale + block),
                                kd_load_floats(b_scale + first + block), scaled);
        }
    }
    if (!blocked)
        return kd_total_of_words(exact);
    return kd_bits_of(
        (float)kd_total_of_doubles(kd_half_as_doubles(scaled, 0) + kd_half_as_doubles(scaled, 1)));
}

KD_INLINE void multiply_by_blocks(const kd_patch *patch, enum kd_form form, state *s) {
    const kd_matrix *scale = &patch->operand[KD_GEMM_B_SCALE];
    const int blocks = patch->work->k / KD_GEMM_BLOCK;
    kd_store_floats(s->b_scale + blocks, kd_floats_of(0));
    for (int n = 0; n < patch->cols; n++) {
        weights b = weights_at(patch, n, BLOCK_RUN, s->tail[0]);
        if (patch->work->blocked)
            kd_gather_or(scale, n * scale->row, scale->col, blocks, 1, s->b_scale);
        for (int m = 0; m < patch->rows; m++)
            s->sums[m][n] = dot_by_blocks(patch->work, s->a + m, patch->rows, b, s->b_scale, form);
    }
}

static enum kd_form form_for(const kd_patch *patch) {
    if (kd_has_i4(patch))
        return KD_NIBBLES;
    return patch->work->blocked && kd_is_shifted(patch) ? KD_PAIRS : EXACT_FORM;
}

static void multiply(const kd_patch *patch, void *scratch) {
    state *s = scratch;
    const enum kd_form form = form_for(patch);
    const int rows = kd_packed_rows(patch, form);
    memset(s->excess, 0, sizeof s->excess);
    for (int k = 0, at = 0; k < patch->work->k; k += KD_PIECE) {
        kd_pack_a(patch, form, k, s->a + at);
        for (int m = 0; m < rows; m++, at++)
            s->excess[m] += form == KD_BYTES ? kd_piece_excess(&s->a[at]) : 0;
    }

    if (form == KD_NIBBLES)
        multiply_by_blocks(patch, KD_NIBBLES, s);
    else if (!patch->work->blocked)
        multiply_exactly(patch, rows, s);
    else if (KD_FAST_BYTES && form == KD_BYTES)
        multiply_by_blocks(patch, KD_BYTES, s);
    else
        multiply_by_blocks(patch, KD_PAIRS, s);
    kd_finish_patch(patch, form, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_decode) = {multiply};

#endif
