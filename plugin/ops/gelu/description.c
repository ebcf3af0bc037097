#include "gelu/args.h"
#include "ops/describe.h"

static KD_WORDS(forms, "erf", "tanh", "quick");

#define ARGS kd_gelu_args
#define WORK kd_gelu_work
static const kd_field fields[] = {
    [KD_GELU_X] = KD_TENSOR(x, KD_FLOAT_TYPES, KD_IN_PLACE),
    [KD_GELU_OUT] = KD_TENSOR(y, KD_FLOAT_TYPES, KD_OUTPUT | KD_SAME_SHAPE),
    [KD_GELU_FACTOR] =
        KD_TENSOR(gate, KD_FLOAT_TYPES, KD_IN_PLACE | KD_OPTIONAL | KD_BROADCASTS, .key = KD_KEY_GATE),
    KD_WORD(form, forms, .key = KD_KEY_FORM),
    KD_ALPHA_AND_BETA,
};
#undef ARGS

static const kd_key keys[] = {
    KD_DESCRIBE_FLOAT_ROW_KEYS,
    [KD_KEY_FORM] = {"form", forms},
    [KD_KEY_GATE] = {"gate", kd_optional_type_words},
};

KD_DESCRIBE_OP(gelu, fields, keys);

#define ARGS kd_gelu_backward_args
static const kd_field backward_fields[] = {
    [KD_GELU_X] = KD_TENSOR(x, KD_FLOAT_TYPES, KD_IN_PLACE),
    [KD_GELU_OUT] = KD_TENSOR(dx, KD_FLOAT_TYPES, KD_OUTPUT | KD_SAME_SHAPE),
    [KD_GELU_FACTOR] = KD_TENSOR(dy, KD_FLOAT_TYPES, KD_IN_PLACE | KD_SAME_SHAPE, .key = KD_KEY_GATE),
    KD_WORD(form, forms, .key = KD_KEY_FORM),
    KD_ALPHA_AND_BETA,
};

static const kd_key backward_keys[] = {
    KD_DESCRIBE_FLOAT_ROW_KEYS,
    [KD_KEY_FORM] = {"form", forms},
    [KD_KEY_GATE] = {"dy", kd_dtype_words, KD_FLOAT_TYPES, KD_KEY_AS_DTYPE},
};

KD_DESCRIBE_OP(gelu_backward, backward_fields, backward_keys);
