#include "ops/describe.h"
#include "quantize/args.h"

static KD_WORDS(pers, "row", "tensor", "32");

#define ARGS kd_quantize_args
#define WORK kd_quantize_work

static void per_group(const void *args, kd_tensor *scale) {
    int32_t per = ((const ARGS *)args)->per;
    if (per == KD_PER_32)
        kd_shape_per_32(args, scale);
    else if (per == KD_PER_ROW && scale->rank > 1)
        scale->rank--;
    else
        *scale = (kd_tensor){.rank = scale->rank > 0, .shape = {1}};
}

static bool given(const void *args) {
    return ((const ARGS *)args)->given;
}

static const kd_field fields[] = {
    [KD_QUANTIZE_X] = KD_TENSOR(x, KD_FLOAT_TYPES, KD_INPUT),
    [KD_QUANTIZE_Q] = KD_TENSOR(q, KD_TYPE(KD_I8), KD_OUTPUT | KD_SAME_SHAPE),
    [KD_QUANTIZE_SCALE] = KD_TENSOR(scale, KD_TYPE(KD_F32), KD_OUTPUT, .shape = per_group, .is_given = given),
    [KD_QUANTIZE_ZERO] = KD_TENSOR(zero, KD_TYPE(KD_I32), KD_OUTPUT | KD_OPTIONAL, .key = KD_KEY_ZERO,
                                   .shape = per_group, .is_given = given),
    KD_WORD(per, pers, .key = KD_KEY_PER),
    KD_FLAG(given, .key = KD_KEY_GIVEN, KD_TO(given)),
};

static const kd_key keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_TYPE(KD_I8), KD_I8),
    [KD_KEY_PER] = {"per", pers},
    [KD_KEY_GIVEN] = {"given", kd_flag_words},
    [KD_KEY_ZERO] = {"zero", kd_flag_words},
};

KD_DESCRIBE_OP(quantize, fields, keys);
