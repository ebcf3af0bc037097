/* The AMD GEMM kernels on the simulator: what their machine code does, beyond giving right results. */
#ifndef KD_TEST_AMD_SUITE_H
#define KD_TEST_AMD_SUITE_H

#include "support/simulator.h"

typedef struct gemm_shape {
    int64_t m, n, k;
    bool blocked, packed;
    bool transposed;    /* both a and b */
    const char *kernel; /* NULL for the choice of the shipped config */
} gemm_shape;

typedef struct gemm_counts {
    char label[512]; /* the problem and the kernel, for messages */
    kd_choice choice;
    kdsim_counts gemm; /* of the first launch */
    kdsim_counts all;  /* with the split-K reduction */
    kdsim_traffic weights;
} gemm_counts;

/* Counts do not depend on the data, so it stays the garbage that new memory holds. Without columns it has
 * none. */
kd_tensor new_matrix(kd_context *context, int32_t dtype, int64_t rows, int64_t cols);
int64_t matrix_bytes(const kd_tensor *matrix);

/* These two go around a call that fills in counts->choice. The second also frees the tensors and the context.
 */
void start_counts(int sampled_workgroups, const kd_tensor *weights);
void finish_counts(kd_context *context, const char *arch, const kd_tensor *tensors, int count,
                   gemm_counts *counts);

/* Runs a few workgroups of a GEMM with both scales, a bias and f32 output, and scales their counts up. */
gemm_counts count_gemm(const char *arch, gemm_shape shape);

/* The same for one workgroup of gemm_quant. `weights` is the traffic of the plane of codes. */
gemm_counts count_quant(const char *arch, int32_t format, gemm_shape shape);

void add_attention_tests(Suite *suite);
void add_count_tests(Suite *suite);
void add_float_tests(Suite *suite);
void add_format_tests(Suite *suite);
void add_instruction_tests(Suite *suite);
void add_matrix_tests(Suite *suite);
void add_model_tests(Suite *suite);
void add_scale_tests(Suite *suite);
void add_slice_tests(Suite *suite);

#endif
