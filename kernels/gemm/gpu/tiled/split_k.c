/* The split-K reduction and its epilogue, a vec4 to a thread. The order is fixed, so the bits are too. */
#include "gemm/gpu/tiled/split_k.h"

#include "gemm/gpu/epilogue.h"

KD_INLINE void reduce(const kd_gemm_grid_args *args, enum kd_gemm_mode mode) {
    bool blocked = mode == KD_MODE_b32, has_zero_point = mode == KD_MODE_zero;
    const kd_gemm_work *work = &args->work;
    uint32_t at = 4 * (kd_group_x() * KD_REDUCE_THREADS + kd_thread());
    uint32_t m = at / args->partials.pitch, n = at % args->partials.pitch;
    kd_pdl_sync();
    if (m >= work->m)
        return;

    kd_columns columns = kd_columns_at(work, blocked, n);
    float a_scale = blocked ? 1 : kd_scale_at(work, KD_GEMM_A_SCALE, m, 0);
    int64_t zero = has_zero_point ? kd_i8_zero_point(work, kd_given_zero_point(work, m, 0)) : 0;
    kd_i32x4 acc = 0, b_sums = 0;
    kd_f32x4 scaled = 0;
    _Pragma("unroll 4") for (uint32_t split = 0; split < args->partials.splits; split++) {
        kd_i32x4 part = *(KD_GLOBAL const kd_i32x4 *)(kd_partial_acc(args, split) + at);
        acc += part;
        scaled += (kd_f32x4)part;
        if (has_zero_point)
            b_sums += *(KD_GLOBAL const kd_i32x4 *)(kd_partial_b_sums(args, split) + n);
    }
    kd_epilogue out = kd_epilogue_of(args, blocked);
    kd_epilogue_vec4(out, m, columns, blocked ? scaled : kd_correct_vec4(acc, zero, b_sums, kd_is_raw(out)),
                     a_scale);
}

#define REDUCE(mode)                                                            \
    KD_KERNEL(gemm_i8_reduce_##mode, KD_REDUCE_THREADS, 1, kd_gemm_grid_args) { \
        reduce(args, KD_MODE_##mode);                                           \
    }
REDUCE(row)
REDUCE(zero)
REDUCE(b32)
