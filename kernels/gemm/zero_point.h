/* Zero points, on every device: sum((a - zero) * b) = sum(a * b) - zero * sum(b). So mainloops multiply a as
 * it is, and the epilogue corrects the accumulator with the sum of b's row.
 *
 * Here a is i8. u8 becomes that by flipping its top bit, which lowers its zero point by 128. */
#ifndef KD_GEMM_ZERO_POINT_H
#define KD_GEMM_ZERO_POINT_H

#include "arch/convert.h"
#include "gemm/args.h"

#include <stdbool.h>

KD_INLINE bool kd_a_is_u8(const kd_gemm_work *work) {
    return work->operand[KD_GEMM_A].view.dtype == KD_U8;
}

KD_INLINE bool kd_has_zero_point(const kd_gemm_work *work) {
    return kd_a_is_u8(work) || work->operand[KD_GEMM_A_ZERO].view.data;
}

/* Whether the kernel must sum the rows of b itself. */
KD_INLINE bool kd_lacks_b_sums(const kd_gemm_work *work) {
    return kd_has_zero_point(work) && !work->operand[KD_GEMM_B_SUM].view.data;
}

KD_INLINE int64_t kd_i8_zero_point(const kd_gemm_work *work, int32_t given) {
    return (int64_t)given - (kd_a_is_u8(work) ? 128 : 0);
}

/* With such a zero point the op's limit on K keeps the corrected accumulator within 32 bits. */
KD_INLINE bool kd_fits_i8(int64_t zero) {
    return (uint32_t)(zero + 128) < 256;
}

/* The corrected accumulator for any zero point, as the bits of a float or, if `raw`, of a saturated int32. */
KD_INLINE uint32_t kd_correct_in_64_bits(int32_t acc, int64_t zero, int32_t b_sum, bool raw) {
    int64_t exact = acc - zero * b_sum;
    if (!raw)
        return kd_bits_of((float)exact);
    return exact < INT32_MIN ? INT32_MIN : exact > INT32_MAX ? INT32_MAX : (int32_t)exact;
}

#endif
