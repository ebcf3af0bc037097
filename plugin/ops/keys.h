/* The keys of each op's problem, as kernels index them. Words have the values of the ABI's enumerations. */
#ifndef KD_OPS_KEYS_H
#define KD_OPS_KEYS_H

#include "common/space.h"
#include "error.h"
#include "op.h"

/* Row ops have the sizes of their kd_space. Elementwise ops and quantize have the tensor's own: its last
 * axis as cols, and the others as rows. */
enum { KD_KEY_ROWS = KD_COMMON_KEYS, KD_KEY_COLS, KD_KEY_INNER, KD_ROW_KEYS };

/* The words of a key that gives an optional tensor's type. */
enum kd_optional_type { KD_TYPE_NONE, KD_TYPE_F32, KD_TYPE_F16, KD_TYPE_BF16 };

/* In both backward ops the second key is dy, whose value is its dtype. */
enum { KD_KEY_ALGO = KD_ROW_KEYS, KD_KEY_MASK, KD_KEY_MASKED_ROWS, KD_KEY_DY = KD_KEY_MASK };

enum { KD_KEY_OP = KD_ROW_KEYS, KD_KEY_NAN, KD_KEY_INDICES };

enum { KD_KEY_FORM = KD_ROW_KEYS, KD_KEY_GATE };

enum { KD_KEY_PER = KD_ROW_KEYS, KD_KEY_GIVEN, KD_KEY_ZERO };

enum { KD_KEY_M = KD_COMMON_KEYS, KD_KEY_N, KD_KEY_K, KD_KEY_BATCH, KD_GEMM_KEYS };

enum {
    KD_KEY_SCALES = KD_GEMM_KEYS, /* enum kd_scales */
    KD_KEY_WEIGHTS,               /* b's dtype */
    KD_KEY_A_ZERO,                /* enum kd_zero_point */
    KD_KEY_ACT
};

enum { KD_KEY_B_TYPE = KD_GEMM_KEYS }; /* of gemm_float */

enum kd_scales { KD_SCALES_ROW, KD_SCALES_32 };

/* "no", "row", "summed" (per row, with b_sum given) and "32". */
enum kd_zero_point { KD_ZERO_NONE, KD_ZERO_ROW, KD_ZERO_SUMMED, KD_ZERO_32 };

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

/* Defines an op over kd_<name>_gpu_kernels, kd_<name>_cpu_kernels and any further lists. */
#define KD_DEFINE_OP(name, keys, check, ...)                                                                 \
    extern const kd_kernel_list kd_##name##_gpu_kernels, kd_##name##_cpu_kernels;                            \
    static const kd_kernel_list *const name##_lists[] = {&kd_##name##_gpu_kernels, &kd_##name##_cpu_kernels, \
                                                         ##__VA_ARGS__};                                     \
    const kd_op kd_op_##name = {#name,        KD_OP_ID_##name,        keys, KD_COUNT(keys),                  \
                                name##_lists, KD_COUNT(name##_lists), check}

#endif
