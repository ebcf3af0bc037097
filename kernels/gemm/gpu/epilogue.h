/* The end of a tiled GEMM, by quads: four neighbours in a row of c, of which the first lies inside c. */
#ifndef KD_GEMM_GPU_EPILOGUE_H
#define KD_GEMM_GPU_EPILOGUE_H

#include "gemm/gpu/operands.h"

typedef uint16_t kd_halves __attribute__((ext_vector_type(4)));

/* What all quads share. It is gathered once, or each turn of a rolled loop would wait for the arguments. */
typedef struct kd_output {
    kd_matrix c, residual;
    kd_blend blend;
    uint32_t m, n;
    int32_t act;
    bool blocked, stores_quads;
} kd_output;

/* What the quads of one column share. */
typedef struct kd_column {
    uint32_t n;
    kd_f32x4 b_scale, bias;
} kd_column;

KD_INLINE kd_output kd_output_of(const kd_gemm_grid_args *args, bool blocked) {
    const kd_gemm_work *work = &args->work;
    return (kd_output){.c = kd_operand(work, KD_GEMM_C),
                       .residual = kd_operand(work, KD_GEMM_RESIDUAL),
                       .blend = work->blend,
                       .m = work->m,
                       .n = work->n,
                       .act = work->act,
                       .blocked = blocked,
                       .stores_quads = args->stores_quads};
}

KD_INLINE kd_f32x4 kd_widen_halves(int32_t dtype, kd_halves halves) {
    kd_f32x4 values;
    KD_EACH (i, 4)
        values[i] = dtype == KD_F16 ? kd_from_f16(halves[i]) : kd_from_bf16(halves[i]);
    return values;
}

KD_INLINE void kd_load_column_terms(kd_terms terms, uint32_t n, uint32_t last, kd_term_bits bits[4]) {
    KD_GLOBAL const char *at[4];
    KD_EACH (i, 4)
        at[i] = terms.data + kd_min_u32(n + i, last) * terms.row_bytes;
    kd_load_terms(terms, at, 4, bits);
}

KD_INLINE kd_column kd_column_at(const kd_gemm_work *work, bool blocked, uint32_t n) {
    kd_terms scales = kd_terms_of(work, KD_GEMM_B_SCALE), biases = kd_terms_of(work, KD_GEMM_BIAS);
    kd_term_bits scale_bits[4] = {0}, bias_bits[4];
    if (!blocked)
        kd_load_column_terms(scales, n, work->n - 1, scale_bits);
    kd_load_column_terms(biases, n, work->n - 1, bias_bits);
    kd_column column = {.n = n};
    KD_EACH (i, 4) {
        column.b_scale[i] = kd_float_term(scales, &scale_bits[i]);
        column.bias[i] = kd_float_term(biases, &bias_bits[i]);
    }
    return column;
}

KD_INLINE kd_f32x4 kd_activate_quad(int32_t act, kd_f32x4 values) {
    KD_ROLLED
    for (int i = 0; i < 4; i++)
        values = (kd_f32x4){values.y, values.z, values.w, kd_gemm_activate(act, values.x)};
    return values;
}

KD_INLINE kd_f32x4 kd_load_quad(kd_view view, int64_t at) {
    if (view.dtype == KD_F32)
        return *(KD_GLOBAL const kd_f32x4 *)(view.data + at * 4);
    return kd_widen_halves(view.dtype, *(KD_GLOBAL const kd_halves *)(view.data + at * 2));
}

KD_INLINE kd_halves kd_narrow_quad(int32_t dtype, kd_f32x4 values) {
    if (dtype == KD_F16)
        return (kd_halves){kd_to_f16(values.x), kd_to_f16(values.y), kd_to_f16(values.z),
                           kd_to_f16(values.w)};
    return (kd_halves){kd_to_bf16(values.x), kd_to_bf16(values.y), kd_to_bf16(values.z),
                       kd_to_bf16(values.w)};
}

