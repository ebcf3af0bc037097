/* Checks that the ops on block formats share. Each message names the argument. */
#ifndef KD_OPS_PLANES_CHECKS_H
#define KD_OPS_PLANES_CHECKS_H

#include "formats/layout.h"
#include "ops/operand.h"

enum { KD_LONGEST_WEIGHT_ROW = 1 << 23 };

/* Refuses a row of weights that is not whole blocks, or is too long. `name` is that of its length. */
kd_status kd_check_weight_row(int32_t format, const char *name, int64_t length);

/* Checks that the planes are those of rows of `length` weights, and that each is aligned. Along the last
 * `in_step` axes before the rows' own, they must lie the same number of blocks apart. */
kd_status kd_check_planes(int32_t format, const kd_operand *const planes[KD_PLANES], int64_t length,
                          int in_step);

kd_status kd_check_codebook(int32_t format, const kd_operand *codebook);

#endif
