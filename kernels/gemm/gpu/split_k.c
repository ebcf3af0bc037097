/* Joins the partial sums of a split K, a quad to a thread. The order is fixed, so the bits are too. */
#include "gemm/gpu/epilogue.h"

KD_KERNEL(gemm_i8_join, KD_JOIN_THREADS, 1, kd_gemm_grid_args) {
    const kd_gemm_work *work = &args->work;
    uint32_t at = 4 * (kd_group_x() * KD_JOIN_THREADS + kd_thread());
    uint32_t m = at / args->partials.pitch, n = at % args->partials.pitch;
    kd_pdl_sync();
    if (m >= work->m)
        return;

    kd_column column = kd_column_at(work, work->blocked, n);
    float a_scale = work->blocked ? 1 : kd_term(work, KD_GEMM_A_SCALE, m, 0, 1);
    kd_i32x4 sums = 0;
    kd_f32x4 scaled = 0;
    _Pragma("unroll 4") for (uint32_t split = 0; split < args->partials.splits; split++) {
        kd_i32x4 part = *(KD_GLOBAL const kd_i32x4 *)(kd_partial_sums(args, split) + at);
        sums += part;
        scaled += (kd_f32x4)part;
    }
    kd_output out = kd_output_of(args, work->blocked);
    kd_f32x4 values = work->blocked ? scaled : kd_is_raw(out) ? (kd_f32x4)sums : kd_to_floats(sums);
    if (__builtin_expect(kd_has_zero_point(work), 0)) {
        int64_t zero = kd_i8_zero_point(work, kd_given_zero_point(work, m, 0));
        kd_i32x4 b_sums = 0;
        _Pragma("unroll 4") for (uint32_t split = 0; split < args->partials.splits; split++) b_sums +=
            *(KD_GLOBAL const kd_i32x4 *)(kd_partial_b_sums(args, split) + n);
        values = kd_correct_quad(sums, zero, b_sums, kd_is_raw(out));
    }
    kd_finish_quad(out, m, column, values, a_scale);
}
