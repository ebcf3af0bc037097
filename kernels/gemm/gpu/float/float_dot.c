/* Few rows of a against many of b, which are read once. A team of threads walks along K together. */
#include "arch/float_products.h"
#include "gemm/gpu/float/tile.h"

enum { MOST_ROWS = 4, MOST_COLS = 8, MOST_ACCUMULATORS = MOST_ROWS * MOST_COLS };

typedef struct variant {
    int rows, cols, smallest_team;
    int32_t b_type;
    bool both_f16;
} variant;

/* KD_DOT_VECTOR elements as they lie in memory. Those of 16 bits fill the first chunk alone. */
typedef struct vector {
    kd_i32x4 chunk[2];
} vector;

KD_INLINE void load_rows(kd_matrix matrix, int32_t dtype, int count, int rows, uint32_t index, vector *to) {
    int chunks = dtype == KD_F32 ? 2 : 1;
    matrix.view.element_bytes = 2 * chunks;
    KD_EACH (row, count)
        KD_EACH (i, chunks)
            to[row].chunk[i] = kd_load_chunk(kd_row_of(matrix, row, rows) + (index * 16 * chunks) + 16 * i);
}

KD_INLINE float element_of(int32_t dtype, vector from, int k) {
    return dtype == KD_F32 ? kd_float_of(from.chunk[k / 4][k % 4]) : kd_half_of(dtype, from.chunk[0], k);
}

KD_INLINE void widen_rows(int32_t dtype, int count, vector *rows) {
    KD_EACH (row, count) {
        vector packed = rows[row];
        KD_EACH (k, KD_DOT_VECTOR)
            rows[row].chunk[k / 4][k % 4] = kd_bits_of(element_of(dtype, packed, k));
    }
}

/* Leaves a as f32, unless both are f16. */
KD_INLINE void load_a(variant v, const kd_float_tile *tile, uint32_t index, vector *a) {
    int32_t a_type = tile->at.a.view.dtype;
    if (!v.both_f16 && a_type == KD_F32) {
        load_rows(tile->at.a, KD_F32, v.rows, tile->rows, index, a);
        return;
    }
    load_rows(tile->at.a, KD_F16, v.rows, tile->rows, index, a);
    if (v.both_f16)
        return;
    if (a_type == KD_F16)
        widen_rows(KD_F16, v.rows, a);
    else
        widen_rows(KD_BF16, v.rows, a);
}

KD_INLINE float dot_of(variant v, vector a, vector b) {
    float sum = 0;
    KD_EACH (i, v.both_f16 ? KD_DOT_VECTOR / 2 : KD_DOT_VECTOR)
        sum = v.both_f16 ? kd_dot2(a.chunk[0][i], b.chunk[0][i], sum)
                         : __builtin_fmaf(element_of(KD_F32, a, i), element_of(v.b_type, b, i), sum);
    return sum;
}

KD_INLINE void add_step(variant v, const kd_float_tile *tile, uint32_t index, float *acc) {
    vector a[MOST_ROWS], b[MOST_COLS];
    load_rows(tile->at.b, v.b_type, v.cols, tile->cols, index, b);
    load_a(v, tile, index, a);
    kd_sched_barrier();
    KD_EACH (i, v.rows * v.cols)
        acc[i % v.rows * v.cols + i / v.rows] += dot_of(v, a[i % v.rows], b[i / v.rows]);
}

KD_INLINE void add_terms(variant v, const kd_float_tile *tile, uint32_t k, float *acc) {
    kd_matrix a = tile->at.a, b = tile->at.b;
    float of_b[MOST_COLS];
    b.view.dtype = v.b_type;
    KD_EACH (col, v.cols)
        of_b[col] = kd_load(b.view, kd_within(col, tile->cols - 1) * b.row + k);
    KD_EACH (row, v.rows) {
        float of_a = kd_load(a.view, kd_within(row, tile->rows - 1) * a.row + k);
        KD_EACH (col, v.cols)
            acc[row * v.cols + col] += of_a * of_b[col];
    }
}

