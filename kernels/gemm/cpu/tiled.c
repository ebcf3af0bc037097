/* The GEMM for many rows, and for every layout. A piece of b is transposed into a panel that stays in the
 * first-level cache, while a's packed rows pass it a tile at a time, each word broadcast. */
#include "gemm/cpu/weights.h"

enum {
    HEIGHT = 6,
    VECTORS = KD_LANES == 16 ? 4 : 2, /* as the 32 or 16 vector registers allow */
    WIDTH = VECTORS * KD_LANES,
    PACKED_ROWS = KD_TILED_ROWS + 1
};

/* Each lane of a vector belongs to one column of c. */
typedef struct panel {
    kd_words step[2 * KD_PIECE / 4][VECTORS]; /* a word each: four values of k, or two as KD_SHORTS */
    kd_floats scale[KD_PIECE_BLOCKS][VECTORS];
} panel;

typedef struct state {
    panel b;
    kd_weight_stage stage;
    kd_packed_row a[PACKED_ROWS]; /* as many pieces of the patch's rows as fit */
    uint32_t excess[PACKED_ROWS]; /* of each of those, over its blocks */
    _Alignas(KD_CACHE_LINE) kd_sums_row sums[PACKED_ROWS];
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

static void transpose_bytes(kd_weight_rows from, int depth, uint8_t lift, int vector, panel *to) {
    for (int at = 0; at < depth; at += KD_VECTOR_BYTES) {
        kd_words columns[KD_LANES];
        kd_load_columns(from.data + at, from.pitch, columns);
        KD_UNROLLED_FOR (i, KD_LANES)
            to->step[at / 4 + i][vector] = (kd_words)((kd_bytes)columns[i] + lift);
    }
}

static void transpose_shorts(kd_weight_rows from, int depth, int vector, panel *to) {
    for (int at = 0; at < depth; at += KD_VECTOR_BYTES / 2) {
        kd_words rows[KD_LANES], columns[KD_LANES];
        KD_UNROLLED_FOR (i, KD_LANES)
            rows[i] = kd_widen_bytes(from.data + i * from.pitch + at);
        kd_load_columns((const char *)rows, sizeof *rows, columns);
        KD_UNROLLED_FOR (i, KD_LANES)
            to->step[at / 2 + i][vector] = columns[i];
    }
}

static void pack_b(const kd_gemm_patch *patch, enum kd_form form, int n, int k, state *s) {
    const int depth = kd_piece_depth(patch, k), padded = kd_piece_blocks(patch, k) * KD_GEMM_BLOCK;
    for (int vector = 0; vector < VECTORS; vector++) {
        kd_weight_rows from = kd_weights_at(patch, n + vector * KD_LANES, k, depth, s->stage);
        if (form == KD_SHORTS)
            transpose_shorts(from, padded, vector, &s->b);
        else
            transpose_bytes(from, padded, (uint8_t)kd_lift(patch), vector, &s->b);
    }
    if (patch->work->blocked)
        kd_transpose_scales(patch, n, k, VECTORS, s->b.scale[0]);
}

typedef kd_words tile[HEIGHT][VECTORS];

#define KD_EACH_SUM(i, j, height) \
    KD_UNROLLED_FOR (i, height)   \
        KD_UNROLLED_FOR (j, VECTORS)

KD_INLINE void multiply_step(tile sum, const char *a, const kd_words *b, enum kd_form form, int height) {
    KD_EACH_SUM (i, j, height) {
        uint32_t word;
        memcpy(&word, a + i * sizeof(kd_packed_row), sizeof word);
        sum[i][j] = form == KD_SHORTS ? kd_dot_pairs(sum[i][j], b[j], kd_words_of(word))
                                      : kd_dot_bytes(sum[i][j], b[j], kd_words_of(word));
    }
}

/* With AVX2, a full tile leaves the processor no slot for a loop's own instructions. */
KD_INLINE void multiply_block(tile sum, const kd_packed_row *a, const panel *b, int block, enum kd_form form,
                              int height) {
    const int steps = form == KD_SHORTS ? 2 * KD_BLOCK_WORDS : KD_BLOCK_WORDS;
    const int unrolled = KD_LANES == 8 && height > 2 ? KD_BLOCK_WORDS : 1;
    const char *words = a->values + block * steps * 4;
    const kd_words(*step)[VECTORS] = b->step + block * steps;
    KD_UNROLLED_FOR (i, height) /* the next tile's rows */
        kd_prefetch_near(words, (height + i) * sizeof *a);
    KD_ROLLED
    for (int done = 0; done < steps; done += unrolled) {
        KD_UNROLL
        for (int i = 0; i < unrolled; i++, words += 4, step++)
            multiply_step(sum, words, *step, form, height);
    }
}

/* One tile of a piece, and where it goes. */
typedef struct task {
    const kd_packed_row *a;
    const uint32_t *excess;
    const panel *b;
    uint32_t *sums;
    int blocks;
    kd_lookahead next;
    int turns, credit; /* of look_ahead */
} task;

/* Fetches WIDTH rows in all, over its turns. */
KD_INLINE void look_ahead(task *t) {
    for (t->credit += WIDTH; t->credit >= t->turns; t->credit -= t->turns)
        kd_fetch_row(&t->next);
}

KD_INLINE void multiply_exactly(task *t, enum kd_form form, int height) {
    tile sum;
    KD_EACH_SUM (i, j, height)
        sum[i][j] = kd_words_of(-t->excess[i]);
    for (int block = 0; block < t->blocks; block++) {
        look_ahead(t);
        multiply_block(sum, t->a, t->b, block, form, height);
    }
    KD_EACH_SUM (i, j, height) {
        uint32_t *to = t->sums + i * KD_SUMS_PITCH + j * KD_LANES;
        kd_store_words(to, kd_load_words(to) + sum[i][j]);
    }
}

/* The piece's blocks are added up apart from the earlier pieces', which keeps rounding errors small. */
KD_INLINE void multiply_scaled(task *t, enum kd_form form, int height) {
    kd_floats piece[HEIGHT][VECTORS], *scaled = piece[0];
    KD_EACH_SUM (i, j, height)
        piece[i][j] = kd_floats_of(0);
    __asm__("" : "+r"(scaled)); /* keeps them in memory: the registers are the integer sums' */
    for (int block = 0; block < t->blocks; block++) {
        tile sum;
        KD_EACH_SUM (i, j, height)
            sum[i][j] = (kd_words){0};
        look_ahead(t);
        multiply_block(sum, t->a, t->b, block, form, height);
        KD_EACH_SUM (i, j, height) {
            kd_words exact =
                form == KD_SHORTS ? sum[i][j] : kd_partial_total(sum[i][j]) - t->a[i].excess[block];
            kd_floats *to = scaled + i * VECTORS + j;
            *to = kd_fma(kd_floats_from_words(exact) * t->a[i].scale[block], t->b->scale[block][j], *to);
        }
    }
    KD_EACH_SUM (i, j, height) {
        uint32_t *to = t->sums + i * KD_SUMS_PITCH + j * KD_LANES;
        kd_store_floats(to, kd_load_floats(to) + scaled[i * VECTORS + j]);
    }
}

/* Returns the rows left over. */
KD_INLINE int multiply_tiles(task *t, int rows, enum kd_form form, bool blocked, int height) {
    for (; rows >= height; rows -= height) {
        KD_EACH_SUM (i, j, height)
            if (j * KD_VECTOR_BYTES % KD_CACHE_LINE == 0)
                kd_prefetch_near(t->sums + i * KD_SUMS_PITCH, j * KD_VECTOR_BYTES);
        if (blocked)
            multiply_scaled(t, form, height);
        else
            multiply_exactly(t, form, height);
        t->a += height;
        t->excess += height;
        t->sums += height * KD_SUMS_PITCH;
    }
    return rows;
}

KD_INLINE void multiply_rows(task t, int rows, enum kd_form form, bool blocked) {
    t.turns = (rows / HEIGHT + (rows % HEIGHT + 1) / 2) * t.blocks;
    rows = multiply_tiles(&t, rows, form, blocked, HEIGHT);
    rows = multiply_tiles(&t, rows, form, blocked, 2);
    multiply_tiles(&t, rows, form, blocked, 1);
}

static enum kd_form form_for(const kd_gemm_patch *patch) {
    if (!patch->work->blocked)
        return KD_FAST_BYTES ? KD_BYTES : KD_SHORTS;
    return !kd_has_zero_point(patch->work) && (KD_FAST_BYTES || (KD_FAST_NIBBLES && kd_has_i4(patch)))
               ? KD_BYTES
               : KD_SHORTS;
}

static __attribute__((noinline)) void multiply_panel(const task *t, int rows, enum kd_form form,
                                                     bool blocked) {
    if (!blocked)
        multiply_rows(*t, rows, KD_FAST_BYTES ? KD_BYTES : KD_SHORTS, false);
    else if (KD_FAST_NIBBLES && form == KD_BYTES)
        multiply_rows(*t, rows, KD_BYTES, true);
    else
        multiply_rows(*t, rows, KD_SHORTS, true);
}

static void multiply_span(const kd_gemm_patch *patch, enum kd_form form, kd_span span, state *s) {
    const int rows = kd_packed_rows(patch);
    for (int k = span.first, at = 0; k < span.end; k += KD_PIECE) {
        kd_pack_a(patch, form, k, s->a + at);
        for (int m = 0; m < rows; m++, at++)
            s->excess[at] = kd_piece_excess(&s->a[at]);
    }
    for (int n = 0; n < patch->cols; n += WIDTH) {
        for (int k = span.first, at = 0; k < span.end; k += KD_PIECE, at += rows) {
            pack_b(patch, form, n, k, s);
            task t = {s->a + at, s->excess + at, &s->b, s->sums[0] + n, kd_piece_blocks(patch, k)};
            t.next = kd_lookahead_after(patch, span, WIDTH, n, k);
            multiply_panel(&t, rows, form, patch->work->blocked);
        }
    }
}

/* Few rows leave room for a long span of K, which lets b be read in long runs. */
static void multiply(const kd_gemm_patch *patch, void *scratch) {
    state *s = scratch;
    const enum kd_form form = form_for(patch);
    const int rows = kd_packed_rows(patch), span = PACKED_ROWS / rows * KD_PIECE;
    for (int m = 0; m < rows; m++)
        memset(s->sums[m], 0, kd_round_up(patch->cols, WIDTH) * sizeof(uint32_t));
    for (int first = 0; first < patch->work->k; first += span)
        multiply_span(patch, form, (kd_span){first, kd_least(first + span, patch->work->k)}, s);
    kd_finish_patch(patch, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_tiled) = {multiply};
