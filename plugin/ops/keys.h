/* How ops describe their keys. */
#ifndef KD_OPS_KEYS_H
#define KD_OPS_KEYS_H

#include "error.h"
#include "op.h"
#include "rows/space.h"

extern const char *const kd_dtype_words[], *const kd_layout_words[];
extern const char *const kd_optional_type_words[], *const kd_flag_words[];

#define KD_FLOAT_TYPES (1u << KD_F32 | 1u << KD_F16 | 1u << KD_BF16)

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

#define KD_DESCRIBE_GEMM_KEYS(dtypes, dtype, outs)                                                  \
    KD_DESCRIBE_COMMON_KEYS(dtypes, dtype, outs, KD_F32),                                           \
        [KD_KEY_M] = {"m", NULL, 0, KD_KEY_REQUIRED}, [KD_KEY_N] = {"n", NULL, 0, KD_KEY_REQUIRED}, \
        [KD_KEY_K] = {"k", NULL, 0, KD_KEY_REQUIRED}, [KD_KEY_BATCH] = {"batch", NULL, 0, 1}

#define KD_DEFINE_OP(name, keys, check)              \
    extern const kd_kernel_list kd_##name##_kernels; \
    const kd_op kd_op_##name = {#name, KD_OP_ID_##name, keys, KD_COUNT(keys), &kd_##name##_kernels, check}

#endif
