/* What the references of the row ops and the elementwise ops share. */
#ifndef KD_CONFORMANCE_ROWS_H
#define KD_CONFORMANCE_ROWS_H

#include "draw.h"
#include "expect.h"
#include "problem.h"

enum { KD_CODES_BLOCK = 32 };

/* A shape within the budget that has a last axis, which is a multiple of `step`. */
kd_shape kd_draw_rows(kd_case *c, int64_t step);

enum { KD_TILED_SHAPES = 12, KD_LONG_TILED_CASES = 40 * KD_TILED_SHAPES };

/* A packed shape that fills a few tiles of shared memory, with c->axes on its middle axis. Those after the
 * first KD_TILED_SHAPES are drawn around them. */
kd_shape kd_tiled_shape(kd_case *c, int variant);

/* Declares a vector with an element for each column of `shape`. */
void kd_input_per_column(kd_case *c, int slot, int32_t dtype, kd_shape shape);

/* Declares q and q_scale, for results of `shape`. */
void kd_output_codes(kd_case *c, kd_shape shape);

/* States a row of the codes in slot `q`, and of their scales in the next. `spare` is as long as `results`. */
void kd_expect_codes(kd_case *c, int q, int64_t row, const kd_truth *results, kd_truth *spare);

/* The `expect` of a spec that has a `row`. Rows run along c->axes. If the op has beta, this applies it and
 * alpha; and it states q and q_scale. */
void kd_expect_rows(kd_case *c);

/* The `draw` of an op that maps each element of input 0, and of input 2 if it has one, to output 1. */
void kd_draw_elementwise(kd_case *c);

#endif
