#ifndef KD_OPS_GEMM_FLOAT_KEYS_H
#define KD_OPS_GEMM_FLOAT_KEYS_H

#include "ops/keys.h"

/* The keys are gemm_i8's up to batch, and then b's dtype. The work is a kd_gemm_work with a, b and c
 * alone. */
enum { KD_KEY_B_TYPE = KD_KEY_BATCH + 1, KD_GEMM_FLOAT_KEYS };

#endif
