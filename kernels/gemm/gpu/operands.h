/* Reading a GEMM's operands, in kernels that take kd_gemm_grid_args. */
#ifndef KD_GEMM_GPU_OPERANDS_H
#define KD_GEMM_GPU_OPERANDS_H

#include "arch/pipeline.h"
#include "gemm/gpu/formula.h"
#include "gemm/gpu/grid_args.h"
#include "gemm/zero_point.h"

enum { KD_BYTE_ONES = 0x01010101 };

/* Widened 4-bit weights fill the top of their bytes, which spares extending their signs. */
enum { KD_I4_SHIFT = 4 };

KD_INLINE uint32_t kd_min_u32(uint32_t value, uint32_t limit) {
    return value < limit ? value : limit;
}

/* The operand's matrix in this workgroup's batch. An absent one has no strides, and so stays NULL. */
KD_INLINE kd_matrix kd_operand(const kd_gemm_work *work, enum kd_gemm_operand which) {
    kd_matrix matrix = work->operand[which];
    if (__builtin_expect(!work->batch_rank, 1))
        return matrix;
    int64_t at =
        kd_group_y() * work->batch_dim[0].stride[which] + kd_group_z() * work->batch_dim[1].stride[which];
    bool packed = which == KD_GEMM_B && matrix.view.dtype == KD_I4;
    matrix.view.data += packed ? at >> 1 : at * (uint32_t)matrix.view.element_bytes;
    return matrix;
}

KD_INLINE int32_t kd_sign_flip(const kd_gemm_work *work) {
    return kd_a_is_u8(work) ? (int32_t)0x80808080 : 0;
}

KD_INLINE int32_t kd_given_zero_point(const kd_gemm_work *work, uint32_t m, uint32_t block) {
    kd_matrix zeros = kd_operand(work, KD_GEMM_A_ZERO);
    KD_GLOBAL const int32_t *values = (KD_GLOBAL const int32_t *)zeros.view.data;
    return values ? values[m * zeros.row + block * zeros.col] : 0;
}

/* Rows past the end repeat the last. */
KD_INLINE int32_t kd_given_b_sum(const kd_gemm_work *work, uint32_t n) {
    kd_matrix sums = kd_operand(work, KD_GEMM_B_SUM);
    return ((KD_GLOBAL const int32_t *)sums.view.data)[kd_min_u32(n, work->n - 1) * sums.row];
}

/* An element of an optional floating operand. */
KD_INLINE float kd_term(const kd_gemm_work *work, enum kd_gemm_operand which, uint32_t row, uint32_t col,
                        float absent) {
    kd_matrix matrix = kd_operand(work, which);
    return matrix.view.data ? kd_load(matrix.view, row * matrix.row + col * matrix.col) : absent;
}

/* Scales, zero points or biases, to be loaded as bits and converted later. Converting waits for the load, so
 * this lets several be in flight. */
typedef struct kd_terms {
    KD_GLOBAL const char *data;
    int64_t row_bytes, block_bytes;
    int32_t dtype, bytes;
    uint32_t absent; /* the f32 or i32 that stands in when data is NULL */
} kd_terms;

KD_INLINE kd_terms kd_terms_of(const kd_gemm_work *work, enum kd_gemm_operand which) {
    kd_matrix terms = kd_operand(work, which);
    uint32_t bytes = terms.view.element_bytes;
    float absent = which == KD_GEMM_A_ZERO ? 0 : which == KD_GEMM_BIAS ? KD_GEMM_NO_BIAS : 1;
    _Static_assert(KD_F32 == 0, "the dtype of an absent operand");
    return (kd_terms){terms.view.data, terms.row * bytes, terms.col * bytes, terms.view.dtype,
                      bytes,           kd_bits_of(absent)};
}

/* A term as loaded: one of 32 bits in the first slot, one of 16 in the last. Only one of the two loads ever
 * runs, but the compiler cannot know, and would drain all loads to keep them apart in a shared register. */
enum { KD_NARROW_SLOT = !KD_LOADS_IN_ORDER };
typedef struct kd_term_bits {
    uint32_t slot[KD_NARROW_SLOT + 1];
} kd_term_bits;

/* Loads `count` terms from their places in `at`. */
KD_INLINE void kd_load_terms(kd_terms terms, KD_GLOBAL const char *const at[], int count,
                             kd_term_bits bits[]) {
    KD_EACH (i, count)
        bits[i].slot[0] = bits[i].slot[KD_NARROW_SLOT] = terms.absent;
    if (terms.bytes == 4) {
        KD_EACH (i, count)
            bits[i].slot[0] = *(KD_GLOBAL const uint32_t *)at[i];
    }
    if (terms.dtype == KD_F16 || terms.dtype == KD_BF16) {
        KD_EACH (i, count)
            bits[i].slot[KD_NARROW_SLOT] = *(KD_GLOBAL const uint16_t *)at[i];
    }
}

KD_INLINE float kd_float_term(kd_terms terms, const kd_term_bits *bits) {
    uint32_t narrow = bits->slot[KD_NARROW_SLOT];
    float wide =
        kd_float_of((terms.dtype == KD_BF16 ? narrow : bits->slot[0]) << (terms.dtype == KD_BF16 ? 16 : 0));
    return terms.dtype == KD_F16 ? kd_from_f16(narrow) : wide;
}

KD_INLINE kd_i32x4 kd_load_chunk(KD_GLOBAL const char *at) {
    return *(KD_GLOBAL const kd_chunk_in_memory *)at;
}

KD_INLINE int32_t kd_dot16(kd_i32x4 a, kd_i32x4 b, int32_t sum) {
    return kd_dot4(a.w, b.w, kd_dot4(a.z, b.z, kd_dot4(a.y, b.y, kd_dot4(a.x, b.x, sum))));
}

KD_INLINE kd_i32x4 kd_even_nibbles(kd_i32x4 packed) {
    return (packed & 0x0f0f0f0f) << KD_I4_SHIFT;
}

KD_INLINE kd_i32x4 kd_odd_nibbles(kd_i32x4 packed) {
    return packed & (int32_t)0xf0f0f0f0;
}

#endif
