/* The end of the epilogue for four vec4 of the same columns at once. Three warps write a whole tile, so they
 * cannot afford kd_epilogue_vec4's wait for each row. The bits are the same. */
#ifndef KD_GEMM_GPU_SM90_BATCH_H
#define KD_GEMM_GPU_SM90_BATCH_H

#include "arch/nvidia_matrix.h"
#include "gemm/gpu/epilogue.h"

enum { BATCH = 4 };

/* Walks down a column of vec4 of a floating matrix. */
typedef struct cursor {
    KD_GLOBAL char *at;
    int64_t step;
    int32_t dtype;
} cursor;

KD_INLINE cursor cursor_at(kd_matrix matrix, uint32_t m, uint32_t n, int32_t rows_apart) {
    uint32_t shift = matrix.view.dtype == KD_F32 ? 2 : 1;
    return (cursor){matrix.view.data + ((m * matrix.row + n) << shift), rows_apart * matrix.row << shift,
                    matrix.view.dtype};
}

KD_INLINE KD_GLOBAL char *next_vec4(cursor *walk) {
    KD_GLOBAL char *at = walk->at;
    walk->at += walk->step;
    return at;
}

KD_INLINE kd_f32x4 activate_four(int32_t act, kd_f32x4 values) {
    KD_EACH (i, 4)
        values[i] = kd_gemm_activate(act, values[i]);
    return values;
}

/* The choice comes first, so that the four values' instructions interleave. */
KD_INLINE void activate_batch(kd_epilogue out, kd_f32x4 values[BATCH]) {
    KD_ROLLED
    for (int turn = 0; turn < BATCH; turn++) {
        kd_f32x4 done;
        switch (out.act) {
        case KD_ACT_RELU: done = activate_four(KD_ACT_RELU, values[0]); break;
        case KD_ACT_SILU: done = activate_four(KD_ACT_SILU, values[0]); break;
        case KD_ACT_GELU_ERF: done = activate_four(KD_ACT_GELU_ERF, values[0]); break;
        case KD_ACT_GELU_TANH: done = activate_four(KD_ACT_GELU_TANH, values[0]); break;
        default: done = kd_activate_vec4(out, values[0]);
        }
        KD_EACH (i, BATCH - 1)
            values[i] = values[i + 1];
        values[BATCH - 1] = done;
    }
}

/* With `more`, the matrix has another batch, which is asked of the L2 now. */
KD_INLINE void add_batch(cursor *from, kd_f32x4 values[BATCH], bool more) {
    if (more)
        KD_EACH (i, BATCH)
            kd_prefetch_l2(from->at + (BATCH + i) * from->step);
    if (from->dtype == KD_F32) {
        KD_EACH (i, BATCH)
            values[i] += *(KD_GLOBAL const kd_f32x4 *)next_vec4(from);
    } else {
        KD_EACH (i, BATCH)
            values[i] += kd_widen_vec4(from->dtype, *(KD_GLOBAL const kd_u16x4 *)next_vec4(from));
    }
}

/* Stores the first `count` of a batch of `most`, which is a constant. */
KD_INLINE void store_batch(cursor *to, const kd_f32x4 *values, int most, int32_t count, bool streaming) {
    if (to->dtype == KD_F32) {
        KD_EACH (i, most)
            if (i < count)
                kd_store_16(to->at + i * to->step, (kd_i32x4)values[i], streaming);
    } else if (to->dtype == KD_F16) {
        KD_EACH (i, most)
            if (i < count)
                kd_store_8(to->at + i * to->step, (kd_i32x2)kd_narrow_vec4(KD_F16, values[i]), streaming);
    } else {
        KD_EACH (i, most)
            if (i < count)
                kd_store_8(to->at + i * to->step, (kd_i32x2)kd_narrow_vec4(KD_BF16, values[i]), streaming);
    }
    to->at += most * to->step;
}

#endif
