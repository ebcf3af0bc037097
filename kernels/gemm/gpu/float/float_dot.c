/* Few rows of f32 against many of f16, which are read once. A team of threads walks along K together. */
#include "arch/gpu.h"
#include "gemm/gpu/float/variants.h"

enum { ACCUMULATORS = KD_DOT_SIDE * KD_DOT_SIDE, MOST_THREADS = 1024 };

typedef _Float16 f16x8 __attribute__((ext_vector_type(KD_DOT_VECTOR)));
typedef float f32x8 __attribute__((ext_vector_type(KD_DOT_VECTOR), aligned(16)));

/* Rows beyond the edge repeat the last one, so the loop has no branch; their results are dropped. */
KD_INLINE KD_GLOBAL const char *row_of(kd_matrix matrix, int row, int rows, int element_bytes) {
    return matrix.view.data + (row < rows ? row : rows - 1) * matrix.row * element_bytes;
}

KD_INLINE void add_step(kd_float_matrices at, int rows, int cols, uint32_t vector, float *acc) {
    f16x8 b[KD_DOT_SIDE];
    f32x8 a[KD_DOT_SIDE];
    KD_EACH (n, KD_DOT_SIDE)
        b[n] = ((KD_GLOBAL const f16x8 *)row_of(at.b, n, cols, 2))[vector];
    KD_EACH (m, KD_DOT_SIDE)
        a[m] = ((KD_GLOBAL const f32x8 *)row_of(at.a, m, rows, 4))[vector];
    KD_EACH (i, ACCUMULATORS) {
        float sum = 0;
        KD_EACH (k, KD_DOT_VECTOR)
            sum = __builtin_fmaf(a[i / KD_DOT_SIDE][k], b[i % KD_DOT_SIDE][k], sum);
        acc[i] += sum;
    }
}

/* A butterfly over `lanes` lanes. In each step a lane hands over half of its accumulators and keeps the other
 * half, which takes 15 exchanges where reducing each alone would take 64. Returns which one is now acc[0]. */
KD_INLINE uint32_t reduce_scatter(float *acc, int lanes) {
    uint32_t first = 0;
    KD_EACH (step, __builtin_ctz(lanes)) {
        int distance = 1 << step, half = ACCUMULATORS / 2 >> step;
        bool upper = kd_lane() & distance;
        first += upper ? half : 0;
        KD_EACH (i, ACCUMULATORS / 2) {
            float low = acc[i], high = acc[i + half];
            if (i < half || i == 0)
                acc[i] =
                    (upper ? high : low) + kd_float_of(kd_lane_xor(kd_bits_of(upper ? low : high), distance));
        }
    }
    return first;
}

KD_INLINE float reduce_across_waves(float sum, int waves) {
    KD_SHARED float of_wave[MOST_THREADS / KD_WAVE][ACCUMULATORS];
    if (kd_lane() < ACCUMULATORS)
        of_wave[kd_wave()][kd_lane()] = sum;
    kd_barrier();
    sum = 0;
    KD_EACH (wave, waves)
        sum += of_wave[wave][kd_lane() % ACCUMULATORS];
    return sum;
}

KD_INLINE void dot(const kd_float_grid_args *args, int team, int threads) {
    const kd_gemm_work *work = &args->work;
    int64_t m = args->first_m + kd_group_y() * KD_DOT_SIDE;
    int64_t n = args->first_n + (kd_group_x() * (threads / team) + kd_thread() / team) * KD_DOT_SIDE;
    int rows = kd_within(work->m - m, KD_DOT_SIDE), cols = kd_within(work->n - n, KD_DOT_SIDE);
    kd_float_matrices at = kd_float_matrices_at(work, args->first_batch + kd_group_z(), m, n);
    uint32_t member = kd_thread() % team, vectors = cols > 0 ? work->k / KD_DOT_VECTOR : 0;
    kd_pdl_sync();

    float acc[ACCUMULATORS] = {0};
    KD_ROLLED
    for (uint32_t vector = member; vector < vectors; vector += team)
        add_step(at, rows, cols, vector, acc);
    uint32_t first = reduce_scatter(acc, team < KD_WAVE ? team : KD_WAVE);
    if (team > KD_WAVE)
        acc[0] = reduce_across_waves(acc[0], team / KD_WAVE);

    KD_EACH (i, team < ACCUMULATORS ? ACCUMULATORS / team : 1) {
        int row = (first + i) / KD_DOT_SIDE, col = (first + i) % KD_DOT_SIDE;
        if (member < ACCUMULATORS && row < rows && col < cols)
            kd_store(at.c.view, row * at.c.row + col * at.c.col, acc[i]);
    }
}

#define DEFINE(team, threads, summary)                      \
    KD_KERNEL(dot_##team, threads, 1, kd_float_grid_args) { \
        dot(args, team, threads);                           \
    }
KD_DOT_VARIANTS(DEFINE)
