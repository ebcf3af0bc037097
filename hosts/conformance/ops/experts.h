/* What the cases and the reference of gemm_experts and gemm_glu share. A dense gemm_glu is declared with one
 * slot and one expert, whose axes are hidden. */
#ifndef KD_CONFORMANCE_EXPERTS_H
#define KD_CONFORMANCE_EXPERTS_H

#include "ops/planes.h"
#include "ops/rows.h"

enum { A, C, A_SCALE, CODES, EXTRA, SCALES, CODEBOOK, IDS, BIAS, MIX, RESIDUAL, Q = MIX, Q_SCALE };
enum { BLOCK = 32 };

static inline bool is_glu(const kd_case *c) {
    return c->op == &kd_op_gemm_glu;
}

static inline bool mixes(const kd_case *c) {
    return !is_glu(c) && c->tensor[MIX];
}

static inline bool has_blocks(const kd_case *c) {
    return c->tensor[CODES]->dtype == KD_U8;
}

static inline int32_t *format_of(kd_case *c) {
    return is_glu(c) ? &c->args.gemm_glu.format : &c->args.gemm_experts.format;
}

static inline int32_t *precision_of(kd_case *c) {
    return is_glu(c) ? &c->args.gemm_glu.precision : &c->args.gemm_experts.precision;
}

static inline kd_weights weights_of(kd_case *c) {
    return (kd_weights){*format_of(c), {CODES, EXTRA, SCALES}, CODEBOOK};
}

void kd_expect_experts(kd_case *c);

#endif
