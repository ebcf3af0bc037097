/* The fp32 epilogue of every gemm_i8 kernel on a GPU, for one element and for a vec4: four neighbours in a
 * row of c, of which the first lies inside c. Each step is spelt out, so that all kernels give the same bits.
 */
#ifndef KD_GEMM_GPU_EPILOGUE_H
#define KD_GEMM_GPU_EPILOGUE_H

#include "gemm/activation.h"
#include "gemm/gpu/operands.h"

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

/* Takes a scaled sum that has its bias into c. */
KD_INLINE void kd_epilogue_element(const kd_gemm_work *work, uint32_t m, uint32_t n, float value) {
    kd_matrix c = kd_batch_matrix(work, KD_GEMM_C);
    int64_t at = m * c.row + n * c.col;
    if (work->act != KD_ACT_NONE) {
        value = kd_gemm_activate(work->act, value);
        if (kd_act_has_factor(work->act))
            value = kd_gemm_activate_times(work->act, value, work->act_factor);
    }
    kd_matrix residual = kd_batch_matrix(work, KD_GEMM_RESIDUAL);
    kd_gemm_blend(work->blend, c.view, at, residual.view, m * residual.row + n * residual.col, value);
}

/* What all vec4 share. It is gathered once, or each turn of a rolled loop would wait for the arguments. */
typedef struct kd_epilogue {
    kd_matrix c, residual;
    kd_blend blend;
    uint32_t m, n;
    int32_t act;
    float act_factor;
    bool blocked, stores_vec4;
} kd_epilogue;

/* The epilogue operands of four neighbouring columns. */
typedef struct kd_columns {
    uint32_t n;
    kd_f32x4 b_scale, bias;
} kd_columns;

KD_INLINE kd_epilogue kd_epilogue_of(const kd_gemm_grid_args *args, bool blocked) {
    const kd_gemm_work *work = &args->work;
    return (kd_epilogue){.c = kd_batch_matrix(work, KD_GEMM_C),
                         .residual = kd_batch_matrix(work, KD_GEMM_RESIDUAL),
                         .blend = work->blend,
                         .m = work->m,
                         .n = work->n,
                         .act = work->act,
                         .act_factor = work->act_factor,
                         .blocked = blocked,
                         .stores_vec4 = args->stores_vec4};
}

/* An i32 c takes the raw accumulators. */
KD_INLINE bool kd_is_raw(kd_epilogue out) {
    return !out.blocked && out.c.view.dtype == KD_I32;
}

KD_INLINE void kd_load_column_scalars(kd_scalars scalars, uint32_t n, uint32_t last, kd_scalar_bits bits[4]) {
    KD_GLOBAL const char *at[4];
    KD_EACH (i, 4)
        at[i] = scalars.data + kd_min_u32(n + i, last) * scalars.row_bytes;
    kd_load_scalars(scalars, at, 4, bits);
}

KD_INLINE kd_columns kd_columns_at(const kd_gemm_work *work, bool blocked, uint32_t n) {
    kd_scalars scales = kd_scalars_of(work, KD_GEMM_B_SCALE), biases = kd_scalars_of(work, KD_GEMM_BIAS);
    kd_scalar_bits scale_bits[4] = {0}, bias_bits[4];
    if (!blocked)
        kd_load_column_scalars(scales, n, work->n - 1, scale_bits);
    kd_load_column_scalars(biases, n, work->n - 1, bias_bits);
    kd_columns columns = {.n = n};
    KD_EACH (i, 4) {
        columns.b_scale[i] = kd_scalar_float(scales, &scale_bits[i]);
        columns.bias[i] = kd_scalar_float(biases, &bias_bits[i]);
    }
    return columns;
}

/* A rolled loop cannot index registers, so here and below it takes the first element and rotates the vector.
 */
KD_INLINE kd_i32x4 kd_correct_vec4_in_64_bits(kd_i32x4 acc, int64_t zero, kd_i32x4 b_sums, bool raw) {
    KD_ROLLED
    for (int i = 0; i < 4; i++, b_sums = b_sums.yzwx)
        acc = (kd_i32x4){acc.y, acc.z, acc.w, (int32_t)kd_correct_in_64_bits(acc.x, zero, b_sums.x, raw)};
    return acc;
}

/* Corrects accumulators for a zero point. Returns floats or, if `raw`, the bits of integers. */
KD_INLINE kd_f32x4 kd_correct_vec4(kd_i32x4 acc, int64_t zero, kd_i32x4 b_sums, bool raw) {
    if (__builtin_expect(kd_fits_i8(zero), 1)) {
        acc -= (int32_t)zero * b_sums;
        return raw ? (kd_f32x4)acc : kd_to_floats(acc);
    }
    return (kd_f32x4)kd_correct_vec4_in_64_bits(acc, zero, b_sums, raw);
}

KD_INLINE kd_f32x4 kd_activate_vec4(kd_epilogue out, kd_f32x4 values) {
    KD_ROLLED
    for (int i = 0; i < 4; i++)
        values = (kd_f32x4){values.y, values.z, values.w, kd_gemm_activate(out.act, values.x)};
    if (kd_act_has_factor(out.act)) {
        KD_ROLLED
        for (int i = 0; i < 4; i++)
            values = (kd_f32x4){values.y, values.z, values.w,
                                kd_gemm_activate_times(out.act, values.x, out.act_factor)};
    }
    return values;
}

/* Takes accumulators into c. They are floats by now, unless kd_is_raw. With block scales they are scaled
 * already. */
KD_INLINE void kd_epilogue_vec4(kd_epilogue out, uint32_t m, kd_columns columns, kd_f32x4 values,
                                float a_scale) {
    bool raw = kd_is_raw(out);
    if (!raw)
        values = out.blocked ? values + columns.bias
                             : kd_dequantize_vec4(values, a_scale, columns.b_scale, columns.bias);
    if (out.act != KD_ACT_NONE)
        values = kd_activate_vec4(out, values);

    uint32_t n = columns.n;
    int64_t c_at = m * out.c.row, residual_at = m * out.residual.row;
    if (out.stores_vec4 && n + 4 <= out.n) {
        if (!raw)
            values *= out.blend.alpha;
        if (out.residual.view.data)
            values += kd_load_vec4(out.residual.view, residual_at + n);
        kd_store_vec4(out.c.view, c_at + n, values);
        return;
    }
    KD_ROLLED
    for (uint32_t end = kd_min_u32(n + 4, out.n); n < end; n++, values = values.yzwx) {
        if (raw)
            ((KD_GLOBAL float *)out.c.view.data)[c_at + n * out.c.col] = values.x;
        else
            kd_gemm_blend(out.blend, out.c.view, c_at + n * out.c.col, out.residual.view,
                          residual_at + n * out.residual.col, values.x);
    }
}

#endif
