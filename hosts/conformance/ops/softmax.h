/* What the cases of softmax and of its backward op share. */
#ifndef KD_CONFORMANCE_SOFTMAX_H
#define KD_CONFORMANCE_SOFTMAX_H

#include "case.h"

/* In place. +inf gives NaN there and -inf elsewhere; a NaN, or only -inf, gives NaN throughout. */
void kd_log_softmax(double *z, int64_t count);

enum { KD_SOFTMAX_IMAGE_CASES = 12 };

/* A 4-D shape with a vector or a scalar width. Sets an algorithm, and the axes of a channel or an
 * instance. */
kd_shape kd_softmax_image_case(kd_case *c, int variant, int32_t *algo);

#endif