/* An i32 view takes the bits of `values`. */
KD_INLINE void kd_store_quad(kd_view view, int64_t at, kd_f32x4 values) {
    if (view.element_bytes == 4)
        *(KD_GLOBAL kd_f32x4 *)(view.data + at * 4) = values;
    else
        *(KD_GLOBAL kd_halves *)(view.data + at * 2) = kd_narrow_quad(view.dtype, values);
}

KD_INLINE kd_f32x4 kd_to_floats(kd_i32x4 sums) {
    return __builtin_convertvector(sums, kd_f32x4);
}

KD_INLINE kd_f32x4 kd_scale_quad(kd_f32x4 sums, float a_scale, kd_f32x4 b_scale, kd_f32x4 addend) {
    kd_f32x4 values;
    KD_EACH (i, 4)
        values[i] = kd_gemm_scaled(sums[i], a_scale, b_scale[i], addend[i]);
    return values;
}

/* An i32 c takes the accumulators, with no epilogue. */
KD_INLINE bool kd_is_raw(kd_output out) {
    return !out.blocked && out.c.view.dtype == KD_I32;
}

KD_INLINE kd_i32x4 kd_correct_wide_quad(kd_i32x4 sums, int64_t zero, kd_i32x4 b_sums, bool raw) {
    KD_ROLLED
    for (int i = 0; i < 4; i++, b_sums = b_sums.yzwx)
        sums =
            (kd_i32x4){sums.y, sums.z, sums.w, (int32_t)kd_correct_in_64_bits(sums.x, zero, b_sums.x, raw)};
    return sums;
}

/* Accumulators whose zero point is corrected for: floats or, if `raw`, the bits of integers. */
KD_INLINE kd_f32x4 kd_correct_quad(kd_i32x4 sums, int64_t zero, kd_i32x4 b_sums, bool raw) {
    if (__builtin_expect(kd_fits_i8(zero), 1)) {
        sums -= (int32_t)zero * b_sums;
        return raw ? (kd_f32x4)sums : kd_to_floats(sums);
    }
    return (kd_f32x4)kd_correct_wide_quad(sums, zero, b_sums, raw);
}

/* Takes a quad's accumulators into c. They are floats by now, or for an i32 c the bits of integers. With
 * block scales they are scaled already. */
KD_INLINE void kd_finish_quad(kd_output out, uint32_t m, kd_column column, kd_f32x4 values, float a_scale) {
    bool raw = kd_is_raw(out);
    if (!raw)
        values =
            out.blocked ? values + column.bias : kd_scale_quad(values, a_scale, column.b_scale, column.bias);
    if (out.act != KD_ACT_NONE)
        values = kd_activate_quad(out.act, values);

    uint32_t n = column.n;
    int64_t c_at = m * out.c.row, residual_at = m * out.residual.row;
    if (out.stores_quads && n + 4 <= out.n) {
        if (!raw)
            values *= out.blend.alpha;
        if (out.residual.view.data)
            values += kd_load_quad(out.residual.view, residual_at + n);
        kd_store_quad(out.c.view, c_at + n, values);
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

/* Numbers the splits of all batches. The workspace is small enough for 32 bits. */
KD_INLINE uint32_t kd_split_index(const kd_gemm_grid_args *args, uint32_t split) {
    uint32_t batch = kd_group_z() * (uint32_t)args->work.batch_dim[0].size + kd_group_y();
    return batch * args->partials.splits + split;
}

KD_INLINE KD_GLOBAL int32_t *kd_partial_sums(const kd_gemm_grid_args *args, uint32_t split) {
    return args->partials.sums + kd_split_index(args, split) * (uint32_t)args->work.m * args->partials.pitch;
}

KD_INLINE KD_GLOBAL int32_t *kd_partial_b_sums(const kd_gemm_grid_args *args, uint32_t split) {
    const kd_gemm_work *work = &args->work;
    uint32_t rows = work->batch_dim[0].size * work->batch_dim[1].size * args->partials.splits * work->m;
    return args->partials.sums + (rows + kd_split_index(args, split)) * args->partials.pitch;
}

#endif
