/* The activations in float64, for the references of gelu and of the GEMM. */
#ifndef KD_CONFORMANCE_GELU_H
#define KD_CONFORMANCE_GELU_H

#include "expect.h"

/* Below this magnitude a result counts as the tail, and has the wider relative bound. */
#define KD_GELU_TAIL 1e-3
#define KD_GELU_TAIL_ERROR 1e-4

static inline double kd_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* `form` is an enum kd_gelu_form. */
kd_truth kd_gelu_truth(int32_t form, double x);

#endif
