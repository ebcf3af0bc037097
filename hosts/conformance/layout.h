/* Gives a case its tensors, and decides where their elements lie. */
#ifndef KD_CONFORMANCE_LAYOUT_H
#define KD_CONFORMANCE_LAYOUT_H

#include "case.h"

/* These choose strides, alignment and edge, by the case's arrangement. */
kd_buffer *kd_input(kd_case *c, int slot, int32_t dtype, kd_shape shape);
kd_buffer *kd_output(kd_case *c, int slot, int32_t dtype, kd_shape shape);

/* Row-major without gaps, whatever the arrangement. Only its edge is drawn. */
kd_buffer *kd_packed(kd_case *c, int slot, int32_t dtype, kd_shape shape, bool output);

/* Gives `axis`, which must be outermost, a huge stride on the device, and next to no room on the host. */
void kd_reach_far(kd_buffer *buffer, int axis, int64_t stride);

#endif
