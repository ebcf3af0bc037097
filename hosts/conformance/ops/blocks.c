#include "ops/blocks.h"

#include <conformance/number.h>
#include <math.h>
#include <string.h>

/* `count` bits from bit `first` on, in little-endian order. */
static int bits_at(const uint8_t *bytes, int first, int count) {
    int value = 0;
    for (int i = 0; i < count; i++)
        value |= (bytes[(first + i) / 8] >> (first + i) % 8 & 1) << i;
    return value;
}

/* The first bit of field i, where `span` bytes hold the next `span` fields in their lowest bits, as many in
 * the bits above those, and so on. */
static int field_start(int bits, int span, int i) {
    int run = span * 8 / bits;
    return 8 * (i / run * span + i % span) + i % run / span * bits;
}

static int field(const uint8_t *bytes, int bits, int span, int i) {
    return bits_at(bytes, field_start(bits, span, i), bits);
}

static void respan(kd_stretch stretch, const uint8_t *from, int from_span, uint8_t *to, int to_span) {
    if (!stretch.bits) {
        memcpy(to, from, (size_t)stretch.bytes);
        return;
    }
    memset(to, 0, (size_t)stretch.bytes);
    for (int i = 0; i < stretch.bytes * 8 / stretch.bits; i++) {
        int start = field_start(stretch.bits, to_span, i);
        to[start / 8] |= field(from, stretch.bits, from_span, i) << start % 8;
    }
}

void kd_block_to_plane(kd_stretch stretch, const uint8_t *block, uint8_t *plane) {
    respan(stretch, block + stretch.offset, stretch.span, plane, 4 * stretch.bits);
}

void kd_plane_to_block(kd_stretch stretch, const uint8_t *plane, uint8_t *block) {
    respan(stretch, plane, 4 * stretch.bits, block + stretch.offset, stretch.span);
}

static double from_f16(int bits) {
    return kd_decode(KD_F16, &(uint16_t){(uint16_t)bits}, 0);
}

static double f16(const uint8_t *bytes) {
    return from_f16(bytes[0] | bytes[1] << 8);
}

/* Weight i of the block at b. */
#define DECODER(name) \
    static kd_weight name(const uint8_t *b, __attribute__((unused)) const uint8_t *codebook, int i)

DECODER(q8_0) {
    return (kd_weight){(int8_t)b[2 + i], f16(b)};
}

DECODER(q4_0) {
    return (kd_weight){field(b + 2, 4, 16, i) - 8, f16(b)};
}

DECODER(q4_1) {
    return (kd_weight){field(b + 4, 4, 16, i), f16(b), f16(b + 2)};
}

DECODER(q5_0) {
    return (kd_weight){field(b + 6, 4, 16, i) + 16 * bits_at(b + 2, i, 1) - 16, f16(b)};
}

DECODER(q5_1) {
    return (kd_weight){field(b + 8, 4, 16, i) + 16 * bits_at(b + 4, i, 1), f16(b), f16(b + 2)};
}

DECODER(q1_0) {
    return (kd_weight){2 * bits_at(b + 2, i, 1) - 1, f16(b)};
}

DECODER(q2_0) {
    return (kd_weight){bits_at(b + 2, 2 * i, 2) - 1, f16(b)};
}

/* A byte is a fraction of 256, whose digits in base 3 are the codes. Runs are 32, 16 and 4 bytes long. */
DECODER(tq1_0) {
    int first = i < 160 ? 0 : i < 240 ? 32 : 48, span = i < 160 ? 32 : i < 240 ? 16 : 4, at = i - 5 * first;
    int fraction = b[first + at % span];
    for (int digit = 0; digit < at / span; digit++)
        fraction = fraction * 3 % 256;
    return (kd_weight){(fraction * 3 >> 8) - 1, f16(b + 52)};
}

DECODER(tq2_0) {
    return (kd_weight){field(b, 2, 32, i) - 1, f16(b + 64)};
}

DECODER(q2_k) {
    return (kd_weight){field(b + 16, 2, 32, i), f16(b + 80) * (b[i / 16] & 15),
                       -f16(b + 82) * (b[i / 16] >> 4)};
}

DECODER(q3_k) {
    int sub_scale = field(b + 96, 4, 8, i / 16) + 16 * field(b + 104, 2, 4, i / 16) - 32;
    return (kd_weight){field(b + 32, 2, 32, i) + 4 * field(b, 1, 32, i) - 4, f16(b + 108) * sub_scale};
}

/* Six bits: `which` is 0 for a sub-block's scale and 1 for its minimum. The first four sub-blocks have a byte
 * for each, whose top two bits go above a nibble for the last four. */
static int six_bits(const uint8_t *packed, int sub_block, int which) {
    int byte = packed[4 * which + sub_block % 4];
    return sub_block < 4 ? byte & 63 : bits_at(&packed[4 + sub_block], 4 * which, 4) + 16 * (byte >> 6);
}

