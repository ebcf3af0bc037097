/* The one fp32 epilogue of every GPU GEMM. Each step is spelt out, so that all kernels give the same bits.
 * An absent scale is 1, and an absent bias is -0, which changes no value. */
#ifndef KD_GEMM_GPU_FORMULA_H
#define KD_GEMM_GPU_FORMULA_H

#include "arch/gpu.h"
#include "gelu/formula.h"
#include "gemm/args.h"

#define KD_GEMM_NO_BIAS (-0.0f)

KD_INLINE float kd_gemm_scaled(float sum, float a_scale, float b_scale, float bias) {
    return __builtin_fmaf(sum * a_scale, b_scale, bias);
}

KD_INLINE float kd_gemm_activate(int32_t act, float value) {
    switch (act) {
    case KD_ACT_RELU: return value < 0 ? 0 : value; /* keeps a NaN */
    case KD_ACT_SILU: return kd_silu(value);
    case KD_ACT_GELU_ERF: return kd_gelu_erf(value);
    case KD_ACT_GELU_TANH: return kd_gelu_tanh(value);
    default: return value;
    }
}

/* Takes an activated value into a floating or i8 c. The offsets are in elements. */
KD_INLINE void kd_gemm_blend(kd_blend blend, kd_view c, int64_t c_at, kd_view residual, int64_t residual_at,
                             float activated) {
    KD_GLOBAL int8_t *codes = (KD_GLOBAL int8_t *)c.data;
    float value = blend.alpha * activated;
    if (residual.data)
        value += kd_load(residual, residual_at);
    if (blend.beta != 0)
        value = __builtin_fmaf(blend.beta, c.dtype == KD_I8 ? codes[c_at] : kd_load(c, c_at), value);
    if (c.dtype == KD_I8)
        codes[c_at] = kd_to_i8(value);
    else
        kd_store(c, c_at, value);
}

#endif
