/* i4: two weights to a byte, in two's complement, the even one in the low nibble. For formats.h. */
#ifndef KD_FORMATS_I4_H
#define KD_FORMATS_I4_H

KD_INLINE int8_t kd_i4_decode(uint8_t byte, uint32_t index) {
    return (int8_t)((int8_t)(byte << (index % 2 ? 0 : 4)) >> 4);
}

#ifdef KD_UNPACK_ON_GPU

/* The even weights, then the odd ones. Each fills the top of its byte, which spares extending its sign. */
KD_INLINE int32_t kd_i4_unpack_word(int32_t word, int part) {
    return (int32_t)((uint32_t)word << (part ? 0 : 4) & 0xf0f0f0f0);
}

KD_INLINE int32_t kd_i4_match_word(const int32_t activations[], int part) {
    return (int32_t)kd_permute_bytes(activations[0], activations[1], part ? 0x7531 : 0x6420);
}

KD_INLINE int32_t kd_i4_unpack_in_order(int32_t word, int part) {
    return (int32_t)kd_permute_bytes(kd_i4_unpack_word(word, 0), kd_i4_unpack_word(word, 1),
                                     part ? 0x7362 : 0x5140);
}

#elif defined(KD_UNPACK_ON_CPU)

KD_INLINE kd_words kd_i4_unpack_vector(const char *from) {
    kd_ushorts pairs = (kd_ushorts)kd_widen_bytes(from);
    return (kd_words)(((kd_bytes)((pairs & 0x000f) | (pairs << 4 & 0x0f00)) ^ 8) - 8);
}

KD_INLINE kd_words kd_i4_unpack_unsigned(kd_words packed, int part) {
    return (packed ^ 0x88888888) >> 4 * part & 0x0f0f0f0f;
}

#endif

#endif