static kd_weight with_six_bit_scales(int code, const uint8_t *b, int i) {
    return (kd_weight){code, f16(b) * six_bits(b + 4, i / 32, 0), -f16(b + 2) * six_bits(b + 4, i / 32, 1)};
}

DECODER(q4_k) {
    return with_six_bit_scales(field(b + 16, 4, 32, i), b, i);
}

DECODER(q5_k) {
    return with_six_bit_scales(field(b + 48, 4, 32, i) + 16 * field(b + 16, 1, 32, i), b, i);
}

DECODER(q6_k) {
    return (kd_weight){field(b, 4, 64, i) + 16 * field(b + 128, 2, 32, i) - 32,
                       f16(b + 208) * (int8_t)b[192 + i / 16]};
}

static const int iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

DECODER(iq4_nl) {
    return (kd_weight){iq4_levels[field(b + 2, 4, 16, i)], f16(b)};
}

DECODER(iq4_xs) {
    int sub_scale = bits_at(b + 4, i / 32 * 4, 4) + 16 * bits_at(b + 2, i / 32 * 2, 2) - 32;
    return (kd_weight){iq4_levels[field(b + 8, 4, 16, i)], f16(b) * sub_scale};
}

/* An unsigned float with subnormals, and no infinity. */
static double minifloat(int bits, int mantissa_bits, int bias) {
    int one = 1 << mantissa_bits, exponent = bits / one;
    return ldexp(bits % one + (exponent ? one : 0), (exponent ? exponent : 1) - bias - mantissa_bits);
}

static double e2m1(int nibble) {
    return (nibble & 8 ? -1 : 1) * minifloat(nibble & 7, 1, 1);
}

DECODER(mxfp4) {
    return (kd_weight){e2m1(field(b + 1, 4, 16, i)) * 2, ldexp(0.5, b[0] - 127)};
}

/* ggml ignores the sign of a scale, and takes its NaN for 0. */
DECODER(nvfp4) {
    int scale = b[i / 16];
    return (kd_weight){e2m1(field(b + 4, 4, 8, i)), scale == 0x7f ? 0 : minifloat(scale & 0x7f, 3, 7)};
}

/* IQ2 and IQ3: a magnitude from the codebook, and an odd sub-scale. */
static kd_weight signed_entry(int magnitude, int negative, double scale, int sub_scale) {
    return (kd_weight){negative ? -magnitude : magnitude, scale * (2 * sub_scale + 1)};
}

/* Of eight signs, seven are stored. The minuses are even in number. */
static int sign_of(int seven, int i) {
    return i % 8 < 7 ? seven >> i % 8 & 1 : __builtin_parity((unsigned)seven);
}

/* A word for each 32 weights has their signs and the sub-scale. */
static kd_weight with_word(int magnitude, const uint8_t *word, double scale, int i) {
    return signed_entry(magnitude, sign_of(bits_at(word, i / 8 % 4 * 7, 7), i), scale, word[3] >> 4);
}

DECODER(iq2_xxs) {
    int group = 2 + i / 32 * 8;
    return with_word(codebook[8 * b[group + i / 8 % 4] + i % 8], b + group + 4, f16(b) / 8, i);
}

DECODER(iq2_xs) {
    int index = bits_at(b + 2, i / 8 * 16, 9), signs = bits_at(b + 2, i / 8 * 16 + 9, 7);
    return signed_entry(codebook[8 * index + i % 8], sign_of(signs, i), f16(b) / 8,
                        bits_at(b + 66, i / 16 * 4, 4));
}

DECODER(iq2_s) {
    int index = b[2 + i / 8] + 256 * bits_at(b + 66, i / 8 * 2, 2);
    return signed_entry(codebook[8 * index + i % 8], bits_at(b + 34, i, 1), f16(b) / 8,
                        bits_at(b + 74, i / 16 * 4, 4));
}

DECODER(iq3_xxs) {
    return with_word(codebook[4 * b[2 + i / 4] + i % 4], &b[66 + i / 32 * 4], f16(b) / 4, i);
}

DECODER(iq3_s) {
    int index = b[2 + i / 4] + 256 * bits_at(b + 66, i / 4, 1);
    return signed_entry(codebook[4 * index + i % 4], bits_at(b + 74, i, 1), f16(b),
                        bits_at(b + 106, i / 32 * 4, 4));
}

/* IQ1: -1, 0 or 1 from the codebook, moved up or down by an eighth. */
static kd_weight moved_entry(uint8_t entry, int down, double scale, int sub_scale) {
    return (kd_weight){(int8_t)entry + (down ? -0.125 : 0.125), scale * (2 * sub_scale + 1)};
}

