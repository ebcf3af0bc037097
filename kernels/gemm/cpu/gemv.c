/* The gemv kernels, for the few rows of decoding. Lanes run along K, so weights are used as they lie in
 * memory, once and in order. They need b dense along K, and take i4 weights only with plain i8 a. */
#include "gemm/cpu/operands.h"

#ifndef KD_CPU_GENERIC

enum {
    HEIGHT = KD_LANES == 16 ? 4 : 3, /* a tile is as large as the registers allow */
    WIDTH = 4,
    BLOCK_RUN = KD_LANES * KD_GEMM_BLOCK, /* the values of k whose blocks fill one vector of sums */
    SCALES = KD_GEMV_MAX_K / KD_GEMM_BLOCK,
    SCALES_PER_GATHER = 64, /* enough to be worth a call */
    PREFETCH_BYTES = 384    /* in each stream; further ahead is slower */
};

#define BYTE_PACKING (KD_FAST_BYTES ? KD_AS_I8 : KD_AS_MAGNITUDES)

typedef struct state {
    kd_packed_row a[KD_GEMV_PIECES]; /* by piece, then row */
    kd_sums_row sums[KD_GEMV_TASK_ROWS + 1];
    uint32_t excess[KD_GEMV_TASK_ROWS + 1];
    float b_scale[WIDTH][SCALES + KD_LANES];
    char tail[WIDTH][KD_PIECE]; /* the last piece of each row of b, where it ends within a step */
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* A row of b. A step may pass its end, where a is zero. Unless more of b follows, the last piece is a copy.
 */
typedef struct weights {
    const char *data, *last;
} weights;

KD_INLINE weights weights_at(const kd_gemm_task *task, int n, int step, char *tail) {
    const kd_matrix *b = &task->operand[KD_GEMM_B];
    const int k = task->work->k, shift = kd_index_shift(kd_task_format(task)),
              last = (k - 1) / KD_PIECE * KD_PIECE;
    const char *data = b->view.data + (n * b->row >> shift);
    const int readable = b->row == k ? (task->cols - n) * k : k;
    if (kd_round_up(k, step) <= readable)
        return (weights){data, data + (last >> shift)};
    memcpy(tail, data + (last >> shift), ((k - last - 1) >> shift) + 1);
    return (weights){data, tail};
}

/* Rows of b from far apart, so that each continues a long stream through memory. */
typedef struct tile {
    weights b[WIDTH];
    int64_t ahead[WIDTH]; /* how far to prefetch */
    int k, rows, n, spacing;
} tile;

KD_INLINE tile first_tile(const kd_gemm_task *task, int rows) {
    return (tile){.k = task->work->k, .rows = rows, .spacing = (task->cols + WIDTH - 1) / WIDTH};
}

/* Rows beyond the task repeat its last. */
KD_INLINE void find_weights(const kd_gemm_task *task, int step, tile *t, state *s) {
    KD_UNROLLED_FOR (j, WIDTH)
        t->b[j] = weights_at(task, kd_least(t->n + j * t->spacing, task->cols - 1), step, s->tail[j]);
}

/* ---- i8 weights without block scales: tiles of accumulators that run over the whole of K ---- */

/* A vector of i8 weights times the values of a that meet it. */
KD_INLINE kd_words dot_bytes(kd_words acc, const char *a, const char *b) {
    if (KD_FAST_BYTES)
        return kd_dot_bytes(acc, kd_unpack_unsigned(KD_FORMAT_i8, kd_load_words(b), 0), kd_load_words(a));
    const kd_words complemented = kd_load_words(a + KD_SECOND_HALF) ^ kd_load_words(b);
    return kd_dot_pairs(acc, kd_multiply_bytes(kd_load_words(a), complemented), kd_words_of(0x00010001));
}

KD_INLINE void multiply_tile(const tile *t, int m, int height, state *s) {
    kd_words acc[HEIGHT][WIDTH] = {0};
    const kd_packed_row *a = s->a + m;
    for (int k = 0; k < t->k; k += KD_PIECE, a += t->rows) {
        const char *from[WIDTH];
        KD_UNROLLED_FOR (j, WIDTH)
            from[j] = k + KD_PIECE < t->k ? t->b[j].data + k : t->b[j].last;
        for (int64_t line = 0, length = kd_least(t->k - k, KD_PIECE); line < length; line += KD_CACHE_LINE) {
            KD_UNROLLED_FOR (j, WIDTH)
                kd_prefetch(t->b[j].data, t->ahead[j] + k + line);
            KD_UNROLLED_FOR (step, KD_CACHE_LINE / KD_VECTOR_BYTES) {
                const int64_t at = line + step * KD_VECTOR_BYTES;
                KD_UNROLLED_FOR (i, height)
                    KD_UNROLLED_FOR (j, WIDTH)
                        acc[i][j] = dot_bytes(acc[i][j], a[i].values + at, from[j] + at);
            }
        }
    }
    KD_UNROLLED_FOR (i, height)
        KD_UNROLLED_FOR (j, WIDTH)
            s->sums[m + i][t->n + j * t->spacing] = kd_total_of_words(acc[i][j]) - s->excess[m + i];
}

static void multiply_exactly(const kd_gemm_task *task, int rows, state *s) {
    const int passes = (rows + HEIGHT - 1) / HEIGHT;
    const int64_t pitch = task->operand[KD_GEMM_B].row;
    tile t = first_tile(task, rows);
    for (; t.n < t.spacing; t.n++) {
        find_weights(task, KD_CACHE_LINE, &t, s);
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
KD_INLINE kd_words block_products(const kd_packed_row *a, const char *piece, int at, enum kd_format format,
                                  enum kd_packing packing) {
    const kd_words none = {0};
    if (packing == BYTE_PACKING)
        return dot_bytes(none, a->values + at, piece + at);
    if (packing == KD_AS_I16) {
        kd_words acc = none;
        KD_UNROLLED_FOR (half, 2 * KD_GEMM_BLOCK / KD_VECTOR_BYTES) {
            const int from = at + half * KD_VECTOR_BYTES / 2;
            acc = kd_dot_pairs(acc, kd_widen_bytes(piece + from), kd_load_words(a->values + 2 * from));
        }
        return acc;
    }
    const kd_words packed = kd_load_words(piece + at);
    const kd_words even =
        kd_dot_bytes(none, kd_unpack_unsigned(format, packed, 0), kd_load_words(a->values + at));
    return kd_partial_total(kd_dot_bytes(even, kd_unpack_unsigned(format, packed, 1),
                                         kd_load_words(a->values + KD_SECOND_HALF + at)));
}

/* The sums of KD_LANES blocks of a piece. */
KD_INLINE kd_words block_sums(const kd_packed_row *a, int block, const char *piece, enum kd_format format,
                              enum kd_packing packing) {
    const int bytes = KD_GEMM_BLOCK / kd_weights_per_byte(format);
    const int lanes = packing == KD_AS_I16 ? KD_LANES : bytes / 4; /* that a block's products take */
    kd_words products[KD_LANES];
    KD_UNROLLED_FOR (i, lanes) {
        const int at = (block + i * KD_LANES / lanes) * bytes;
        if (i * KD_LANES / lanes * bytes % KD_CACHE_LINE == 0)
            kd_prefetch(piece, at + PREFETCH_BYTES);
        products[i] = block_products(a, piece, at, format, packing);
    }
    return kd_run_totals(products, lanes) - kd_load_words(a->excess + block);
}

KD_INLINE float total_of(kd_floats lanes) {
    return (float)kd_total_of_doubles(kd_half_as_doubles(lanes, 0) + kd_half_as_doubles(lanes, 1));
}

/* The tile's scales start at `scales` in the state's, and anything may follow them. */
KD_INLINE void multiply_blocks(const tile *t, int m, int scales, bool blocked, enum kd_format format,
                               enum kd_packing packing, state *s) {
    const int blocks = (t->k + KD_GEMM_BLOCK - 1) / KD_GEMM_BLOCK;
    kd_words acc[WIDTH] = {0};
    for (unsigned first = 0; (int)first < blocks; first += KD_LANES) {
        const int piece = first / KD_PIECE_BLOCKS, block = first % KD_PIECE_BLOCKS;
        const kd_packed_row *a = s->a + piece * t->rows + m;
        const kd_ints present = kd_lane_numbers() < blocks - (int)first;
        const bool last = (piece + 1) * KD_PIECE_BLOCKS >= blocks;
        KD_UNROLLED_FOR (j, WIDTH) {
            const char *b = last ? t->b[j].last : t->b[j].data + (piece * KD_PIECE >> kd_index_shift(format));
            const kd_words sums = block_sums(a, block, b, format, packing);
            if (blocked) {
                kd_floats b_scale =
                    kd_select(present, kd_load_floats(s->b_scale[j] + scales + first), kd_floats_of(0));
                acc[j] = (kd_words)kd_fma(kd_floats_from_words(sums) * kd_load_floats(a->scale + block),
                                          b_scale, (kd_floats)acc[j]);
            } else {
                acc[j] += sums;
            }
        }
    }
    KD_UNROLLED_FOR (j, WIDTH)
        s->sums[m][t->n + j * t->spacing] =
            blocked ? kd_bits_of(total_of((kd_floats)acc[j])) : kd_total_of_words(acc[j]);
}

/* Those of `count` tiles from this one on. */
static void gather_scales(const kd_gemm_task *task, const tile *t, int count, state *s) {
    const kd_matrix *scale = &task->operand[KD_GEMM_B_SCALE];
    const int blocks = t->k / KD_GEMM_BLOCK, bytes = scale->view.element_bytes;
    for (int j = 0, n = t->n; j < WIDTH && n < task->cols; j++, n += t->spacing) {
        for (int at = 0; at < count * blocks * bytes; at += KD_CACHE_LINE)
            kd_prefetch(scale->view.data, (n + count) * scale->row * bytes + at + KD_CACHE_LINE - 1);
        kd_gather_or(scale, n * scale->row, scale->col, kd_least(count, task->cols - n) * blocks, 1,
                     s->b_scale[j]);
    }
}

KD_INLINE void multiply_by_blocks(const kd_gemm_task *task, enum kd_format format, enum kd_packing packing,
                                  state *s) {
    const kd_matrix *scale = &task->operand[KD_GEMM_B_SCALE];
    const bool blocked = packing != KD_AS_EVEN_ODD || task->work->blocked;
    const int blocks = task->work->k / KD_GEMM_BLOCK;
    /* Short rows whose scales follow each other have them gathered together. */
    const int batch = scale->row == blocks * scale->col ? SCALES_PER_GATHER / (blocks + 1) + 1 : 1;
    tile t = first_tile(task, task->rows);
    for (int gathered = 0; t.n < t.spacing; t.n++, gathered = gathered + 1 < batch ? gathered + 1 : 0) {
        if (blocked && !gathered)
            gather_scales(task, &t, batch, s);
        find_weights(task, BLOCK_RUN, &t, s);
        for (int m = 0; m < task->rows; m++)
            multiply_blocks(&t, m, gathered * blocks, blocked, format, packing, s);
    }
}

static enum kd_packing packing_for(const kd_gemm_task *task) {
    if (kd_weights_per_byte(kd_task_format(task)) == 2)
        return KD_AS_EVEN_ODD;
    return task->work->blocked && kd_has_zero_point(task->work) ? KD_AS_I16 : BYTE_PACKING;
}

static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    const enum kd_packing packing = packing_for(task);
    const int rows = kd_packed_rows(task);
    memset(s->excess, 0, sizeof s->excess);
    for (int k = 0, at = 0; k < task->work->k; k += KD_PIECE) {
        kd_pack_a(task, packing, k, s->a + at);
        for (int m = 0; m < rows; m++, at++)
            s->excess[m] += kd_piece_excess(&s->a[at]);
    }

    if (packing == KD_AS_EVEN_ODD) {
        KD_UNROLLED_FOR (format, KD_FORMAT_COUNT)
            if (kd_weights_per_byte(format) == 2 && format == (int)kd_task_format(task))
                multiply_by_blocks(task, format, KD_AS_EVEN_ODD, s);
    } else if (packing == KD_AS_I16) {
        multiply_by_blocks(task, KD_FORMAT_i8, KD_AS_I16, s);
    } else if (task->work->blocked) {
        multiply_by_blocks(task, KD_FORMAT_i8, BYTE_PACKING, s);
    } else {
        multiply_exactly(task, rows, s);
    }
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_gemv) = {multiply};

#endif
