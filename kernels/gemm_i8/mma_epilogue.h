/* How the tensor-core kernels write c. Their sums pass through shared memory, after which a thread holds four
 * neighbouring columns, the same for all its rows: stores fill whole lines, and the loop stays rolled. */
#ifndef KD_GEMM_I8_MMA_EPILOGUE_H
#define KD_GEMM_I8_MMA_EPILOGUE_H

#include "gemm_i8/epilogue.h"
#include "target/nvidia_matrix.h"

typedef struct kd_columns {
    int32_t count; /* of the four that exist */
    bool at_once;  /* they need no more than converting, and one store holds them */
    int64_t c_at, residual_at;
    kd_f32x4 scale, bias;
    kd_i32x4 b_sum;
} kd_columns;

typedef struct kd_row_factors {
    float scale;
    int32_t zero;
} kd_row_factors;

KD_INLINE int64_t kd_row_at(const kd_gemm_work *work, enum kd_gemm_operand operand, uint32_t batch,
                            int64_t row) {
    return (batch ? kd_gemm_batch_offset(work, operand, batch) : 0) + row * work->operand[operand].row;
}

KD_INLINE float kd_float_or(const kd_gemm_work *work, enum kd_gemm_operand operand, uint32_t batch,
                            int64_t row, float absent) {
    kd_view view = work->operand[operand].view;
    return view.data ? kd_load(view, kd_row_at(work, operand, batch, row)) : absent;
}

KD_INLINE int32_t kd_integer_or_0(const kd_gemm_work *work, enum kd_gemm_operand operand, uint32_t batch,
                                  int64_t row) {
    KD_GLOBAL const int32_t *data = (KD_GLOBAL const int32_t *)work->operand[operand].view.data;
    return data ? data[kd_row_at(work, operand, batch, row)] : 0;
}

KD_INLINE kd_row_factors kd_row_factors_load(const kd_gemm_work *work, uint32_t batch, int64_t m) {
    m = m < work->m ? m : work->m - 1;
    return (kd_row_factors){kd_float_or(work, KD_GEMM_A_SCALE, batch, m, 1),
                            kd_integer_or_0(work, KD_GEMM_A_ZERO, batch, m)};
}

/* Four rows of a per-row operand. One test of the type serves all, so that their loads overlap. */
KD_INLINE kd_f32x4 kd_floats_or(const kd_gemm_work *work, enum kd_gemm_operand operand, uint32_t batch,
                                const int64_t *rows, float absent) {
    kd_view view = work->operand[operand].view;
    if (!view.data)
        return absent;
    int64_t origin = kd_row_at(work, operand, batch, 0), step = work->operand[operand].row;
    kd_f32x4 values;
    if (view.dtype == KD_F32) {
        KD_UNROLL
        for (int i = 0; i < 4; i++)
            values[i] = ((KD_GLOBAL const float *)view.data)[origin + rows[i] * step];
        return values;
    }
    KD_UNROLL
    for (int i = 0; i < 4; i++)
        values[i] = kd_load(view, origin + rows[i] * step);
    return values;
}

KD_INLINE kd_columns kd_columns_load(const kd_gemm_work *work, uint32_t batch, int64_t n, bool blocked) {
    const kd_matrix *c = &work->operand[KD_GEMM_C];
    kd_columns columns = {.count = work->n - n < 4 ? (int32_t)(work->n - n) : 4};
    columns.c_at = kd_row_at(work, KD_GEMM_C, batch, 0) + n * c->col;
    columns.residual_at =
        kd_row_at(work, KD_GEMM_RESIDUAL, batch, 0) + n * work->operand[KD_GEMM_RESIDUAL].col;
    uint32_t width = c->view.element_bytes;
    uint64_t places = (uintptr_t)(c->view.data + columns.c_at * width) | (uint64_t)c->row * width;
    columns.at_once = columns.count == 4 && c->col == 1 && width > 1 && !(places & (4 * width - 1)) &&
                      kd_gemm_is_plain(work);

    int64_t rows[4];
    KD_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = n + i < work->n ? n + i : work->n - 1;
        columns.b_sum[i] = kd_integer_or_0(work, KD_GEMM_B_SUM, batch, rows[i]);
    }
    columns.scale = blocked ? 1 : kd_floats_or(work, KD_GEMM_B_SCALE, batch, rows, 1);
    columns.bias = kd_floats_or(work, KD_GEMM_BIAS, batch, rows, KD_GEMM_NO_BIAS);
    return columns;
}

KD_INLINE int32_t kd_pack_halves(int32_t dtype, float low, float high) {
    return dtype == KD_F16 ? kd_to_f16(low) | (uint32_t)kd_to_f16(high) << 16
                           : kd_to_bf16(low) | (uint32_t)kd_to_bf16(high) << 16;
}

/* `bits` are scaled values, or for an i32 c the sums. */
KD_INLINE void kd_columns_store(const kd_gemm_work *work, const kd_columns *columns, int64_t m,
                                kd_i32x4 bits) {
    const kd_matrix *c = &work->operand[KD_GEMM_C];
    int64_t at = columns->c_at + m * c->row;
    if (columns->at_once && c->view.element_bytes == 4) {
        kd_stream_16(c->view.data + 4 * at, bits);
    } else if (columns->at_once) {
        kd_f32x4 values = __builtin_bit_cast(kd_f32x4, bits);
        *(KD_GLOBAL kd_i32x2 *)(c->view.data + 2 * at) =
            (kd_i32x2){kd_pack_halves(c->view.dtype, values.x, values.y),
                       kd_pack_halves(c->view.dtype, values.z, values.w)};
    } else {
        const kd_matrix *residual = &work->operand[KD_GEMM_RESIDUAL];
        KD_ROLLED
        for (int i = 0; i < columns->count; i++, bits = bits.yzwx) {
            if (c->view.dtype == KD_I32)
                ((KD_GLOBAL int32_t *)c->view.data)[at + i * c->col] = bits.x;
            else
                kd_gemm_store(work, at + i * c->col,
                              columns->residual_at + m * residual->row + i * residual->col,
                              kd_float_of(bits.x));
        }
    }
}

KD_INLINE kd_i32x4 kd_columns_scale(const kd_gemm_work *work, const kd_columns *columns, kd_row_factors row,
                                    kd_i32x4 sums) {
    KD_UNROLL
    for (int i = 0; i < 4; i++) {
        int32_t sum = (int32_t)((uint32_t)sums[i] - (uint32_t)row.zero * (uint32_t)columns->b_sum[i]);
        float scaled = kd_gemm_scaled(sum, row.scale, columns->scale[i], columns->bias[i]);
        sums[i] = work->operand[KD_GEMM_C].view.dtype == KD_I32 ? sum : (int32_t)kd_bits_of(scaled);
    }
    return sums;
}

#endif
