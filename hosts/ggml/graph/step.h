/* One call of the plugin. A step holds its arguments by value and points to device memory alone, so it
 * outlives its graph, and two steps with the same bytes do the same. */
#ifndef KD_GGML_STEP_H
#define KD_GGML_STEP_H

#include <kerndial/kerndial.h>
#include <stddef.h>

enum gg_op {
    STEP_NORM,
    STEP_ELEMENTWISE,
    STEP_GELU,
    STEP_SOFTMAX,
    STEP_ROPE,
    STEP_GATHER,
    STEP_GATHER_QUANT,
    STEP_SCATTER,
    STEP_QUANTIZE,
    STEP_GEMM_QUANT,
    STEP_GEMM_FLOAT,
    STEP_FALLBACK /* no call: ggml's CPU code computes a node */
};

typedef struct gg_weights {
    kd_tensor planes[KD_PLANES], codebook;
} gg_weights;

/* The fields are those of the ABI's structs. Each op has its output first, then its other tensors, and then
 * its numbers. A tensor of rank 0 is absent. */
typedef struct gg_step {
    int64_t op; /* enum gg_op, as wide as it takes to leave no padding */
    union {
        kd_tensor tensors[10]; /* the first step_tensor_count of them */
        kd_tensor output;
        struct {
            kd_tensor y, x, weight, bias, q, q_scale;
            float eps;
            int32_t kind;
        } norm;
        struct {
            kd_tensor y, a, b, q, q_scale;
            float alpha;
            int32_t op;
        } elementwise;
        struct {
            kd_tensor y, x, gate;
            int32_t form;
        } gelu;
        struct {
            kd_tensor y, x, mask;
            float scale;
        } softmax;
        struct {
            kd_tensor y, x, positions, divisors;
            float scale, alpha, base, yarn_mix, yarn_low, yarn_high;
            int32_t dims, pairs;
        } rope;
        struct {
            kd_tensor y, x, indices;
        } indexed;
        struct {
            kd_tensor q, x, scale;
        } quantize;
        struct {
            kd_tensor y, indices;
            gg_weights weights;
            int32_t format;
        } gather_quant;
        struct {
            kd_tensor c, a, a_scale, bias, residual;
            gg_weights weights;
            int32_t format, act;
        } gemm_quant;
        struct {
            kd_tensor c, a, b;
        } gemm_float;
        struct {
            int32_t node; /* its index in the graph */
        } fallback;
    };
} gg_step;

_Static_assert(sizeof(gg_step) == offsetof(gg_step, tensors) + sizeof(gg_step){0}.tensors,
               "lengthen `tensors`, which must span every op's arguments");

int step_tensor_count(const gg_step *step);

/* Not for STEP_FALLBACK. */
kd_status step_run(const gg_step *step, kd_context *context, const kd_call *call);

#endif
