/* NVIDIA's tensor cores on floats: 16 rows by 8 columns by 32 bytes, laid out as for kd_mma_sync. Products
 * are exact, but each is truncated to the precision of the largest addend, and so is the sum. */
#ifndef KD_ARCH_NVIDIA_FLOAT_MATRIX_H
#define KD_ARCH_NVIDIA_FLOAT_MATRIX_H

#include "arch/nvidia_matrix.h"

#define KD_TF32_MASK 0xffffe000

#define KD_MMA_FLOAT(shape, type)                                                    \
    __asm__ volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 " \
                     "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"         \
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)                            \
                     : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(columns.x), "r"(columns.y))

/* For KD_BF16, or KD_F32, which stands for tf32: the bits of KD_TF32_MASK. */
KD_INLINE kd_f32x4 kd_mma_float(int32_t dtype, kd_i32x4 rows, kd_i32x2 columns, kd_f32x4 acc) {
    float x = acc.x, y = acc.y, z = acc.z, w = acc.w;
    if (dtype == KD_F32) // NOLINT(bugprone-branch-clone): it does not compare the assembly
        KD_MMA_FLOAT("m16n8k8", "tf32");
    else
        KD_MMA_FLOAT("m16n8k16", "bf16");
    return (kd_f32x4){x, y, z, w};
}

/* Two bf16 times a factor that bf16 holds. */
KD_INLINE int32_t kd_scale_bf16x2(int32_t pair, float factor) {
    __asm__("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"((kd_bits_of(factor) >> 16) * 0x10001), "r"(0));
    return pair;
}

#endif
