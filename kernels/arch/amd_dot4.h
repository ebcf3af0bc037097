/* Exact substitutes for dot4 on gfx900 and gfx1010, which lack the instruction. */
#ifndef KD_ARCH_AMD_DOT4_H
#define KD_ARCH_AMD_DOT4_H

#define KD_EMULATES_DOT4

#define KD_BYTE_PRODUCT(to, byte) \
    "v_mul_i32_i24_sdwa " to ", sext(%3), sext(%4) src0_sel:BYTE_" #byte " src1_sel:BYTE_" #byte "\n\t"

/* Six instructions, as SDWA picks the bytes for free. Given C, clang unpacks them into registers instead. */
KD_INLINE int32_t kd_dot4(int32_t a, int32_t b, int32_t sum) {
    if (__builtin_constant_p(b) && b == 0x01010101) /* a plain sum, of the bytes made unsigned */
        return (int32_t)__builtin_amdgcn_sad_u8((uint32_t)a ^ 0x80808080, 0, (uint32_t)sum - 4 * 128);
    int32_t even, odd;
    /* clang-format off */
    __asm__(KD_BYTE_PRODUCT("%1", 0) KD_BYTE_PRODUCT("%2", 1) "v_add3_u32 %0, %1, %2, %0\n\t"
            KD_BYTE_PRODUCT("%1", 2) KD_BYTE_PRODUCT("%2", 3) "v_add3_u32 %0, %1, %2, %0"
            : "+&v"(sum), "=&v"(even), "=&v"(odd)
            : "v"(a), "v"(b));
    /* clang-format on */
    return sum;
}

typedef int16_t kd_i16x2 __attribute__((ext_vector_type(2)));
typedef uint16_t kd_u16x2 __attribute__((ext_vector_type(2)));

KD_INLINE kd_u16x2 kd_odd_bytes(kd_u16x2 word) {
    return (kd_u16x2)((kd_i16x2)word >> 8);
}

KD_INLINE kd_u16x2 kd_even_bytes(kd_u16x2 word) {
    return kd_odd_bytes(word << 8);
}

/* Two products of bytes add up to between -32512 and 32768, so with this bias they fit a u16. */
enum { KD_PAIR_BIAS = 2 * 127 * 128, KD_DOT4_BIAS = 2 * KD_PAIR_BIAS };

/* sum + a . b + KD_DOT4_BIAS, modulo 2^32. It takes two packed multiply-adds and a sum of absolute
 * differences, once each operand is widened by three more instructions. So it pays where a tile reuses both.
 */
KD_INLINE int32_t kd_dot4_biased(int32_t a, int32_t b, int32_t sum) {
    kd_u16x2 x = __builtin_bit_cast(kd_u16x2, a), y = __builtin_bit_cast(kd_u16x2, b), pairs;
    __asm__ volatile("v_pk_mad_u16 %1, %2, %3, %6\n\t"
                     "v_pk_mad_u16 %1, %4, %5, %1\n\t"
                     "v_sad_u16 %0, %1, 0, %0"
                     : "+v"(sum), "=&v"(pairs)
                     : "v"(kd_even_bytes(x)), "v"(kd_even_bytes(y)), "v"(kd_odd_bytes(x)),
                       "v"(kd_odd_bytes(y)), "s"(KD_PAIR_BIAS * 0x10001));
    return sum;
}

#endif
