/* The keys that ops share, as launchers index a kd_problem. An op's own follow them, in its args.h. Words
 * have the values of the ABI's enumerations. */
#ifndef KD_KEYS_H
#define KD_KEYS_H

/* Every op's keys open with these. The notation prints them last. */
enum { KD_KEY_DTYPE, KD_KEY_OUT, KD_KEY_LAYOUT, KD_KEY_COMPUTE_UNITS, KD_COMMON_KEYS };

/* The `layout` key of a problem; each value promises less than the one before.
 * Tensors that hold one value per row (a reduction's result, a scale) take no part in it. */
enum kd_layout {
    KD_LAYOUT_ALIGNED, /* dense, and in every tensor each dense run starts on 16 bytes; it may end anywhere */
    KD_LAYOUT_DENSE,   /* cols is one dimension, and inner (or cols, if inner is 1) has stride 1 everywhere */
    KD_LAYOUT_STRIDED
};

/* Row ops have the sizes of their kd_space. Elementwise ops and quantize have the tensor's own: its last
 * axis as cols, and the others as rows. */
enum { KD_KEY_ROWS = KD_COMMON_KEYS, KD_KEY_COLS, KD_KEY_INNER, KD_ROW_KEYS };

/* The words of a key that gives an optional tensor's type. */
enum kd_optional_type { KD_TYPE_NONE, KD_TYPE_F32, KD_TYPE_F16, KD_TYPE_BF16 };

enum { KD_KEY_M = KD_COMMON_KEYS, KD_KEY_N, KD_KEY_K, KD_KEY_BATCH, KD_GEMM_KEYS };

#endif
