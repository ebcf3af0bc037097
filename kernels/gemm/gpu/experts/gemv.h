/* What the GEMVs of gemm_experts and gemm_glu share. A wave multiplies one pair by some rows of its expert.
 */
#ifndef KD_GEMM_GPU_EXPERTS_GEMV_H
#define KD_GEMM_GPU_EXPERTS_GEMV_H

#include "gemm/gpu/experts/variants.h"
#include "gemm/gpu/quant/dot4_gemv.h"

/* What a wave multiplies. */
typedef struct wave_task {
    kd_pair pair;
    uint32_t expert;
    bool up;
    uint32_t n;               /* its first row of weights */
    uint32_t k_wave, k_waves; /* its place among those that share its K */
} wave_task;

/* The lane's row `i`. Rows past the end repeat the last. */
KD_INLINE uint32_t weight_row(gemv_variant v, const kd_experts_work *work, wave_task task, int i) {
    return kd_min_u32(task.n + row_in_wave(v, i), work->n - 1);
}

/* A lane asks for one row of one plane. */
KD_INLINE void prefetch_task(gemv_variant v, const kd_expert_gemv_args *args, wave_task task) {
    if (!KD_HAS_PDL)
        return;
    const kd_experts_work *work = &args->work;
    const uint32_t row = kd_lane() / 4, n = task.n + row;
    if (task.k_wave || task.expert >= work->experts || row >= wave_rows(v) || n >= work->n)
        return;
    KD_EACH (which, KD_PLANES) {
        const kd_expert_rows plane = work->plane[which];
        if (kd_lane() % 4 == (uint32_t)which)
            prefetch_row(kd_rows_of_expert(plane, task.expert, task.up) + n * plane.row,
                         args->prefetch_bytes[which]);
    }
}

/* Adds the lane's share of each of its rows to acc[0]. */
typedef void multiply_fn(gemv_variant v, bool strided, const kd_experts_work *work, wave_task task,
                         float (*acc)[MOST_ROWS]);

KD_INLINE void multiply_blocks(gemv_variant v, bool strided, const kd_experts_work *work, wave_task task,
                               float (*acc)[MOST_ROWS]) {
    const kd_quant_inputs in = {
        .a = {{kd_row_of_pair(work->a, task.pair)}, .col = work->a.col},
        .a_scales = {{kd_row_of_pair(work->a_scale, task.pair)}, .col = work->a_scale.col / 4},
        .planes = kd_planes_of_expert(work, task.expert, task.up),
        .format = work->format,
        .groups = work->k / KD_GROUP_WEIGHTS};
    uint32_t first[MOST_ROWS];
    KD_EACH (i, v.rows)
        first[i] = weight_row(v, work, task, i) * work->row_groups;
    const gemv_share share = {.first_group = task.k_wave * v.lanes, .step = task.k_waves * v.lanes};
    dot4_mainloop(v, strided, &in, share, first, NULL, acc);
}

/* For KD_I8_ROWS: a chunk at a time, or with `strided` a weight. */
KD_INLINE void multiply_i8(gemv_variant v, bool strided, const kd_experts_work *work, wave_task task,
                           float (*acc)[MOST_ROWS]) {
    const kd_expert_rows weights = work->plane[KD_PLANE_CODES];
    const uint32_t width = strided ? 1 : KD_CHUNK_BYTES, step = task.k_waves * v.lanes * width;
    const int steps = strided ? 1 : 2; /* whose loads are in flight together */
    KD_GLOBAL const char *a = kd_row_of_pair(work->a, task.pair);
    KD_GLOBAL const char *matrix = kd_rows_of_expert(weights, task.expert, task.up);
    const float a_scale = kd_pair_scale(work, task.pair);
    uint32_t row[MOST_ROWS];
    float scale[MOST_ROWS];
    KD_EACH (i, v.rows) {
        row[i] = weight_row(v, work, task, i) * (uint32_t)weights.row;
        scale[i] = kd_row_scale(work, task.expert, task.up, weight_row(v, work, task, i));
    }
    int32_t sums[MOST_ROWS] = {0};
    KD_ROLLED
    for (uint32_t k = (task.k_wave * v.lanes + kd_lane() % v.lanes) * width; k < work->k; k += steps * step) {
        KD_EACH (j, steps) {
            const bool exists = k + j * step < work->k;
            const uint32_t at = exists ? k + j * step : k;
            KD_EACH (i, v.rows) {
                const int32_t sum =
                    strided ? (int8_t)a[at * work->a.col] * (int8_t)matrix[row[i] + at * work->weight_col]
                            : kd_dot16(kd_load_chunk(a + at), kd_load_chunk(matrix + (row[i] + at)), 0);
                sums[i] += exists ? sum : 0;
            }
        }
    }
    KD_EACH (i, v.rows)
        acc[0][i] = __builtin_fmaf((float)sums[i] * a_scale, scale[i], acc[0][i]);
}

#endif
