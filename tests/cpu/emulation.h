/* AVX-512 from SIMDe, and from pairs of AVX2 instructions where SIMDe 0.7 has none. */
#ifndef KD_TEST_EMULATION_H
#define KD_TEST_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>

typedef union emulated {
    simde__m512i integers;
    simde__m512 floats;
    simde__m512d doubles;
    __m256i integer_half[2];
    __m256 float_half[2];
    __m256d double_half[2];
} emulated;

#define LOW_128(x) _mm256_castsi256_si128((__m256i)(x))
#define HIGH_128(x) _mm256_extracti128_si256((__m256i)(x), 1)
#define FLOAT_HALF(x, i) ((emulated){.floats = (x)}.float_half[i])
#define WIDEN(convert, x) \
    ((emulated){.integer_half = {(__m256i)convert(LOW_128(x)), (__m256i)convert(HIGH_128(x))}})

#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(x) WIDEN(_mm256_cvtepu16_epi32, x).integers
#undef _mm512_cvtepi8_epi16
#define _mm512_cvtepi8_epi16(x) WIDEN(_mm256_cvtepi8_epi16, x).integers
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(x) _mm512_cvtepu16_epi32(_mm256_cvtepu8_epi16(x))
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps(x) WIDEN(_mm256_cvtph_ps, x).floats
#define DOUBLES_OF(x) _mm256_cvtps_pd((__m128)(x))
#undef _mm512_cvtps_pd
#define _mm512_cvtps_pd(x) WIDEN(DOUBLES_OF, x).doubles

#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode) \
    _mm256_setr_m128i(_mm256_cvtps_ph(FLOAT_HALF(x, 0), mode), _mm256_cvtps_ph(FLOAT_HALF(x, 1), mode))
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16(x) __builtin_convertvector((kd_words)(x), kd_halves)
#undef _mm512_extractf32x8_ps
#define _mm512_extractf32x8_ps FLOAT_HALF
#undef _mm512_shuffle_f32x4
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#define GATHER_HALF(offsets, base, scale, i) \
    _mm256_i32gather_epi32((const void *)(base), (emulated){.integers = (offsets)}.integer_half[i], scale)
#undef _mm512_i32gather_epi32
#define _mm512_i32gather_epi32(...) \
    (emulated){.integer_half = {GATHER_HALF(__VA_ARGS__, 0), GATHER_HALF(__VA_ARGS__, 1)}}.integers

/* The real instruction faults on any other address. */
#undef _mm512_stream_ps
#define _mm512_stream_ps(to, x) ((uintptr_t)(to) % 64 ? __builtin_trap() : simde_mm512_storeu_ps(to, x))

#endif
