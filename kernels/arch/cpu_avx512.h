/* The vector layer on AVX-512, with or without VNNI. cpu_generic.h says what each function means. */
#ifndef KD_ARCH_CPU_AVX512_H
#define KD_ARCH_CPU_AVX512_H

#ifdef KD_CPU_EMULATION /* the tests supply an emulation, to run this code on any processor */
#include KD_CPU_EMULATION
#else
#include <immintrin.h>
#endif

KD_INLINE kd_floats kd_fused(kd_floats a, kd_floats b, kd_floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

KD_INLINE kd_floats kd_lesser(kd_floats a, kd_floats b) {
    return _mm512_min_ps(a, b);
}

KD_INLINE kd_floats kd_greater(kd_floats a, kd_floats b) {
    return _mm512_max_ps(a, b);
}

KD_INLINE kd_floats kd_rint(kd_floats x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

KD_INLINE kd_floats kd_exchange(kd_floats x, int distance) {
    switch (distance) {
    case 1: return _mm512_shuffle_ps(x, x, _MM_SHUFFLE(2, 3, 0, 1));
    case 2: return _mm512_shuffle_ps(x, x, _MM_SHUFFLE(1, 0, 3, 2));
    case 4: return _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(2, 3, 0, 1));
    default: return _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(1, 0, 3, 2));
    }
}

KD_INLINE kd_doubles kd_half_as_doubles(kd_floats x, int half) {
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(x, 1) : _mm512_castps512_ps256(x));
}

KD_INLINE kd_floats kd_floats_from_f16(kd_halves x) {
    return _mm512_cvtph_ps((__m256i)x);
}

KD_INLINE kd_halves kd_floats_to_f16(kd_floats x) {
    return (kd_halves)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}

KD_INLINE kd_words kd_widen(kd_halves x) {
    return (kd_words)_mm512_cvtepu16_epi32((__m256i)x);
}

KD_INLINE kd_words kd_widen_bytes(const char *from) {
    return (kd_words)_mm512_cvtepi8_epi16((__m256i)kd_load_halves(from));
}

KD_INLINE kd_halves kd_narrow(kd_words x) {
    return (kd_halves)_mm512_cvtepi32_epi16((__m512i)x);
}

KD_INLINE void kd_store_codes(int8_t *to, kd_ints x) {
    _mm_storeu_si128((void *)to, _mm512_cvtsepi32_epi8((__m512i)x));
}

KD_INLINE void kd_stream_floats(void *to, kd_floats x) {
    _mm512_stream_ps(to, x);
}

KD_INLINE void kd_stream_halves(void *to, kd_halves x) {
    _mm256_stream_si256(to, (__m256i)x);
}

KD_INLINE void kd_stream_fence(void) {
    _mm_sfence();
}

