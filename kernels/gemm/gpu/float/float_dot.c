/* Few rows of f32 against many of f16, which are read once. A team of threads walks along K together. */
#include "gemm/gpu/float/variants.h"
#include "rows/gpu/chunk.h"

enum { SUMS = KD_DOT_SIDE * KD_DOT_SIDE };

typedef _Float16 f16x8 __attribute__((ext_vector_type(KD_DOT_PACK)));
typedef float f32x8 __attribute__((ext_vector_type(KD_DOT_PACK), aligned(16)));

/* Rows beyond the edge repeat the last one, so the loop has no branch; their sums are dropped. */
KD_INLINE KD_GLOBAL const char *row_of(kd_matrix matrix, int row, int rows, int element_bytes) {
    return matrix.view.data + (row < rows ? row : rows - 1) * matrix.row * element_bytes;
}

KD_INLINE void add_step(kd_float_matrices at, int rows, int cols, uint32_t pack, float *sums) {
    f16x8 b[KD_DOT_SIDE];
    f32x8 a[KD_DOT_SIDE];
    KD_EACH (n, KD_DOT_SIDE)
        b[n] = ((KD_GLOBAL const f16x8 *)row_of(at.b, n, cols, 2))[pack];
    KD_EACH (m, KD_DOT_SIDE)
        a[m] = ((KD_GLOBAL const f32x8 *)row_of(at.a, m, rows, 4))[pack];
    KD_EACH (i, SUMS) {
        float sum = 0;
        KD_EACH (k, KD_DOT_PACK)
            sum = __builtin_fmaf(a[i / KD_DOT_SIDE][k], b[i % KD_DOT_SIDE][k], sum);
        sums[i] += sum;
    }
}

/* Adds across `lanes` lanes. In each step a lane hands over half of its sums and keeps the other half, which
 * takes 15 exchanges where reducing each sum alone would take 64. Returns which sum is now sums[0]. */
KD_INLINE uint32_t add_across_lanes(float *sums, int lanes) {
    uint32_t first = 0;
    KD_EACH (step, __builtin_ctz(lanes)) {
        int distance = 1 << step, half = SUMS / 2 >> step;
        bool upper = kd_lane() & distance;
        first += upper ? half : 0;
        KD_EACH (i, SUMS / 2) {
            float low = sums[i], high = sums[i + half];
            if (i < half || i == 0)
                sums[i] =
                    (upper ? high : low) + kd_float_of(kd_lane_xor(kd_bits_of(upper ? low : high), distance));
        }
    }
    return first;
}

KD_INLINE float add_across_waves(float sum, int waves) {
    KD_SHARED float of_wave[KD_SWEEP_THREADS / KD_WAVE][SUMS];
    if (kd_lane() < SUMS)
        of_wave[kd_wave()][kd_lane()] = sum;
    kd_barrier();
    sum = 0;
    KD_EACH (wave, waves)
        sum += of_wave[wave][kd_lane() % SUMS];
    return sum;
}

KD_INLINE void dot(const kd_float_grid_args *args, int team, int threads) {
    const kd_gemm_work *work = &args->work;
    int64_t m = args->first_m + kd_group_y() * KD_DOT_SIDE;
    int64_t n = args->first_n + (kd_group_x() * (threads / team) + kd_thread() / team) * KD_DOT_SIDE;
    int rows = kd_lesser(work->m - m, KD_DOT_SIDE), cols = kd_lesser(work->n - n, KD_DOT_SIDE);
    kd_float_matrices at = kd_float_matrices_at(work, args->first_batch + kd_group_z(), m, n);
    uint32_t member = kd_thread() % team, packs = cols > 0 ? work->k / KD_DOT_PACK : 0;
    kd_pdl_sync();

    float sums[SUMS] = {0};
    KD_ROLLED
    for (uint32_t pack = member; pack < packs; pack += team)
        add_step(at, rows, cols, pack, sums);
    uint32_t first = add_across_lanes(sums, team < KD_WAVE ? team : KD_WAVE);
    if (team > KD_WAVE)
        sums[0] = add_across_waves(sums[0], team / KD_WAVE);

    KD_EACH (i, team < SUMS ? SUMS / team : 1) {
        int row = (first + i) / KD_DOT_SIDE, col = (first + i) % KD_DOT_SIDE;
        if (member < SUMS && row < rows && col < cols)
            kd_store(at.c.view, row * at.c.row + col * at.c.col, sums[i]);
    }
}

#define DEFINE(team, threads, summary)                      \
    KD_KERNEL(dot_##team, threads, 1, kd_float_grid_args) { \
        dot(args, team, threads);                           \
    }
KD_DOT_VARIANTS(DEFINE)
