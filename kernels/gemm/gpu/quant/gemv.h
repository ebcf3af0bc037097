/* The frame of gemm_quant's GEMVs: which rows and steps a wave takes. Each weight
 * is read once for all the rows of a that a workgroup takes. */
#ifndef KD_GEMM_GPU_QUANT_GEMV_H
#define KD_GEMM_GPU_QUANT_GEMV_H

#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/quant/weights.h"

enum {
    GEMV_WAVES = KD_GEMV_THREADS / KD_WAVE,
    MOST_M = 8,
    MOST_ROWS = 4,
    PREFETCH_ROWS = KD_GEMV_THREADS / 4
};

/* Constant in each kernel. */
typedef struct gemv_variant {
    int decoder, m;
    int lanes, rows; /* along K, and of weights to a lane */
} gemv_variant;

/* The workgroup's corner of c, and the wave's part in it. */
typedef struct gemv_share {
    uint32_t m, n;
    uint32_t wave_n; /* its first row of weights */
    uint32_t first_group, step;
} gemv_share;

KD_INLINE uint32_t wave_rows(gemv_variant v) {
    return KD_WAVE / v.lanes * v.rows;
}

KD_INLINE uint32_t workgroup_rows(gemv_variant v, const kd_gemm_grid_args *args) {
    return wave_rows(v) * GEMV_WAVES >> args->k_waves_log2;
}

/* Neighbouring workgroups take the same weights, if there are several rows of tiles. */
KD_INLINE gemv_share share_of(gemv_variant v, const kd_gemm_grid_args *args) {
    const uint32_t wave = kd_readfirstlane(kd_wave()), k_waves = 1 << args->k_waves_log2;
    const uint32_t across = args->tiles_m == 1 ? kd_group_x() : kd_group_x() / args->tiles_m;
    const uint32_t n = across * workgroup_rows(v, args);
    return (gemv_share){(kd_group_x() - across * args->tiles_m) * v.m, n,
                        n + (wave >> args->k_waves_log2) * wave_rows(v), (wave & (k_waves - 1)) * v.lanes,
                        k_waves * v.lanes};
}

/* The lane's row `i` among those of its wave. */
KD_INLINE uint32_t row_in_wave(gemv_variant v, int i) {
    return kd_lane() / v.lanes + i * (KD_WAVE / v.lanes);
}

/* Asks the L2 for the whole chunks among these bytes. */
KD_INLINE void prefetch_row(KD_GLOBAL const char *from, uint32_t bytes) {
    const uint32_t skipped = -(uintptr_t)from % KD_CHUNK_BYTES;
    if (bytes >= skipped + KD_CHUNK_BYTES)
        kd_prefetch(from + skipped, (bytes - skipped) / KD_CHUNK_BYTES * KD_CHUNK_BYTES);
}

/* While the previous kernel ends, the workgroup's weights can already travel to the L2. A thread asks for one
 * row of one plane, among PREFETCH_ROWS from `first` on. */
KD_INLINE void prefetch_weights(gemv_variant v, const kd_gemm_grid_args *args, gemv_share share,
                                uint32_t first) {
    const kd_gemm_work *work = &args->work;
    const uint32_t row = first + kd_thread() / 4, which = kd_thread() % 4;
    if (row >= workgroup_rows(v, args) || share.n + row >= work->n || which >= KD_PLANES || !KD_HAS_PDL)
        return;
    const kd_matrix plane = which == KD_PLANE_CODES   ? kd_batch_matrix(work, KD_GEMM_B)
                            : which == KD_PLANE_EXTRA ? kd_batch_matrix(work, KD_GEMM_B_EXTRA)
                                                      : kd_batch_matrix(work, KD_GEMM_B_SCALE);
    const uint32_t bytes = which == KD_PLANE_CODES   ? work->prefetch_bytes[0]
                           : which == KD_PLANE_EXTRA ? work->prefetch_bytes[1]
                                                     : work->prefetch_bytes[2];
    prefetch_row(plane.view.data + (share.n + row) * plane.row, bytes);
}

/* A group's codes, into zeros, and its scale. Rows of a past the end repeat the last. */
KD_INLINE void load_codes(const kd_quant_inputs *in, bool strided, uint32_t m, uint32_t group,
                          uint32_t *codes) {
    KD_GLOBAL const char *row = in->a.view.data + kd_min_u32(m, in->last_m) * in->a.row;
    if (strided) {
        KD_EACH (i, KD_GROUP_WEIGHTS)
            codes[i / 4] |= (uint32_t)(uint8_t)row[(group * KD_GROUP_WEIGHTS + i) * in->a.col] << i % 4 * 8;
    } else {
        kd_read_bytes(row + group * (uint32_t)KD_GROUP_WEIGHTS, KD_GROUP_WEIGHTS, codes);
    }
}

KD_INLINE float load_scale(const kd_quant_inputs *in, bool strided, uint32_t m, uint32_t group) {
    KD_GLOBAL const char *row = in->a_scales.view.data + kd_min_u32(m, in->last_m) * in->a_scales.row * 4;
    return *(KD_GLOBAL const float *)(strided ? row + group * in->a_scales.col * 4 : row + group * 4U);
}

KD_INLINE int sums_of(int traits) {
    return traits & KD_MINIMUM ? KD_QUANT_PARTS(traits) : 0;
}

/* Of the lanes that share a row of weights. */
KD_INLINE float sum_over_lanes(gemv_variant v, float value) {
    KD_EACH (bit, __builtin_ctz(v.lanes))
        value += kd_float_of(kd_lane_xor(kd_bits_of(value), 1 << bit));
    return value;
}

#endif
