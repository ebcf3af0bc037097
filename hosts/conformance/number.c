#include <conformance/number.h>

#include <float.h>
#include <math.h>
#include <string.h>

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Rounds to nearest, ties to even. */
static uint32_t shift_right_rounded(uint32_t bits, int shift) {
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

enum { F16_REBIAS = (127 - 15) << 23, F16_INFINITY = 0x7c00, F16_NAN = 0x7e00, BF16_NAN = 0x7fc0 };

static float decode_f16(uint32_t bits) {
    uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    if (magnitude < 0x400)
        return float_of(sign | bits_of((float)magnitude * 0x1p-24f));
    return float_of(
        sign | (magnitude < F16_INFINITY ? (magnitude << 13) + F16_REBIAS : magnitude << 13 | 0x7f800000));
}

static uint16_t encode_f16(float value) {
    uint32_t sign = bits_of(value) >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520))
        return sign | (isnan(value) ? F16_NAN : F16_INFINITY);
    if (magnitude < 0x1p-14f)
        return sign | (uint32_t)rintf(magnitude * 0x1p24f);
    return sign | shift_right_rounded(bits_of(magnitude) - F16_REBIAS, 13);
}

double kd_decode(int32_t dtype, const void *data, int64_t index) {
    switch (dtype) {
    case KD_F32: return ((const float *)data)[index];
    case KD_F16: return decode_f16(((const uint16_t *)data)[index]);
    case KD_BF16: return float_of((uint32_t)((const uint16_t *)data)[index] << 16);
    case KD_I8: return ((const int8_t *)data)[index];
    case KD_U8: return ((const uint8_t *)data)[index];
    case KD_I32: return ((const int32_t *)data)[index];
    case KD_I64: return (double)((const int64_t *)data)[index];
    default: return ((((const uint8_t *)data)[index / 2] >> index % 2 * 4 & 15) ^ 8) - 8;
    }
}

static void encode_i4(uint8_t *pair, int shift, int value) {
    *pair = (uint8_t)((*pair & ~(15 << shift)) | (value & 15) << shift);
}

void kd_encode(int32_t dtype, void *data, int64_t index, double value) {
    switch (dtype) {
    case KD_F32: ((float *)data)[index] = (float)value; break;
    case KD_F16: ((uint16_t *)data)[index] = encode_f16((float)value); break;
    case KD_BF16:
        ((uint16_t *)data)[index] = isnan(value) ? BF16_NAN : shift_right_rounded(bits_of((float)value), 16);
        break;
    case KD_I8: ((int8_t *)data)[index] = (int8_t)value; break;
    case KD_U8: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case KD_I32: ((int32_t *)data)[index] = (int32_t)value; break;
    case KD_I64: ((int64_t *)data)[index] = (int64_t)value; break;
    default: encode_i4((uint8_t *)data + index / 2, (int)(index % 2 * 4), (int)value);
    }
}

double kd_largest(int32_t dtype) {
    static const double largest[] = {[KD_F32] = FLT_MAX, [KD_F16] = 65504,    [KD_BF16] = 0x1.fep127,
                                     [KD_I8] = INT8_MAX, [KD_U8] = UINT8_MAX, [KD_I32] = INT32_MAX,
                                     [KD_I64] = 0x1p63,  [KD_I4] = 7};
    return largest[dtype];
}

double kd_lowest(int32_t dtype) {
    if (dtype == KD_U8)
        return 0;
    return -kd_largest(dtype) - !kd_is_floating(dtype);
}

double kd_spacing(int32_t dtype, double value) {
    double smallest_normal = dtype == KD_F16 ? 0x1p-14 : 0x1p-126;
    double power = float_of(bits_of((float)fmin(fabs(value), FLT_MAX)) & 0x7f800000);
    return (power > smallest_normal ? power : smallest_normal) * (dtype == KD_F32   ? 0x1p-23
                                                                  : dtype == KD_F16 ? 0x1p-10
                                                                                    : 0x1p-7);
}
