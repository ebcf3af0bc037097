#ifndef KD_OPS_GEMM_I8_CANONICAL_H
#define KD_OPS_GEMM_I8_CANONICAL_H

#include "gemm/args.h"
#include "ops/operand.h"

/* Checks that the operands' shapes agree, and reduces them to the work's matrices and the problem's keys.
 * Both must start as zero, apart from their options. */
kd_status kd_canonical_gemm(const kd_operand *operands, kd_gemm_work *work, kd_problem *problem);

#endif
