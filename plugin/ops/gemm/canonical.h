#ifndef KD_OPS_GEMM_CANONICAL_H
#define KD_OPS_GEMM_CANONICAL_H

#include "gemm/args.h"
#include "ops/call.h"

/* Checks that the operands' shapes agree, and reduces them to the work's matrices and the problem's keys.
 * The work must start as zero. */
kd_status kd_canonical_gemm(kd_op_call *call, kd_gemm_work *work);

#endif