KD_INLINE kd_words kd_multiply_bytes(kd_words unsigned_bytes, kd_words signed_bytes) {
    return (kd_words)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

#define KD_FAST_NIBBLES 1

#ifdef KD_CPU_AVX512_VNNI

#define KD_FAST_BYTES 1

KD_INLINE kd_words kd_dot_pairs(kd_words sum, kd_words a, kd_words b) {
    return (kd_words)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

KD_INLINE kd_words kd_dot_bytes(kd_words partial, kd_words unsigned_bytes, kd_words signed_bytes) {
    return (kd_words)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

KD_INLINE kd_words kd_partial_total(kd_words partial) {
    return partial;
}

#else /* the steps of cpu_avx2.h, which gives their reasons */

#define KD_FAST_BYTES 0

KD_INLINE kd_words kd_in_order(kd_words sum) {
#ifndef KD_CPU_EMULATION
    __asm__("" : "+v"(sum));
#endif
    return sum;
}

KD_INLINE kd_words kd_dot_pairs(kd_words sum, kd_words a, kd_words b) {
    return kd_in_order(sum + (kd_words)_mm512_madd_epi16((__m512i)a, (__m512i)b));
}

KD_INLINE kd_words kd_dot_bytes(kd_words partial, kd_words unsigned_bytes, kd_words signed_bytes) {
    const kd_ushorts pairs = (kd_ushorts)kd_multiply_bytes(unsigned_bytes, signed_bytes);
    return kd_in_order((kd_words)((kd_ushorts)partial + pairs));
}

KD_INLINE kd_words kd_partial_total(kd_words partial) {
    return (kd_words)_mm512_madd_epi16((__m512i)partial, _mm512_set1_epi16(1));
}

#endif

KD_INLINE kd_words kd_run_totals(kd_words *vectors, int count) {
    const kd_words even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    KD_UNROLLED_FOR (pair, count - 1) { /* each sum joins the end of a circular queue */
        const __m512i a = (__m512i)vectors[2 * pair % count], b = (__m512i)vectors[(2 * pair + 1) % count];
        vectors[pair] = (kd_words)_mm512_permutex2var_epi32(a, (__m512i)even, b) +
                        (kd_words)_mm512_permutex2var_epi32(a, (__m512i)(even + 1), b);
    }
    return vectors[count - 2];
}

/* Transposes 4 x 4 words within each 128 bits, and then 4 x 4 of those quarters. */
KD_INLINE void kd_load_columns(const char *rows, int64_t pitch, kd_words columns[KD_LANES]) {
    __m512i part[4][4];
    KD_UNROLL
    for (int i = 0; i < 4; i++, rows += 4 * pitch) {
        __m512i row0 = _mm512_loadu_si512(rows), row1 = _mm512_loadu_si512(rows + pitch);
        __m512i row2 = _mm512_loadu_si512(rows + 2 * pitch), row3 = _mm512_loadu_si512(rows + 3 * pitch);
        __m512i low01 = _mm512_unpacklo_epi32(row0, row1), high01 = _mm512_unpackhi_epi32(row0, row1);
        __m512i low23 = _mm512_unpacklo_epi32(row2, row3), high23 = _mm512_unpackhi_epi32(row2, row3);
        part[0][i] = _mm512_unpacklo_epi64(low01, low23);
        part[1][i] = _mm512_unpackhi_epi64(low01, low23);
        part[2][i] = _mm512_unpacklo_epi64(high01, high23);
        part[3][i] = _mm512_unpackhi_epi64(high01, high23);
    }
    enum { EVEN = _MM_SHUFFLE(2, 0, 2, 0), ODD = _MM_SHUFFLE(3, 1, 3, 1) };
    KD_UNROLL
    for (int j = 0; j < 4; j++) {
        __m512i even01 = _mm512_shuffle_i32x4(part[j][0], part[j][1], EVEN);
        __m512i odd01 = _mm512_shuffle_i32x4(part[j][0], part[j][1], ODD);
        __m512i even23 = _mm512_shuffle_i32x4(part[j][2], part[j][3], EVEN);
        __m512i odd23 = _mm512_shuffle_i32x4(part[j][2], part[j][3], ODD);
        columns[j] = (kd_words)_mm512_shuffle_i32x4(even01, even23, EVEN);
        columns[j + 4] = (kd_words)_mm512_shuffle_i32x4(odd01, odd23, EVEN);
        columns[j + 8] = (kd_words)_mm512_shuffle_i32x4(even01, even23, ODD);
        columns[j + 12] = (kd_words)_mm512_shuffle_i32x4(odd01, odd23, ODD);
    }
}

/* Each round parts the even words from the odd ones. */
KD_INLINE void kd_deinterleave(const char *from, int count, kd_words *to) {
    const kd_words even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    KD_UNROLLED_FOR (i, count)
        to[i] = kd_load_words(from + i * KD_VECTOR_BYTES);
    KD_UNROLLED_FOR (round, __builtin_ctz(count)) {
        kd_words parted[8];
        KD_UNROLLED_FOR (i, count)
            parted[i] = (kd_words)_mm512_permutex2var_epi32((__m512i)to[2 * i % count],
                                                            (__m512i)(even + 2 * i / count),
                                                            (__m512i)to[(2 * i + 1) % count]);
        KD_UNROLLED_FOR (i, count)
            to[i] = parted[i];
    }
}

KD_INLINE kd_words kd_gather_words(const char *base, kd_words offsets) {
    return (kd_words)_mm512_i32gather_epi32((__m512i)offsets, base, 1);
}

KD_INLINE kd_words kd_load_lane_bytes(const char *from) {
    return (kd_words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

KD_INLINE kd_halves kd_load_runs_of_halves(const char *from, int pitch) {
    return (kd_halves)_mm256_loadu2_m128i((const void *)(from + pitch), (const void *)from);
}

KD_INLINE kd_words kd_lookup_bytes(const uint32_t table[4], kd_words indices) {
    const __m512i tables = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (kd_words)_mm512_shuffle_epi8(tables, (__m512i)indices);
}

#endif
