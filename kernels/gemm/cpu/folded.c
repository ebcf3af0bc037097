/* The GEMM for many rows without VNNI, which multiplies a vector of bytes exactly with three instructions.
 *
 * vpmaddubsw adds the products of two unsigned and two signed bytes, and saturates. It cannot if the unsigned
 * ones are at most 128, so it gets a's magnitudes, and the signs go elsewhere. With s the sign of a0,
 *
 *     a0 b0 + a1 b1 = s (|a0| b0 + |a1| b1)           if a1 has that sign too,
 *                   = s (|a0| b0 + |a1| ~b1) - a1     if not, since ~b1 = -b1 - 1.
 *
 * The vpmaddwd that widens the result multiplies by s for nothing. A word holds two such pairs, so the panel
 * has four variants of each word of b, and a's signs choose one by its address. */
#include "gemm/cpu/weights.h"

#if defined(KD_CPU_AVX2) || defined(KD_CPU_AVX512)

enum {
    WIDTH = 64, /* a tile is one row, because each row of a reads other variants */
    VECTORS = WIDTH / KD_LANES,
    VARIANTS = 4,
    VARIANT_BIAS = KD_LANES == 16 ? 128 : 0, /* lets the last one's offset fit a signed byte */
    VECTOR_BLOCKS = KD_VECTOR_BYTES / KD_GEMM_BLOCK,
    FETCHES = WIDTH / KD_PIECE_BLOCKS, /* in each block, to have the next piece when this one ends */
    PACKED_ROWS = KD_TILED_ROWS + 1
};

/* A block of one row of a. */
typedef struct folded {
    uint32_t magnitudes[KD_BLOCK_WORDS];
    uint32_t signs[KD_BLOCK_WORDS]; /* an int16 for each pair */
    int8_t variant[KD_BLOCK_WORDS]; /* as an offset in bytes, less VARIANT_BIAS */
    uint32_t excess;                /* the a1 to subtract. Without block scales the state has their total */
    float scale;
} folded;

