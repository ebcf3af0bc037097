/* The gated activations of gemm_glu, on every device. */
#ifndef KD_GEMM_GLU_H
#define KD_GEMM_GLU_H

#include "arch/activation.h"
#include "arch/functions.h"

#include <kerndial/expert_ops.h>

KD_INLINE kd_real kd_gated(enum kd_curve curve, kd_real gate, kd_real up) {
    return kd_product(kd_activate_scaled(curve, false, gate), up, 1);
}

KD_INLINE kd_real kd_glu_value(int32_t glu, float limit, kd_real gate, kd_real up) {
    switch (glu) {
    case KD_GLU_SILU: return kd_gated(KD_CURVE_SILU, gate, up);
    case KD_GLU_GELU_TANH: return kd_gated(KD_CURVE_TANH, gate, up);
    case KD_GLU_GELU_ERF: return kd_gated(KD_CURVE_ERF, gate, up);
    default:
        return kd_gated(KD_CURVE_QUICK, kd_between(gate, -KD_INFINITY, limit),
                        kd_between(up, -limit, limit) + 1);
    }
}

#endif
