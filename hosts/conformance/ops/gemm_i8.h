/* The GEMM's reference and its cases. Every tensor has c's rank, and hides the axes that the ABI leaves
 * out. */
#ifndef KD_CONFORMANCE_GEMM_I8_H
#define KD_CONFORMANCE_GEMM_I8_H

#include "case.h"

enum { A, B, C, A_SCALE, B_SCALE, A_ZERO, B_SUM, BIAS, RESIDUAL };
enum { BLOCK = 32 };

void kd_gemm_expect(kd_case *c);

/* Gives b_sum, if the case has one, the sums of b's rows. */
void kd_gemm_sum_weights(kd_case *c);

/* Random codes, and terms that bring the results to a useful size. */
void kd_gemm_fill(kd_case *c);

extern const kd_family kd_gemm_families[];

#endif
