/* gelu and gelu_backward, as their kernels receive them. */
#ifndef KD_GELU_ARGS_H
#define KD_GELU_ARGS_H

#include "rows/plan.h"

/* gelu_backward has dy, whose value is its dtype, in place of gate. */
enum { KD_KEY_FORM = KD_ROW_KEYS, KD_KEY_GATE };

/* Both directions multiply a function of x by a factor: the optional gate, or dy. */
enum { KD_GELU_X, KD_GELU_OUT, KD_GELU_FACTOR };
KD_LAST_OPERAND(KD_GELU_FACTOR);

typedef struct kd_gelu_work {
    kd_space space; /* cols is one dimension and inner is 1; dense tensors arrive as a single row */
    kd_blend blend;
    int32_t form;
} kd_gelu_work;

/* The two directions share their kernels: this is added to the form for the backward one. */
enum { KD_GELU_SLOPE = 4 };

/* Runs the statement with a form's `curve` and `slope` as constants. */
#define KD_WITH_CURVE(form, ...)                          \
    switch (form) {                                       \
        KD_CURVE_CASE(KD_CURVE_ERF, false, __VA_ARGS__)   \
        KD_CURVE_CASE(KD_CURVE_TANH, false, __VA_ARGS__)  \
        KD_CURVE_CASE(KD_CURVE_QUICK, false, __VA_ARGS__) \
        KD_CURVE_CASE(KD_CURVE_ERF, true, __VA_ARGS__)    \
        KD_CURVE_CASE(KD_CURVE_TANH, true, __VA_ARGS__)   \
        KD_CURVE_CASE(KD_CURVE_QUICK, true, __VA_ARGS__)  \
    default: __builtin_unreachable();                     \
    }
#define KD_CURVE_CASE(which, backward, ...)      \
    case (which) + (backward) * KD_GELU_SLOPE: { \
        const enum kd_curve curve = which;       \
        const bool slope = backward;             \
        __VA_ARGS__;                             \
        break;                                   \
    }

/* The GPU kernels, in the columns that rows/plan.h explains. */
#define KD_GELU_VARIANTS(X)                                                                           \
    X(packed_16, KD_MAP, 16, 80,                                                                      \
      "takes 16 elements a thread, and loads a second input along with the first")                    \
    X(packed_32, KD_MAP, 32, 80, "takes 32 elements a thread; the quickest for one input of 16 bits") \
    X(strided, KD_STRIDED, 4, 64, "takes any strides")

KD_ROW_CALL(kd_gelu_call, kd_gelu_work);

#endif
