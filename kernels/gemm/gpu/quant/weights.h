/* How gemm_quant's GPU kernels find their weights. */
#ifndef KD_GEMM_GPU_QUANT_WEIGHTS_H
#define KD_GEMM_GPU_QUANT_WEIGHTS_H

#include "formats/blocks.h"
#include "gemm/gpu/operands.h"
#include "gemm/gpu/quant/variants.h"
#include "tile/vector.h"

/* What a mainloop reads, in this workgroup's batch. */
typedef struct kd_quant_inputs {
    kd_matrix a, a_scales;
    kd_planes planes;
    int32_t format;
    uint32_t last_m, groups; /* the latter of a row */
} kd_quant_inputs;

KD_INLINE kd_quant_inputs kd_quant_inputs_of(const kd_gemm_work *work) {
    return (kd_quant_inputs){
        kd_batch_matrix(work, KD_GEMM_A),
        kd_batch_matrix(work, KD_GEMM_A_SCALE),
        {{kd_batch_matrix(work, KD_GEMM_B).view.data, kd_batch_matrix(work, KD_GEMM_B_EXTRA).view.data,
          kd_batch_matrix(work, KD_GEMM_B_SCALE).view.data},
         work->codebook},
        work->format,
        work->m - 1,
        (uint32_t)work->k / KD_GROUP_WEIGHTS};
}

/* The number of a row's first group. Rows past the end repeat the last. */
KD_INLINE uint32_t kd_first_group(const kd_gemm_work *work, uint32_t row) {
    return kd_min_u32(row, work->n - 1) * work->row_groups;
}

KD_INLINE kd_i32x4 kd_half_of_group(const uint32_t *codes, int half) {
    return (kd_i32x4){codes[4 * half], codes[4 * half + 1], codes[4 * half + 2], codes[4 * half + 3]};
}

KD_INLINE kd_group_index kd_group_in_row(uint32_t first, uint32_t group) {
    return (kd_group_index){first + group, group % 8};
}

KD_INLINE kd_packed_group kd_load_weights(int decoder, const kd_quant_inputs *in, uint32_t first,
                                          uint32_t group) {
    return kd_load_group_of(decoder, in->format, &in->planes, kd_group_in_row(first, group));
}

#endif