typedef struct state {
    kd_words panel[KD_BLOCK_WORDS][VECTORS][VARIANTS]; /* a block of WIDTH rows of b, with a lane for each */
    kd_words next_block[VECTORS][KD_BLOCK_WORDS];      /* transposed already if a vector holds both */
    kd_floats b_scale[KD_PIECE_BLOCKS][VECTORS];
    kd_weight_stage stage;
    /* Scaled blocks are added up piece by piece, which keeps rounding errors small. */
    kd_floats piece[PACKED_ROWS][VECTORS];
    kd_sums_row sums[PACKED_ROWS];
    uint32_t excess[PACKED_ROWS];
    folded a[PACKED_ROWS * KD_PIECE_BLOCKS]; /* as many pieces as fit: by block, then row */
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* The blocks go `pitch` apart. Returns the excess, spread over the lanes. */
KD_INLINE kd_words fold_blocks(kd_words bytes, folded *to, int pitch) {
    const kd_shorts first = (kd_shorts)((kd_ushorts)bytes << 8), second = (kd_shorts)bytes;
    const kd_shorts mixed = (first ^ second) >> 15;
    const uint32_t offsets = KD_VECTOR_BYTES | 2 * KD_VECTOR_BYTES << 16;
    const kd_words magnitudes = kd_byte_magnitudes(bytes), signs = (kd_words)(first >> 15 | 1);
    int8_t variants[KD_LANES];
    kd_store_codes(variants, (kd_ints)kd_partial_total((kd_words)mixed & offsets) - VARIANT_BIAS);
    KD_UNROLLED_FOR (i, VECTOR_BLOCKS) {
        memcpy(to[i * pitch].magnitudes, (const char *)&magnitudes + i * KD_GEMM_BLOCK, KD_GEMM_BLOCK);
        memcpy(to[i * pitch].signs, (const char *)&signs + i * KD_GEMM_BLOCK, KD_GEMM_BLOCK);
        memcpy(to[i * pitch].variant, variants + i * KD_BLOCK_WORDS, KD_BLOCK_WORDS);
    }
    return kd_partial_total((kd_words)(second >> 8 & mixed));
}

KD_INLINE uint32_t total_of_block(kd_words lanes, int block) {
    const kd_ints owners = kd_lane_numbers() / KD_BLOCK_WORDS;
    return kd_total_of_words(lanes & (kd_words)(owners == block));
}

static void fold_piece(const kd_gemm_task *task, int rows, int k, folded *piece, uint32_t *excess) {
    const bool blocked = task->work->blocked;
    const int blocks = kd_piece_blocks(task, k);
    for (int m = 0; m < rows; m++) {
        kd_packed_row row;
        kd_pack_values(task, KD_AS_I8, m, k, &row);
        kd_words total = {0};
        for (int block = 0; block < blocks; block += VECTOR_BLOCKS) {
            folded *to = piece + block * rows + m;
            kd_words lanes = fold_blocks(kd_load_words(row.values + block * KD_GEMM_BLOCK), to, rows);
            if (blocked) {
                KD_UNROLLED_FOR (i, VECTOR_BLOCKS) {
                    to[i * rows].excess = total_of_block(lanes, i);
                    to[i * rows].scale = row.scale[block + i];
                }
            } else {
                total += lanes;
            }
        }
        excess[m] += kd_total_of_words(total);
    }
}

KD_INLINE void make_variants(const kd_words *columns, int j, state *s) {
    KD_UNROLLED_FOR (word, KD_BLOCK_WORDS) {
        kd_words *variant = s->panel[word][j];
        variant[0] = columns[word];
        variant[1] = columns[word] ^ 0x0000ff00;
        variant[2] = columns[word] ^ 0xff000000;
        variant[3] = columns[word] ^ 0xff00ff00;
    }
}

/* Rows of b often share a set of the first-level cache, so a line of two blocks is read only once. */
KD_INLINE void make_panel(const kd_gemm_task *task, int n, int k, state *s) {
    kd_words columns[KD_LANES];
    if (k % KD_CACHE_LINE) {
        for (int j = 0; j < VECTORS; j++) {
            if (VECTOR_BLOCKS == 1)
                kd_load_columns((const char *)s->next_block[j], KD_GEMM_BLOCK, columns);
            make_variants(VECTOR_BLOCKS == 1 ? columns : s->next_block[j], j, s);
        }
        return;
    }
    const int length = kd_least(task->work->k - k, KD_CACHE_LINE);
    for (int j = 0; j < VECTORS; j++) {
        kd_weight_rows from = kd_weights_at(task, n + j * KD_LANES, k, length, s->stage);
        if (VECTOR_BLOCKS == 1)
            KD_UNROLLED_FOR (i, KD_BLOCK_WORDS)
                s->next_block[j][i] = kd_load_words(from.data + i * from.pitch + KD_GEMM_BLOCK);
        kd_load_columns(from.data, from.pitch, columns);
        KD_UNROLLED_FOR (i, KD_LANES - KD_BLOCK_WORDS)
            s->next_block[j][i] = columns[KD_BLOCK_WORDS + i];
        make_variants(columns, j, s);
    }
}

KD_INLINE void microkernel(kd_words acc[VECTORS], const folded *a, const state *s) {
    KD_UNROLLED_FOR (word, KD_BLOCK_WORDS) {
        const kd_words magnitudes = kd_words_of(a->magnitudes[word]), signs = kd_words_of(a->signs[word]);
        const char *chosen = (const char *)s->panel + VARIANT_BIAS + a->variant[word];
        __asm__("" : "+r"(chosen)); /* Intel splits a product whose address has two registers */
        KD_UNROLLED_FOR (j, VECTORS) {
            kd_words b = kd_load_words(chosen + (word * VECTORS + j) * sizeof s->panel[0][0]);
            acc[j] = kd_dot_pairs(acc[j], kd_multiply_bytes(magnitudes, b), signs);
        }
    }
}

/* The sums of many rows lie in the second-level cache, and arrive while the block is multiplied. */
KD_INLINE void multiply_exactly(const folded *a, const state *s, uint32_t *sums) {
    KD_UNROLLED_FOR (line, WIDTH * 4 / KD_CACHE_LINE)
        kd_prefetch_near(sums, line * KD_CACHE_LINE);
    kd_words acc[VECTORS] = {0};
    microkernel(acc, a, s);
    KD_UNROLLED_FOR (j, VECTORS)
        kd_store_words(sums + j * KD_LANES, kd_load_words(sums + j * KD_LANES) + acc[j]);
}

KD_INLINE void multiply_scaled(const folded *a, const state *s, int block, kd_floats *piece) {
    kd_words acc[VECTORS];
    KD_UNROLLED_FOR (j, VECTORS)
        acc[j] = kd_words_of(-a->excess);
    microkernel(acc, a, s);
    const float a_scale = a->scale;
    KD_UNROLLED_FOR (j, VECTORS)
        piece[j] = kd_fma(kd_floats_from_words(acc[j]) * a_scale, s->b_scale[block][j], piece[j]);
}

/* `a` is the piece's part of the state's. */
KD_INLINE void multiply_piece(const kd_gemm_task *task, const folded *a, int n, int k, kd_lookahead next,
                              bool blocked, state *s) {
    const int rows = kd_packed_rows(task), blocks = kd_piece_blocks(task, k);
    for (int block = 0; block < blocks; block++) {
        make_panel(task, n, k + block * KD_GEMM_BLOCK, s);
        for (int fetch = 1, m = 0; fetch <= FETCHES; fetch++) {
            kd_fetch_row(&next);
            for (const int end = fetch * rows / FETCHES; m < end; m++, a++) {
                if (blocked)
                    multiply_scaled(a, s, block, s->piece[m]);
                else
                    multiply_exactly(a, s, s->sums[m] + n);
            }
        }
    }
}

static void multiply_scaled_piece(const kd_gemm_task *task, const folded *a, int n, int k, kd_lookahead next,
                                  state *s) {
    kd_transpose_scales(task, n, k, VECTORS, s->b_scale[0]);
    memset(s->piece, 0, task->rows * sizeof *s->piece);
    multiply_piece(task, a, n, k, next, true, s);
    for (int m = 0; m < task->rows; m++) {
        KD_UNROLLED_FOR (j, VECTORS) {
            uint32_t *to = s->sums[m] + n + j * KD_LANES;
            kd_store_floats(to, kd_load_floats(to) + s->piece[m][j]);
        }
    }
}

static void mainloop(const kd_gemm_task *task, int rows, kd_span span, state *s) {
    for (int k = span.first, at = 0; k < span.end; k += KD_PIECE, at += rows * KD_PIECE_BLOCKS)
        fold_piece(task, rows, k, s->a + at, s->excess);
    for (int n = 0; n < task->cols; n += WIDTH) {
        for (int k = span.first, at = 0; k < span.end; k += KD_PIECE, at += rows * KD_PIECE_BLOCKS) {
            kd_lookahead next = kd_lookahead_after(task, span, WIDTH, n, k);
            if (task->work->blocked)
                multiply_scaled_piece(task, s->a + at, n, k, next, s);
            else
                multiply_piece(task, s->a + at, n, k, next, false, s);
        }
    }
}

static void remove_excess(int rows, int cols, state *s) {
    for (int m = 0; m < rows; m++) {
        const uint32_t excess = s->excess[m];
        for (int n = 0; n < cols; n += KD_LANES)
            kd_store_words(s->sums[m] + n, kd_load_words(s->sums[m] + n) - excess);
    }
}

/* Few rows leave room for a long span of K, which lets b be read in long runs. */
static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    const int rows = kd_packed_rows(task), span = PACKED_ROWS / rows * KD_PIECE;
    memset(s->excess, 0, rows * sizeof *s->excess);
    for (int m = 0; m < rows; m++)
        memset(s->sums[m], 0, kd_round_up(task->cols, WIDTH) * sizeof(uint32_t));
    for (int first = 0; first < task->work->k; first += span)
        mainloop(task, rows, (kd_span){first, kd_least(first + span, task->work->k)}, s);
    if (!task->work->blocked)
        remove_excess(rows, task->cols, s);
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_folded) = {multiply};

#endif
