// One tile's product with each matrix instruction.
#include "../probe.h"

#include "arch/gpu.h"

#if defined(HAS_MFMA) || defined(HAS_WMMA)
typedef int32_t i32x8 __attribute__((ext_vector_type(8)));

// Multiplies two 16 x 16 matrices of bytes whose rows run along K. With args->choice it takes the result
// to be laid out as on another architecture.
PROBE(multiply_tile) {
    const uint32_t n = kd_lane() % 16, group = kd_lane() / 16;
    const KD_GLOBAL int32_t *a = (const KD_GLOBAL int32_t *)args->in + 4 * n, *b = a + 64;
#if defined(__GFX11__)
    const i32x8 d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(
        true, *(const KD_GLOBAL kd_i32x4 *)a, true, *(const KD_GLOBAL kd_i32x4 *)b, (i32x8){0}, false);
    const bool interleaved = !args->choice;
#elif defined(__GFX12__)
    const i32x8 d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(
        true, ((const KD_GLOBAL kd_i32x2 *)a)[group], true, ((const KD_GLOBAL kd_i32x2 *)b)[group],
        (i32x8){0}, false);
    const bool interleaved = args->choice;
#elif defined(__gfx908__) || defined(__gfx90a__)
    const kd_i32x4 d = __builtin_amdgcn_mfma_i32_16x16x16i8(a[group], b[group], (kd_i32x4){0}, 0, 0, 0);
    const bool interleaved = args->choice;
#else
    const kd_i32x4 d =
        __builtin_amdgcn_mfma_i32_16x16x32_i8((uint32_t)a[group], (uint32_t)b[group], (kd_i32x4){0}, 0, 0, 0);
    const bool interleaved = args->choice;
#endif
    kd_pin_value((float)d[0]); // every wave multiplies, and one stores
    const uint32_t registers = sizeof d / 4, groups = KD_WAVE / 16;
    KD_UNROLL
    for (uint32_t i = 0; i < registers && kd_wave() == 0; i++)
        args->out[16 * (interleaved ? groups * i + group : registers * group + i) + n] = (uint32_t)d[i];
}

PROBE(multiply_in_some_lanes) {
    if (kd_lane() != 3)
        multiply_tile_body(args);
}

// Only gfx11 needs lanes 16 to 31 to repeat the operands.
PROBE(multiply_unrepeated) {
    multiply_tile_body(&(probe_args){args->out, args->in + (kd_lane() == 21)});
}

#define VECTOR(type, length) type __attribute__((ext_vector_type(length)))
#define MFMA(shape, a, b, c) __builtin_amdgcn_mfma_f32_##shape(a, b, c, 0, 0, 0)
#define MFMA_I8(shape, a, b, c) __builtin_amdgcn_mfma_i32_##shape(a, b, c, 0, 0, 0)
#define WMMA(shape, a, b, c) __builtin_amdgcn_wmma_f32_##shape(a, b, c)

// The calculator's formulas, inverted: which k an element of a lane's fragment is, and which row of the
// result a register. A lane holds row or column lane % size.
KD_INLINE uint32_t k_of(uint32_t element, uint32_t length, uint32_t group) {
#if defined(__GFX11__)
    (void)length, (void)group;
    return element;
#elif defined(__GFX12__)
    (void)length;
    return element / 4 * 8 + 4 * group + element % 4;
#else
    return length * group + element;
#endif
}

KD_INLINE uint32_t row_of(uint32_t reg, uint32_t groups, uint32_t group, bool wrong_layout) {
#if defined(__GFX11__)
    const uint32_t run = wrong_layout ? 8 : 1;
#elif defined(__GFX12__)
    const uint32_t run = wrong_layout ? 1 : 8;
#else
    const uint32_t run = wrong_layout ? 1 : 4;
#endif
    return reg / run * run * groups + run * group + reg % run;
}

// 1 + A x B for the first `size` rows of each, which hold f32 along K. The instruction takes fragments of
// `length` elements, as a `Fragment`. With args->choice the result's layout is another architecture's.
#define MULTIPLY_INTO(Sum, name, size, depth, type, length, Fragment, MMA, shape)                \
    PROBE(name) {                                                                                \
        const uint32_t n = kd_lane() % (size), group = kd_lane() / (size);                       \
        const KD_GLOBAL float *rows = (const KD_GLOBAL float *)args->in + MATRIX_DEPTH * n;      \
        VECTOR(Sum, (size) * (size) / KD_WAVE) d = 1;                                            \
        for (uint32_t first = 0; first < MATRIX_DEPTH; first += (depth)) {                       \
            VECTOR(type, length) a, b;                                                           \
            KD_EACH (i, length) {                                                                \
                a[i] = (type)rows[first + k_of(i, length, group)];                               \
                b[i] = (type)rows[MATRIX_ROWS * MATRIX_DEPTH + first + k_of(i, length, group)];  \
            }                                                                                    \
            d = MMA(shape, __builtin_bit_cast(Fragment, a), __builtin_bit_cast(Fragment, b), d); \
        }                                                                                        \
        KD_EACH (i, (int)sizeof d / 4)                                                           \
            if (kd_wave() == 0)                                                                  \
                args->out[MATRIX_ROWS * row_of(i, KD_WAVE / (size), group, args->choice) + n] =  \
                    kd_bits_of((float)d[i]);                                                     \
    }