DECODER(iq1_s) {
    const uint8_t *group = &b[34 + i / 32 * 2];
    int index = b[2 + i / 8] + 256 * bits_at(group, i / 8 % 4 * 3, 3);
    return moved_entry(codebook[8 * index + i % 8], bits_at(group, 15, 1), f16(b), bits_at(group, 12, 3));
}

/* The f16 scale is the top nibbles of the last four pairs of bytes. */
DECODER(iq1_m) {
    int index = b[i / 8] + 256 * bits_at(b + 32, i / 8 * 4, 3), scale = 0;
    for (int nibble = 0; nibble < 4; nibble++)
        scale |= b[49 + 2 * nibble] >> 4 << 4 * nibble;
    return moved_entry(codebook[8 * index + i % 8], bits_at(b + 32, i / 8 * 4 + 3, 1), from_f16(scale),
                       bits_at(b + 48, i / 64 * 16 + i / 16 % 4 * 3, 3));
}

/* Of either length. */
DECODER(u4) {
    float scale;
    memcpy(&scale, b, sizeof scale);
    return (kd_weight){field(b + 5, 4, 16, i) - bits_at(b + 4, 0, 4), scale};
}

const kd_format kd_formats[KD_FORMATS] = {
    [KD_Q8_0] = {32, {{2, 32}, {0}, {0, 2}}, 0, 1, q8_0},
    [KD_Q4_0] = {32, {{2, 16}, {0}, {0, 2}}, 0, 1, q4_0},
    [KD_Q4_1] = {32, {{4, 16}, {0}, {0, 4}}, 0, 2, q4_1},
    [KD_Q5_0] = {32, {{6, 16}, {2, 4, 1, 1}, {0, 2}}, 0, 1, q5_0},
    [KD_Q5_1] = {32, {{8, 16}, {4, 4, 1, 1}, {0, 4}}, 0, 2, q5_1},
    [KD_Q2_K] = {256, {{16, 64, 2, 32}, {0, 16}, {80, 4}}, 80, 2, q2_k},
    [KD_Q3_K] = {256, {{32, 64, 2, 32}, {0, 32, 1, 32}, {96, 14}}, 108, 1, q3_k},
    [KD_Q4_K] = {256, {{16, 128, 4, 32}, {0}, {0, 16}}, 0, 2, q4_k},
    [KD_Q5_K] = {256, {{48, 128, 4, 32}, {16, 32, 1, 32}, {0, 16}}, 0, 2, q5_k},
    [KD_Q6_K] = {256, {{0, 128, 4, 64}, {128, 64, 2, 32}, {192, 18}}, 208, 1, q6_k},
    [KD_IQ4_NL] = {32, {{2, 16}, {0}, {0, 2}}, 0, 1, iq4_nl},
    [KD_IQ4_XS] = {256, {{8, 128}, {0}, {0, 8}}, 0, 1, iq4_xs},
    [KD_MXFP4] = {32, {{1, 16}, {0}, {0, 1}}, 0, 0, mxfp4},
    [KD_NVFP4] = {64, {{4, 32, 4, 8}, {0}, {0, 4}}, 0, 0, nvfp4},
    [KD_IQ1_S] = {256, {{2, 32}, {34, 16}, {0, 2}}, 0, 1, iq1_s, 2048 * 8},
    [KD_IQ1_M] = {256, {{0, 32}, {32, 16}, {48, 8}}, 0, 0, iq1_m, 2048 * 8},
    [KD_IQ2_XXS] = {256, {{2, 64}, {0}, {0, 2}}, 0, 1, iq2_xxs, 256 * 8},
    [KD_IQ2_XS] = {256, {{2, 64}, {66, 8}, {0, 2}}, 0, 1, iq2_xs, 512 * 8},
    [KD_IQ2_S] = {256, {{2, 32}, {34, 48}, {0, 2}}, 0, 1, iq2_s, 1024 * 8},
    [KD_IQ3_XXS] = {256, {{2, 64}, {66, 32}, {0, 2}}, 0, 1, iq3_xxs, 256 * 4},
    [KD_IQ3_S] = {256, {{2, 64}, {66, 44}, {0, 2}}, 0, 1, iq3_s, 512 * 4},
    [KD_Q1_0] = {128, {{2, 16, 1, 1}, {0}, {0, 2}}, 0, 1, q1_0},
    [KD_Q2_0] = {64, {{2, 16, 2, 1}, {0}, {0, 2}}, 0, 1, q2_0},
    [KD_TQ1_0] = {256, {{0, 52}, {0}, {52, 2}}, 52, 1, tq1_0},
    [KD_TQ2_0] = {256, {{0, 64, 2, 32}, {0}, {64, 2}}, 64, 1, tq2_0},
    [KD_U4_32] = {32, {{5, 16}, {4, 1}, {0, 4}}, 0, 0, u4},
    [KD_U4_128] = {128, {{5, 64}, {4, 1}, {0, 4}}, 0, 0, u4},
};
