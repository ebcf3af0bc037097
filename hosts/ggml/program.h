/* The calls that compute one ggml graph. They point to device memory alone, so they outlive the graph, and
 * two programs with the same bytes do the same. */
#ifndef KD_GGML_PROGRAM_H
#define KD_GGML_PROGRAM_H

#include "device.h"

enum gg_op {
    STEP_NORM,
    STEP_ELEMENTWISE,
    STEP_GELU,
    STEP_SOFTMAX,
    STEP_ROPE,
    STEP_GATHER,
    STEP_SCATTER,
    STEP_QUANTIZE,
    STEP_GEMM_I8,
    STEP_GEMM_FLOAT
};

/* A tensor of rank 0 is absent. */
typedef struct gg_step {
    kd_tensor out, x;
    kd_tensor other;       /* the weight, b, gate, mask, positions or indices */
    kd_tensor other_scale; /* b's scales, or rope's divisors */
    kd_tensor bias, residual;
    /* Activations in the scratch memory: gemm_i8 reads them, and the others write them. */
    kd_tensor q, q_scale;
    int32_t op;     /* enum gg_op */
    int32_t option; /* the op's kind, op, form, pairs or act */
    int32_t dims;
    float scale, alpha, eps, base, yarn_mix, yarn_low, yarn_high;
} gg_step;

typedef struct gg_program {
    gg_step *steps; /* from malloc */
    int count;
} gg_program;

bool programs_equal(const gg_program *a, const gg_program *b);

/* Stops at the first call that fails, and logs why. */
kd_status program_run(const gg_program *program, const gg_device *device, const kd_call *call);

#endif