#define MULTIPLY(...) MULTIPLY_INTO(float, __VA_ARGS__)

#if defined(__GFX11__)
MULTIPLY(f16_16, 16, 16, _Float16, 16, VECTOR(_Float16, 16), WMMA, 16x16x16_f16_w32)
MULTIPLY(bf16_16, 16, 16, __bf16, 16, VECTOR(short, 16), WMMA, 16x16x16_bf16_w32)
#elif defined(__GFX12__)
MULTIPLY(f16_16, 16, 16, _Float16, 8, VECTOR(_Float16, 8), WMMA, 16x16x16_f16_w32_gfx12)
MULTIPLY(bf16_16, 16, 16, __bf16, 8, VECTOR(short, 8), WMMA, 16x16x16_bf16_w32_gfx12)
#else
MULTIPLY(f32_16, 16, 4, float, 1, float, MFMA, 16x16x4f32)
MULTIPLY(f16_16, 16, 16, _Float16, 4, VECTOR(_Float16, 4), MFMA, 16x16x16f16)
MULTIPLY(f16_32, 32, 8, _Float16, 4, VECTOR(_Float16, 4), MFMA, 32x32x8f16)
#ifdef __gfx908__
MULTIPLY(bf16_16, 16, 8, __bf16, 2, VECTOR(short, 2), MFMA, 16x16x8bf16)
MULTIPLY(bf16_32, 32, 4, __bf16, 2, VECTOR(short, 2), MFMA, 32x32x4bf16)
#else
MULTIPLY(bf16_16, 16, 16, __bf16, 4, VECTOR(short, 4), MFMA, 16x16x16bf16_1k)
MULTIPLY(bf16_32, 32, 8, __bf16, 4, VECTOR(short, 4), MFMA, 32x32x8bf16_1k)
#endif

// The same for 32 rows, by outer products whose four blocks are the quarters of the result. With args->choice
// it takes their registers to alternate.
PROBE(f32_blocks) {
    const uint32_t n = kd_lane() % 16, group = kd_lane() / 16;
    const KD_GLOBAL float *rows = (const KD_GLOBAL float *)args->in + MATRIX_DEPTH * n;
    VECTOR(float, 16) d = 1;
    for (uint32_t k = 0; k < MATRIX_DEPTH; k++)
        d = MFMA(16x16x1f32, rows[group / 2 * 16 * MATRIX_DEPTH + k],
                 rows[(MATRIX_ROWS + group % 2 * 16) * MATRIX_DEPTH + k], d);
    KD_EACH (i, 16) {
        const uint32_t block = args->choice ? i % 4 : i / 4, row = 4 * group + (args->choice ? i / 4 : i % 4);
        if (kd_wave() == 0)
            args->out[MATRIX_ROWS * (block / 2 * 16 + row) + block % 2 * 16 + n] = kd_bits_of(d[i]);
    }
}

#if defined(__gfx942__) || defined(__gfx950__)
MULTIPLY_INTO(int32_t, i8_16, 16, 32, int8_t, 8, int64_t, MFMA_I8, 16x16x32_i8)
#endif
#ifdef __gfx950__
MULTIPLY_INTO(int32_t, deep_i8_16, 16, 64, int8_t, 16, kd_i32x4, MFMA_I8, 16x16x64_i8)
MULTIPLY_INTO(int32_t, deep_i8_32, 32, 32, int8_t, 16, kd_i32x4, MFMA_I8, 32x32x32_i8)
MULTIPLY(deep_f16_16, 16, 32, _Float16, 8, VECTOR(_Float16, 8), MFMA, 16x16x32_f16)
MULTIPLY(deep_f16_32, 32, 16, _Float16, 8, VECTOR(_Float16, 8), MFMA, 32x32x16_f16)
MULTIPLY(deep_bf16_16, 16, 32, __bf16, 8, VECTOR(__bf16, 8), MFMA, 16x16x32_bf16)
MULTIPLY(deep_bf16_32, 32, 16, __bf16, 8, VECTOR(__bf16, 8), MFMA, 32x32x16_bf16)
#endif
#endif
#endif
