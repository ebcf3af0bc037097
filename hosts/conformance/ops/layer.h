/* What the references of the layer ops share. */
#ifndef KD_CONFORMANCE_LAYER_H
#define KD_CONFORMANCE_LAYER_H

#include "draw.h"
#include "expect.h"
#include "problem.h"

enum { KD_CODES_BLOCK = 32 };

/* A shape within the budget that has a last axis, which is a multiple of `step`. */
kd_shape kd_draw_lines(kd_case *c, int64_t step);

/* Declares a vector with an element for each column of `shape`. */
void kd_input_per_column(kd_case *c, int slot, int32_t dtype, kd_shape shape);

/* Declares q in `slot` and q_scale in the next, for results of `shape`. */
void kd_output_codes(kd_case *c, int slot, kd_shape shape);

/* States one row of those two, if the case has them, from the truths of the floating result. */
void kd_expect_codes(kd_case *c, int slot, int64_t row, const kd_truth *results, kd_truth *spare);

#endif
