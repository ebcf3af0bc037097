/* The activations of gemm_i8's epilogue, on every device. */
#ifndef KD_GEMM_ACTIVATION_H
#define KD_GEMM_ACTIVATION_H

#include "arch/activation.h"
#include "gemm/args.h"

/* An `act` with KD_ACT_TIMES_FACTOR passes through this unchanged, and is left to the next function. */
KD_INLINE kd_real kd_gemm_activate(int32_t act, kd_real value) {
    switch (act) {
    case KD_ACT_RELU: return kd_select(value < 0, kd_real_of(0.0f), value); /* keeps a NaN */
    case KD_ACT_SILU: return kd_activate(KD_CURVE_SILU, false, value);
    case KD_ACT_GELU_ERF: return kd_activate(KD_CURVE_ERF, false, value);
    case KD_ACT_GELU_TANH: return kd_activate(KD_CURVE_TANH, false, value);
    default: return value;
    }
}

KD_INLINE bool kd_act_has_factor(int32_t act) {
    return __builtin_expect(act >= KD_ACT_TIMES_FACTOR, 0);
}

KD_INLINE kd_real kd_gemm_activate_times(int32_t act, kd_real value, float factor) {
    act -= KD_ACT_TIMES_FACTOR;
    kd_scaled activated = act == KD_ACT_SILU       ? kd_activate_scaled(KD_CURVE_SILU, false, value)
                          : act == KD_ACT_GELU_ERF ? kd_activate_scaled(KD_CURVE_ERF, false, value)
                                                   : kd_activate_scaled(KD_CURVE_TANH, false, value);
    return kd_product(activated, kd_real_of(factor), 1);
}

#endif
