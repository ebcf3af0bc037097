/* Finds this workgroup's batch in kd_partials. The workspace is small enough for 32 bits. */
#ifndef KD_GEMM_GPU_TILED_SPLIT_K_H
#define KD_GEMM_GPU_TILED_SPLIT_K_H

#include "gemm/gpu/operands.h"

KD_INLINE uint32_t kd_split_index(const kd_gemm_grid_args *args, uint32_t split) {
    uint32_t batch = kd_group_z() * (uint32_t)args->work.batch_dim[0].size + kd_group_y();
    return batch * args->partials.splits + split;
}

KD_INLINE KD_GLOBAL int32_t *kd_partial_acc(const kd_gemm_grid_args *args, uint32_t split) {
    return args->partials.data + kd_split_index(args, split) * (uint32_t)args->work.m * args->partials.pitch;
}

KD_INLINE KD_GLOBAL int32_t *kd_partial_b_sums(const kd_gemm_grid_args *args, uint32_t split) {
    const kd_gemm_work *work = &args->work;
    uint32_t rows = work->batch_dim[0].size * work->batch_dim[1].size * args->partials.splits * work->m;
    return args->partials.data + (rows + kd_split_index(args, split)) * args->partials.pitch;
}

#endif
