/* A small GEMM on any device, with its own stream and memory, and the bits that it must give. */
#ifndef KD_TEST_CONFIG_GEMM_H
#define KD_TEST_CONFIG_GEMM_H

#include "support.h"

enum { GEMM_M = 4, GEMM_N = 16, GEMM_K = 64 };

#define GEMM_PROBLEM "gemm_i8 m=4 n=16 k=64"

typedef struct gemm {
    kd_context *context;
    kd_stream stream;
    struct gemm_memory *memory; /* on the device */
    float expected[GEMM_M][GEMM_N];
} gemm;

gemm gemm_create(kd_context *context, unsigned seed);
void gemm_destroy(gemm *work);

/* These three assert nothing, so any thread or forked child may call them. */

/* Puts the first `rows` rows on the stream. `call` may bring a kernel, flags and a choice. */
kd_status gemm_issue(gemm *work, int rows, kd_call call);
bool gemm_result_is_right(gemm *work);

/* Runs all rows, and tells whether every bit was right. */
bool gemm_run(gemm *work, kd_choice *choice);

/* Sets `name` to the next kernel, counting from *index, that starts with `prefix` and takes the problem. */
bool next_gemm_kernel(kd_context *context, const char *prefix, int *index, const char **name);

#endif
