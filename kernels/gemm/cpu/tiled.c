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
    kd_words step[2 * KD_PIECE / 4][VECTORS]; /* a word each: four values of k, or two as KD_AS_I16 */
    kd_floats scale[KD_PIECE_BLOCKS][VECTORS];
} panel;

typedef struct state {
    panel b;
    kd_weight_stage stage;
    kd_packed_row a[PACKED_ROWS]; /* as many pieces of the task's rows as fit */
    uint32_t excess[PACKED_ROWS]; /* of each of those, over its blocks */
    _Alignas(KD_CACHE_LINE) kd_sums_row sums[PACKED_ROWS];
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

static void transpose_bytes(kd_weight_rows from, int length, uint8_t bias, int vector, panel *to) {
    for (int at = 0; at < length; at += KD_VECTOR_BYTES) {
        kd_words columns[KD_LANES];
        kd_load_columns(from.data + at, from.pitch, columns);
        KD_UNROLLED_FOR (i, KD_LANES)
            to->step[at / 4 + i][vector] = (kd_words)((kd_bytes)columns[i] + bias);
    }
}

static void transpose_shorts(kd_weight_rows from, int length, int vector, panel *to) {
    for (int at = 0; at < length; at += KD_VECTOR_BYTES / 2) {
        kd_words rows[KD_LANES], columns[KD_LANES];
        KD_UNROLLED_FOR (i, KD_LANES)
            rows[i] = kd_widen_bytes(from.data + i * from.pitch + at);
        kd_load_columns((const char *)rows, sizeof *rows, columns);
        KD_UNROLLED_FOR (i, KD_LANES)
            to->step[at / 2 + i][vector] = columns[i];
    }
}

static void pack_b(const kd_gemm_task *task, enum kd_packing packing, int n, int k, state *s) {
    const int length = kd_piece_length(task, k), padded = kd_piece_blocks(task, k) * KD_GEMM_BLOCK;
    for (int vector = 0; vector < VECTORS; vector++) {
        kd_weight_rows from = kd_weights_at(task, n + vector * KD_LANES, k, length, s->stage);
        if (packing == KD_AS_I16)
            transpose_shorts(from, padded, vector, &s->b);
        else
            transpose_bytes(from, padded, (uint8_t)kd_unsigned_bias(kd_task_format(task)), vector, &s->b);
    }
    if (task->work->blocked)
        kd_transpose_scales(task, n, k, VECTORS, s->b.scale[0]);
}

typedef kd_words tile[HEIGHT][VECTORS];

#define KD_EACH_ACC(i, j, height) \
    KD_UNROLLED_FOR (i, height)   \
        KD_UNROLLED_FOR (j, VECTORS)

KD_INLINE void multiply_step(tile acc, const char *a, const kd_words *b, enum kd_packing packing,
                             int height) {
    KD_EACH_ACC (i, j, height) {
        uint32_t word;
        memcpy(&word, a + i * sizeof(kd_packed_row), sizeof word);
        acc[i][j] = packing == KD_AS_I16 ? kd_dot_pairs(acc[i][j], b[j], kd_words_of(word))
                                         : kd_dot_bytes(acc[i][j], b[j], kd_words_of(word));
    }
}

/* With AVX2, a full tile leaves the processor no slot for a loop's own instructions. */
KD_INLINE void microkernel(tile acc, const kd_packed_row *a, const panel *b, int block,
                           enum kd_packing packing, int height) {
    const int steps = packing == KD_AS_I16 ? 2 * KD_BLOCK_WORDS : KD_BLOCK_WORDS;
    const int unrolled = KD_LANES == 8 && height > 2 ? KD_BLOCK_WORDS : 1;
    const char *words = a->values + block * steps * 4;
    const kd_words(*step)[VECTORS] = b->step + block * steps;
    KD_UNROLLED_FOR (i, height) /* the next tile's rows */
        kd_prefetch_near(words, (height + i) * sizeof *a);
    KD_ROLLED
    for (int done = 0; done < steps; done += unrolled) {
        KD_UNROLL
        for (int i = 0; i < unrolled; i++, words += 4, step++)
            multiply_step(acc, words, *step, packing, height);
    }
}

/* One tile of a piece, and where it goes. */
typedef struct microtile {
    const kd_packed_row *a;
    const uint32_t *excess;
    const panel *b;
    uint32_t *sums;
    int blocks;
    kd_lookahead next;
    int turns, credit; /* of look_ahead */
} microtile;

/* Fetches WIDTH rows in all, over its turns. */
KD_INLINE void look_ahead(microtile *t) {
    for (t->credit += WIDTH; t->credit >= t->turns; t->credit -= t->turns)
        kd_fetch_row(&t->next);
}

KD_INLINE void multiply_exactly(microtile *t, enum kd_packing packing, int height) {
    tile acc;
    KD_EACH_ACC (i, j, height)
        acc[i][j] = kd_words_of(-t->excess[i]);
    for (int block = 0; block < t->blocks; block++) {
        look_ahead(t);
        microkernel(acc, t->a, t->b, block, packing, height);
    }
    KD_EACH_ACC (i, j, height) {
        uint32_t *to = t->sums + i * KD_SUMS_PITCH + j * KD_LANES;
        kd_store_words(to, kd_load_words(to) + acc[i][j]);
    }
}

/* The piece's blocks are added up apart from the earlier pieces', which keeps rounding errors small. */
KD_INLINE void multiply_scaled(microtile *t, enum kd_packing packing, int height) {
    kd_floats piece[HEIGHT][VECTORS], *scaled = piece[0];
    KD_EACH_ACC (i, j, height)
        piece[i][j] = kd_floats_of(0);
    __asm__("" : "+r"(scaled)); /* keeps them in memory: the registers are the integer accumulators' */
    for (int block = 0; block < t->blocks; block++) {
        tile acc;
        KD_EACH_ACC (i, j, height)
            acc[i][j] = (kd_words){0};
        look_ahead(t);
        microkernel(acc, t->a, t->b, block, packing, height);
        KD_EACH_ACC (i, j, height) {
            kd_words exact =
                packing == KD_AS_I16 ? acc[i][j] : kd_partial_total(acc[i][j]) - t->a[i].excess[block];
            kd_floats *to = scaled + i * VECTORS + j;
            *to = kd_fma(kd_floats_from_words(exact) * t->a[i].scale[block], t->b->scale[block][j], *to);
        }
    }
    KD_EACH_ACC (i, j, height) {
        uint32_t *to = t->sums + i * KD_SUMS_PITCH + j * KD_LANES;
        kd_store_floats(to, kd_load_floats(to) + scaled[i * VECTORS + j]);
    }
}

/* Returns the rows left over. */
KD_INLINE int multiply_tiles(microtile *t, int rows, enum kd_packing packing, bool blocked, int height) {
    for (; rows >= height; rows -= height) {
        KD_EACH_ACC (i, j, height)
            if (j * KD_VECTOR_BYTES % KD_CACHE_LINE == 0)
                kd_prefetch_near(t->sums + i * KD_SUMS_PITCH, j * KD_VECTOR_BYTES);
        if (blocked)
            multiply_scaled(t, packing, height);
        else
            multiply_exactly(t, packing, height);
        t->a += height;
        t->excess += height;
        t->sums += height * KD_SUMS_PITCH;
    }
    return rows;
}

KD_INLINE void multiply_rows(microtile t, int rows, enum kd_packing packing, bool blocked) {
    t.turns = (rows / HEIGHT + (rows % HEIGHT + 1) / 2) * t.blocks;
    rows = multiply_tiles(&t, rows, packing, blocked, HEIGHT);
    rows = multiply_tiles(&t, rows, packing, blocked, 2);
    multiply_tiles(&t, rows, packing, blocked, 1);
}

static enum kd_packing packing_for(const kd_gemm_task *task) {
    if (!task->work->blocked)
        return KD_FAST_BYTES ? KD_AS_I8 : KD_AS_I16;
    return !kd_has_zero_point(task->work) &&
                   (KD_FAST_BYTES || (KD_FAST_NIBBLES && KD_WEIGHT_BITS(kd_task_format(task)) <= 4))
               ? KD_AS_I8
               : KD_AS_I16;
}

static __attribute__((noinline)) void multiply_panel(const microtile *t, int rows, enum kd_packing packing,
                                                     bool blocked) {
    if (!blocked)
        multiply_rows(*t, rows, KD_FAST_BYTES ? KD_AS_I8 : KD_AS_I16, false);
    else if (KD_FAST_NIBBLES && packing == KD_AS_I8)
        multiply_rows(*t, rows, KD_AS_I8, true);
    else
        multiply_rows(*t, rows, KD_AS_I16, true);
}

static void mainloop(const kd_gemm_task *task, enum kd_packing packing, kd_span span, state *s) {
    const int rows = kd_packed_rows(task);
    for (int k = span.first, at = 0; k < span.end; k += KD_PIECE) {
        kd_pack_a(task, packing, k, s->a + at);
        for (int m = 0; m < rows; m++, at++)
            s->excess[at] = kd_piece_excess(&s->a[at]);
    }
    for (int n = 0; n < task->cols; n += WIDTH) {
        for (int k = span.first, at = 0; k < span.end; k += KD_PIECE, at += rows) {
            pack_b(task, packing, n, k, s);
            microtile t = {s->a + at, s->excess + at, &s->b, s->sums[0] + n, kd_piece_blocks(task, k)};
            t.next = kd_lookahead_after(task, span, WIDTH, n, k);
            multiply_panel(&t, rows, packing, task->work->blocked);
        }
    }
}

/* Few rows leave room for a long span of K, which lets b be read in long runs. */
static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    const enum kd_packing packing = packing_for(task);
    const int rows = kd_packed_rows(task), span = PACKED_ROWS / rows * KD_PIECE;
    for (int m = 0; m < rows; m++)
        memset(s->sums[m], 0, kd_round_up(task->cols, WIDTH) * sizeof(uint32_t));
    for (int first = 0; first < task->work->k; first += span)
        mainloop(task, packing, (kd_span){first, kd_least(first + span, task->work->k)}, s);
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_tiled) = {multiply};
