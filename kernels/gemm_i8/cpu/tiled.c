/* The GEMM for many rows, and for every layout. A piece of b is transposed into a panel that stays in the
 * first-level cache, while a's packed rows pass it a tile at a time, each word broadcast. */
#include "gemm_i8/cpu/panel.h"

enum { PAIRS_HEIGHT = 4, BYTES_HEIGHT = 6, PACKED_ROWS = KD_TILED_ROWS + 1 };

typedef struct state {
    kd_b_panel panel;
    kd_packed_row a[PACKED_ROWS]; /* as many pieces of the patch's rows as fit */
    uint32_t excess[PACKED_ROWS]; /* of each of those, over its blocks */
    _Alignas(KD_CACHE_LINE) kd_sums_row sums[PACKED_ROWS];
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* Fetches the next panel's weights a row at a time, spread evenly over the work on this one. */
typedef struct lookahead {
    const char *data;
    int64_t at, pitch; /* in bytes */
    int credit, cost;
} lookahead;

KD_INLINE void look_ahead(lookahead *next) {
    for (next->credit += KD_PANEL_COLS; next->credit >= next->cost; next->credit -= next->cost) {
        KD_UNROLL
        for (int line = KD_CACHE_LINE - 1; line < KD_PIECE; line += KD_CACHE_LINE)
            kd_prefetch(next->data, next->at + line);
        next->at += next->pitch;
    }
}

typedef kd_words tile[BYTES_HEIGHT][KD_PANEL_VECTORS];

#define KD_EACH_SUM(i, j, height) KD_UNROLLED_FOR(i, height) KD_UNROLLED_FOR(j, KD_PANEL_VECTORS)

KD_INLINE kd_words broadcast(const char *word) {
    uint32_t value;
    memcpy(&value, word, sizeof value);
    return kd_words_of(value);
}

/* Four values of k. Pairs use Winograd's inner product: (a0 + b1)(a1 + b0) is a0 b0 + a1 b1, and an excess
 * a0 a1 + b0 b1 that is known from packing. It trades half of the multiplications for additions, which more
 * ports can do. */
KD_INLINE void multiply_step(tile sum, const char *a, const kd_panel_step *b, enum kd_form form, int height) {
    KD_EACH_SUM (i, j, height) {
        const char *word = a + i * sizeof(kd_packed_row);
        if (form == KD_PAIRS)
            sum[i][j] = kd_dot_pairs(sum[i][j], kd_add_shorts(broadcast(word), b[1][j]),
                                     kd_add_shorts(broadcast(word + KD_PIECE), b[0][j]));
        else
            sum[i][j] = kd_dot_bytes(sum[i][j], b[0][j], broadcast(word));
    }
}

/* With AVX2, a full tile leaves the processor no slot for a loop's own instructions. */
KD_INLINE void multiply_block(tile sum, const kd_packed_row *a, const kd_b_panel *panel, int block,
                              enum kd_form form, int height) {
    const int planes = form == KD_PAIRS ? 2 : 1, unrolled = KD_LANES == 8 && height > 2 ? KD_BLOCK_WORDS : 1;
    const kd_panel_step *b = panel->step + block * KD_BLOCK_WORDS * planes;
    const char *words = (const char *)a + block * KD_GEMM_BLOCK;
    KD_UNROLL
    for (int i = 0; i < height; i++) /* the next tile's rows */
        kd_prefetch_near(a, (height + i) * sizeof *a + block * KD_GEMM_BLOCK * planes);
    KD_ROLLED
    for (int done = 0; done < KD_BLOCK_WORDS; done += unrolled) {
        KD_UNROLL
        for (int i = 0; i < unrolled; i++, words += 4, b += planes)
            multiply_step(sum, words, b, form, height);
    }
}

/* One tile of a piece, and where it goes. */
typedef struct task {
    const kd_packed_row *a;
    const uint32_t *excess;
    const kd_b_panel *panel;
    uint32_t *sums;
    int blocks;
    lookahead next;
} task;

KD_INLINE void multiply_exactly(task *t, enum kd_form form, int height) {
    tile sum;
    KD_EACH_SUM (i, j, height)
        sum[i][j] = (form == KD_PAIRS ? -t->panel->excess[KD_PIECE_BLOCKS][j] : (kd_words){0}) - t->excess[i];
    for (int block = 0; block < t->blocks; block++) {
        look_ahead(&t->next);
        multiply_block(sum, t->a, t->panel, block, form, height);
    }
    KD_EACH_SUM (i, j, height) {
        uint32_t *to = t->sums + i * KD_SUMS_PITCH + j * KD_LANES;
        kd_store_words(to, kd_load_words(to) + sum[i][j]);
    }
}

/* The piece's blocks are added up apart from the earlier pieces', which keeps rounding errors small. */
KD_INLINE void multiply_scaled(task *t, enum kd_form form, int height) {
    kd_floats piece[BYTES_HEIGHT][KD_PANEL_VECTORS], *scaled = piece[0];
    KD_EACH_SUM (i, j, height)
        piece[i][j] = kd_floats_of(0);
    __asm__("" : "+r"(scaled)); /* keeps them in memory: the registers are the integer sums' */
    for (int block = 0; block < t->blocks; block++) {
        tile sum;
        KD_EACH_SUM (i, j, height)
            sum[i][j] = form == KD_PAIRS ? -t->panel->excess[block][j] : (kd_words){0};
        look_ahead(&t->next);
        multiply_block(sum, t->a, t->panel, block, form, height);
        KD_EACH_SUM (i, j, height) {
            kd_words exact =
                (form == KD_PAIRS ? sum[i][j] : kd_partial_total(sum[i][j])) - t->a[i].excess[block];
            kd_floats *to = scaled + i * KD_PANEL_VECTORS + j;
            *to = kd_fma(kd_floats_from_words(exact) * t->a[i].scale[block], t->panel->scale[block][j], *to);
        }
    }
    KD_EACH_SUM (i, j, height) {
        uint32_t *to = t->sums + i * KD_SUMS_PITCH + j * KD_LANES;
        kd_store_floats(to, kd_load_floats(to) + scaled[i * KD_PANEL_VECTORS + j]);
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
    const int height = form == KD_PAIRS ? PAIRS_HEIGHT : BYTES_HEIGHT;
    t.next.cost = (rows / height + (rows % height + 1) / 2) * t.blocks;
    rows = multiply_tiles(&t, rows, form, blocked, height);
    rows = multiply_tiles(&t, rows, form, blocked, 2);
    multiply_tiles(&t, rows, form, blocked, 1);
}

static enum kd_form form_for(const kd_patch *patch) {
    if (!patch->work->blocked)
        return KD_FAST_BYTES ? KD_BYTES : KD_PAIRS;
    return !kd_is_shifted(patch) && (KD_FAST_BYTES || (KD_FAST_NIBBLES && kd_has_i4(patch))) ? KD_BYTES
                                                                                             : KD_PAIRS;
}

static __attribute__((noinline)) void multiply_panel(const task *t, int rows, enum kd_form form,
                                                     bool blocked) {
    if (!blocked)
        multiply_rows(*t, rows, KD_FAST_BYTES ? KD_BYTES : KD_PAIRS, false);
    else if (KD_FAST_NIBBLES && form == KD_BYTES)
        multiply_rows(*t, rows, KD_BYTES, true);
    else
        multiply_rows(*t, rows, KD_PAIRS, true);
}

/* The panel after the one at (n, k), in a span of K from `first` to `end`. */
static lookahead panel_after(const kd_patch *patch, int n, int k, int first, int end) {
    const kd_matrix *b = &patch->operand[KD_GEMM_B];
    k += KD_PIECE;
    if (k >= end) {
        n += KD_PANEL_COLS;
        k = n < patch->cols ? first : end;
        n = n < patch->cols ? n : 0;
    }
    return (lookahead){b->view.data, (n * b->row + k) >> kd_has_i4(patch), b->row >> kd_has_i4(patch)};
}

static void multiply_span(const kd_patch *patch, enum kd_form form, int first, int end, state *s) {
    const int rows = kd_packed_rows(patch, form);
    for (int k = first, at = 0; k < end; k += KD_PIECE) {
        kd_pack_a(patch, form, k, s->a + at);
        for (int m = 0; m < rows; m++, at++)
            s->excess[at] = kd_piece_excess(&s->a[at]);
    }
    for (int n = 0; n < patch->cols; n += KD_PANEL_COLS) {
        for (int k = first, at = 0; k < end; k += KD_PIECE, at += rows) {
            kd_pack_b(patch, form, n, k, &s->panel);
            int blocks = (kd_least(end - k, KD_PIECE) + KD_GEMM_BLOCK - 1) / KD_GEMM_BLOCK;
            task t = {s->a + at, s->excess + at, &s->panel, s->sums[0] + n, blocks};
            t.next = panel_after(patch, n, k, first, end);
            multiply_panel(&t, rows, form, patch->work->blocked);
        }
    }
}

/* Few rows leave room for a long span of K, which lets b be read in long runs. */
static void multiply(const kd_patch *patch, void *scratch) {
    state *s = scratch;
    const enum kd_form form = form_for(patch);
    const int rows = kd_packed_rows(patch, form), span = PACKED_ROWS / rows * KD_PIECE;
    for (int m = 0; m < rows; m++)
        memset(s->sums[m], 0, kd_round_up(patch->cols, KD_PANEL_COLS) * sizeof(uint32_t));
    for (int first = 0; first < patch->work->k; first += span)
        multiply_span(patch, form, first, kd_least(first + span, patch->work->k), s);
    kd_finish_patch(patch, form, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_tiled) = {multiply};
