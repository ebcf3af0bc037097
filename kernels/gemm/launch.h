/* What the GEMMs' launchers for all devices share. */
#ifndef KD_GEMM_LAUNCH_H
#define KD_GEMM_LAUNCH_H

#include "gemm/args.h"

#include <stdbool.h>

/* An alpha above 1 could bring back a tail that the activation has flushed to 0, so that applies it itself.
 */
static inline void kd_fold_alpha_into_act(kd_gemm_work *work) {
    if (work->act == KD_ACT_NONE || work->act == KD_ACT_RELU || !(__builtin_fabsf(work->blend.alpha) > 1))
        return;
    work->act |= KD_ACT_TIMES_FACTOR;
    work->act_factor = work->blend.alpha;
    work->blend.alpha = 1;
}

/* Q8_0's planes are gemm_i8's i8 weights and f16 block scales, so its kernels can take them. */
static inline void kd_view_q8_0_as_i8(kd_gemm_work *work) {
    kd_matrix *scales = &work->operand[KD_GEMM_B_SCALE];
    work->operand[KD_GEMM_B].view.dtype = KD_I8;
    *scales = (kd_matrix){{scales->view.data, KD_F16, sizeof(uint16_t)}, scales->row / 2, 1};
    for (int d = 0; d < work->batch_rank; d++)
        work->batch_dim[d].stride[KD_GEMM_B_SCALE] /= 2;
}

/* An axis is one of these, or the number of a batch dimension. */
enum { KD_AXIS_M = -2, KD_AXIS_N = -1 };

static inline int64_t kd_stride_along(const kd_gemm_work *work, int axis, enum kd_gemm_operand which) {
    const kd_matrix *matrix = &work->operand[which];
    if (axis >= 0)
        return work->batch_dim[axis].stride[which];
    if (which == KD_GEMM_C || which == KD_GEMM_RESIDUAL)
        return axis == KD_AXIS_M ? matrix->row : matrix->col;
    bool goes_with_m = which == KD_GEMM_A || which == KD_GEMM_A_SCALE || which == KD_GEMM_A_ZERO;
    return goes_with_m == (axis == KD_AXIS_M) ? matrix->row : 0;
}

/* Moves a copy of the work's operands on by `count` along the axis. */
static inline void kd_skip_along(const kd_gemm_work *work, int axis, int64_t count,
                                 kd_matrix operands[KD_GEMM_OPERANDS]) {
    for (int which = 0; which < KD_GEMM_OPERANDS; which++) {
        kd_view *view = &operands[which].view;
        if (view->data)
            view->data += count * kd_stride_along(work, axis, which) * kd_dtype_bits(view->dtype) / 8;
    }
}

#endif