/* What whole vectors leave over, from k = first on, element by element. */
KD_INLINE void add_rest(variant v, const kd_float_tile *tile, uint32_t first, uint32_t end, uint32_t team,
                        float *acc) {
    KD_ROLLED
    for (uint32_t k = first; k < end;) {
        float sums[MOST_ACCUMULATORS] = {0};
        KD_ROLLED
        for (int i = 0; i < KD_DOT_VECTOR && k < end; i++, k += team)
            add_terms(v, tile, k, sums);
        KD_EACH (i, v.rows * v.cols)
            acc[i] += sums[i];
    }
}

/* One step of a butterfly. A lane hands over half of its accumulators and keeps the other half, so 16 of them
 * take 15 exchanges where reducing each alone would take 64. Returns which one is now acc[0]. */
KD_INLINE uint32_t reduce_scatter(float *acc, int count, int distance) {
    int half = count / 2 / distance;
    bool upper = kd_lane() & distance;
    KD_EACH (i, MOST_ACCUMULATORS / 2) {
        float low = acc[i], high = acc[i + half];
        if (i < half || i == 0)
            acc[i] =
                (upper ? high : low) + kd_float_of(kd_lane_xor(kd_bits_of(upper ? low : high), distance));
    }
    return upper ? half : 0;
}

KD_INLINE float reduce_across_waves(float sum, uint32_t count, uint32_t waves) {
    KD_SHARED float of_wave[KD_DOT_MOST_THREADS / KD_WAVE][MOST_ACCUMULATORS];
    if (kd_lane() < count)
        of_wave[kd_wave()][kd_lane()] = sum;
    kd_barrier();
    sum = 0;
    KD_EACH (wave, KD_DOT_MOST_THREADS / KD_WAVE)
        if ((uint32_t)wave < waves)
            sum += of_wave[(kd_wave() & -waves) + wave][kd_lane() % count];
    return sum;
}

KD_INLINE void reduce_and_store(variant v, const kd_float_tile *tile, uint32_t team, float *acc) {
    uint32_t count = v.rows * v.cols, first = 0;
    KD_EACH (step, __builtin_ctz(KD_WAVE))
        if (1 << step < v.smallest_team || 1u << step < team)
            first += reduce_scatter(acc, count, 1 << step);
    if (team > KD_WAVE)
        acc[0] = reduce_across_waves(acc[0], count, team / KD_WAVE);

    kd_matrix c = tile->at.c;
    KD_EACH (i, (int)(count + v.smallest_team - 1) / v.smallest_team) {
        int row = (first + i) / v.cols, col = (first + i) % v.cols;
        if (i * team + (kd_thread() & (team - 1)) < count && row < tile->rows && col < tile->cols)
            kd_store(c.view, row * c.row + col * c.col, acc[i]);
    }
}

KD_INLINE void dot(const kd_float_grid_args *args, variant v) {
    uint32_t team = 1u << args->team_log2, member = kd_thread() & (team - 1);
    uint32_t part = kd_thread() >> args->team_log2;
    kd_float_tile tile = kd_float_tile_of(args, v.rows, v.cols, args->teams,
                                          v.smallest_team < KD_WAVE ? part : kd_readfirstlane(part));
    uint32_t k = tile.rows > 0 && tile.cols > 0 ? tile.k : 0;
    uint32_t vectors = KD_VECTOR_ALIGNMENT(16) == 1 || args->aligned ? k / KD_DOT_VECTOR : 0;
    kd_pdl_sync();

    float acc[MOST_ACCUMULATORS] = {0};
    add_rest(v, &tile, vectors * KD_DOT_VECTOR + member, k, team, acc);
    KD_ROLLED
    for (uint32_t index = member; index < vectors; index += team)
        add_step(v, &tile, index, acc);
    reduce_and_store(v, &tile, team, acc);
}

#define GROUPS(b_type, cols) ((cols) < MOST_COLS ? 2 : (b_type) == KD_F32 ? 1 : KD_FLOAT_GROUPS)
#define DEFINE(name, b_type, both_f16, rows, cols, team)                                           \
    KD_KERNEL_BETWEEN(dot_##rows##x##cols##_##name, 64, KD_DOT_MOST_THREADS, GROUPS(b_type, cols), \
                      kd_float_grid_args) {                                                        \
        dot(args, (variant){rows, cols, team, b_type, both_f16});                                  \
    }
#define DEFINE_BLOCK(...) KD_DOT_TYPES(DEFINE, __VA_ARGS__)
KD_DOT_BLOCKS(DEFINE_BLOCK)
