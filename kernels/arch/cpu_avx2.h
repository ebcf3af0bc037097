/* The vector layer on AVX2 with FMA and F16C. cpu_generic.h says what each function means. */
#ifndef KD_ARCH_CPU_AVX2_H
#define KD_ARCH_CPU_AVX2_H

#include <immintrin.h>

KD_INLINE kd_floats kd_fused(kd_floats a, kd_floats b, kd_floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

KD_INLINE kd_floats kd_lesser(kd_floats a, kd_floats b) {
    return _mm256_min_ps(a, b);
}

KD_INLINE kd_floats kd_greater(kd_floats a, kd_floats b) {
    return _mm256_max_ps(a, b);
}

KD_INLINE kd_floats kd_rint(kd_floats x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

KD_INLINE kd_floats kd_exchange(kd_floats x, int distance) {
    switch (distance) {
    case 1: return _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1));
    case 2: return _mm256_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2));
    default: return _mm256_permute2f128_ps(x, x, 1);
    }
}

KD_INLINE kd_doubles kd_half_as_doubles(kd_floats x, int half) {
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
}

KD_INLINE kd_floats kd_floats_from_f16(kd_halves x) {
    return _mm256_cvtph_ps((__m128i)x);
}

KD_INLINE kd_halves kd_floats_to_f16(kd_floats x) {
    return (kd_halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}

KD_INLINE kd_words kd_widen(kd_halves x) {
    return (kd_words)_mm256_cvtepu16_epi32((__m128i)x);
}

KD_INLINE kd_words kd_widen_bytes(const char *from) {
    return (kd_words)_mm256_cvtepi8_epi16((__m128i)kd_load_halves(from));
}

KD_INLINE kd_halves kd_narrow(kd_words x) {
    return (kd_halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                       _mm256_extracti128_si256((__m256i)x, 1));
}

KD_INLINE void kd_store_codes(int8_t *to, kd_ints x) {
    __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
    _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}

KD_INLINE void kd_stream_floats(void *to, kd_floats x) {
    _mm256_stream_ps(to, x);
}

KD_INLINE void kd_stream_halves(void *to, kd_halves x) {
    _mm_stream_si128(to, (__m128i)x);
}

KD_INLINE void kd_stream_fence(void) {
    _mm_sfence();
}

/* The empty assembly keeps gcc from reordering a tile's additions, and spilling what they produce. */
KD_INLINE kd_words kd_dot_pairs(kd_words sum, kd_words a, kd_words b) {
    sum += (kd_words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sum));
    return sum;
}

KD_INLINE kd_words kd_multiply_bytes(kd_words unsigned_bytes, kd_words signed_bytes) {
    return (kd_words)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

/* Partial sums are pairs of int16, which whole bytes would saturate. */
#define KD_FAST_NIBBLES 1
#define KD_FAST_BYTES 0

KD_INLINE kd_words kd_dot_bytes(kd_words partial, kd_words unsigned_bytes, kd_words signed_bytes) {
    partial = (kd_words)((kd_ushorts)partial + (kd_ushorts)kd_multiply_bytes(unsigned_bytes, signed_bytes));
    __asm__("" : "+x"(partial));
    return partial;
}

KD_INLINE kd_words kd_partial_total(kd_words partial) {
    return (kd_words)_mm256_madd_epi16((__m256i)partial, _mm256_set1_epi16(1));
}

/* Word i of each half is the total of that half of vector i. */
KD_INLINE __m256i kd_half_totals(const kd_words vectors[4]) {
    __m256i pairs[2];
    KD_UNROLLED_FOR (i, 2) {
        const __m256i a = (__m256i)vectors[2 * i], b = (__m256i)vectors[2 * i + 1];
        pairs[i] = _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    }
    return _mm256_add_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
                            _mm256_alignr_epi8(pairs[1], pairs[0], 8));
}

KD_INLINE kd_words kd_run_totals(kd_words *vectors, int count) {
    const __m256i first = kd_half_totals(vectors);
    if (count == 4)
        return (kd_words)_mm256_permutevar8x32_epi32(first, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    const __m256i second = kd_half_totals(vectors + 4);
    return (kd_words)_mm256_blend_epi32(first, second, 0xf0) +
           (kd_words)_mm256_permute2x128_si256(first, second, 0x21);
}

/* Four words of each of eight rows. The loads pair row i with row i + 4, which leaves only shuffles within
 * 128 bits. */
KD_INLINE void kd_load_four_columns(const char *rows, int64_t pitch, kd_words columns[4]) {
    __m256i row[4];
    KD_UNROLLED_FOR (i, 4)
        row[i] =
            _mm256_loadu2_m128i((const void *)(rows + (i + 4) * pitch), (const void *)(rows + i * pitch));
    __m256i low01 = _mm256_unpacklo_epi32(row[0], row[1]), high01 = _mm256_unpackhi_epi32(row[0], row[1]);
    __m256i low23 = _mm256_unpacklo_epi32(row[2], row[3]), high23 = _mm256_unpackhi_epi32(row[2], row[3]);
    columns[0] = (kd_words)_mm256_unpacklo_epi64(low01, low23);
    columns[1] = (kd_words)_mm256_unpackhi_epi64(low01, low23);
    columns[2] = (kd_words)_mm256_unpacklo_epi64(high01, high23);
    columns[3] = (kd_words)_mm256_unpackhi_epi64(high01, high23);
}

KD_INLINE void kd_load_columns(const char *rows, int64_t pitch, kd_words columns[KD_LANES]) {
    kd_load_four_columns(rows, pitch, columns);
    kd_load_four_columns(rows + 16, pitch, columns + 4);
}

KD_INLINE void kd_deinterleave(const char *from, int count, kd_words *to) {
    if (count == 1) {
        to[0] = kd_load_words(from);
    } else if (count == 2) {
        const __m256 a = _mm256_loadu2_m128((const void *)(from + 32), (const void *)from);
        const __m256 b = _mm256_loadu2_m128((const void *)(from + 48), (const void *)(from + 16));
        to[0] = (kd_words)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
        to[1] = (kd_words)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
    } else {
        KD_UNROLLED_FOR (i, count / 4)
            kd_load_four_columns(from + 16 * i, 4 * count, to + 4 * i);
    }
}

KD_INLINE kd_words kd_gather_words(const char *base, kd_words offsets) {
    return (kd_words)_mm256_i32gather_epi32((const void *)base, (__m256i)offsets, 1);
}

KD_INLINE kd_words kd_load_lane_bytes(const char *from) {
    return (kd_words)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

KD_INLINE kd_halves kd_load_runs_of_halves(const char *from, int pitch) {
    (void)pitch;
    return kd_load_halves(from);
}

KD_INLINE kd_words kd_lookup_bytes(const uint32_t table[4], kd_words indices) {
    const kd_words tables = {table[0], table[1], table[2], table[3], table[0], table[1], table[2], table[3]};
    return (kd_words)_mm256_shuffle_epi8((__m256i)tables, (__m256i)indices);
}

#endif
