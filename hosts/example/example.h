/* What example.c, which drives the plugin, shares with reference.c, which checks it. */
#ifndef KD_EXAMPLE_H
#define KD_EXAMPLE_H

#include <kerndial/kerndial.h>
#include <stddef.h>

/* A dense matrix on the device, and its copy on the host. */
typedef struct matrix {
    kd_tensor view;
    void *host;
    size_t bytes;
} matrix;

/* One op of the model. Each op uses the operands that it needs. */
typedef struct step {
    const char *name;
    const struct op *op;
    matrix *x, *x_scale, *weights, *weight_scale, *gate, *residual;
    matrix *y, *y_scale, *index;
} step;

/* The worst relative error in one row of a step's output, against float64 on the host's copies. */
double quantize_error(const step *of, int64_t row);
double gemm_error(const step *of, int64_t row);
double gelu_error(const step *of, int64_t row);
double softmax_error(const step *of, int64_t row);
double argmax_error(const step *of, int64_t row);

#endif
