/* Whether strided views share memory. Views that merely interleave, as two column ranges of one matrix, do
 * not. The tensors must be valid and not empty. A case too tangled to settle quickly counts as an overlap. */
#ifndef KD_OPS_OVERLAP_H
#define KD_OPS_OVERLAP_H

#include <kerndial/tensor.h>
#include <stdbool.h>

bool kd_overlap(const kd_tensor *a, const kd_tensor *b);
bool kd_overlaps_itself(const kd_tensor *tensor);

#endif
