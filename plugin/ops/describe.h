/* How a description.c is written. A field's macro names a member of ARGS, which is the op's struct in the
 * ABI. WORK is the struct that its kernels receive. */
#ifndef KD_OPS_DESCRIBE_H
#define KD_OPS_DESCRIBE_H

#include "kernel.h"
#include "ops/description.h"

#define KD_WORDS(name, ...)                         \
    const char *const name[] = {__VA_ARGS__, NULL}; \
    _Static_assert(KD_COUNT(name) - 1 <= KD_MOST_WORDS, #name " has too many words")

/* It does not compile unless the member has that type. */
#define KD_FIELD(member, kind, type, ...) \
    {#member, KD_FIELD_##kind, _Generic(((ARGS *)0)->member, type: offsetof(ARGS, member)), __VA_ARGS__}

/* The last arguments are further members of kd_field. Those of a tensor start with its role. */
#define KD_TENSOR(member, types, ...) \
    KD_FIELD(member, TENSOR, const kd_tensor *, __VA_ARGS__, .dtypes = (types))
#define KD_REAL(member, ...) KD_FIELD(member, REAL, float, __VA_ARGS__)
#define KD_WORD(member, list, ...) \
    KD_FIELD(member, WORD, int32_t, .word_count = KD_COUNT(list) - 1, .words = (list), __VA_ARGS__)
#define KD_FLAG(member, ...) \
    KD_FIELD(member, WORD, int32_t, .word_count = 2, .words = kd_flag_words, __VA_ARGS__)
#define KD_INTEGER(member, ...) KD_FIELD(member, INTEGER, int32_t, __VA_ARGS__)
#define KD_FACTOR(member, ...) KD_FIELD(member, FACTOR, const float *, __VA_ARGS__)

/* Passes an option on to the kernels, in a member of WORK. A factor arrives as its value. */
#define KD_TO(member) \
    .work_offset =    \
        _Generic(((WORK *)0)->member, float: offsetof(WORK, member), int32_t: offsetof(WORK, member))

#define KD_AXES KD_FIELD(axes, AXES, uint32_t)
#define KD_ALPHA KD_FACTOR(alpha, KD_BLEND, KD_TO(alpha))
#define KD_ALPHA_AND_BETA \
    KD_FACTOR(alpha, KD_BLEND, KD_TO(blend.alpha)), KD_REAL(beta, KD_BLEND, KD_TO(blend.beta))
#define KD_RESERVED KD_FIELD(reserved, RESERVED, int32_t)

/* The extra outputs of layer_ops.h. */
#define KD_Q_AND_Q_SCALE                                                                    \
    KD_TENSOR(q, KD_TYPE(KD_I8), KD_OUTPUT | KD_OPTIONAL | KD_SAME_SHAPE, .key = KD_KEY_Q), \
        KD_TENSOR(q_scale, KD_TYPE(KD_F32), KD_OUTPUT | KD_OPTIONAL, .shape = kd_shape_per_32)

void kd_shape_per_32(const void *args, kd_tensor *scale);

/* These open an op's array of kd_key. The arguments are the types that dtype and out allow, and their
 * defaults. */
#define KD_DESCRIBE_COMMON_KEYS(dtypes, dtype, outs, out)                \
    [KD_KEY_DTYPE] = {"dtype", kd_dtype_words, dtypes, dtype},           \
    [KD_KEY_OUT] = {"out", kd_dtype_words, outs, out},                   \
    [KD_KEY_LAYOUT] = {"layout", kd_layout_words, 0, KD_LAYOUT_ALIGNED}, \
    [KD_KEY_COMPUTE_UNITS] = {"compute_units", NULL, 0, KD_KEY_OF_DEVICE}

#define KD_DESCRIBE_ROW_KEYS(outs, out)                         \
    KD_DESCRIBE_COMMON_KEYS(KD_FLOAT_TYPES, KD_F32, outs, out), \
        [KD_KEY_ROWS] = {"rows", NULL, 0, KD_KEY_REQUIRED},     \
        [KD_KEY_COLS] = {"cols", NULL, 0, KD_KEY_REQUIRED}, [KD_KEY_INNER] = {"inner", NULL, 0, 1}

#define KD_DESCRIBE_FLOAT_ROW_KEYS KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE)

#define KD_DESCRIBE_OP(name, fields, keys)                                                 \
    static kd_status call_##name(const kd_api *api, kd_context *context, const void *args, \
                                 const kd_call *call) {                                    \
        return api->name(context, args, call);                                             \
    }                                                                                      \
    _Static_assert(KD_COUNT(keys) <= KD_MAX_KEYS, #name " has too many keys");             \
    const kd_op kd_op_##name = {                                                           \
        #name,          KD_OP_ID_##name,          fields,     KD_COUNT(fields), keys,      \
        KD_COUNT(keys), sizeof(kd_##name##_args), call_##name}

#endif
