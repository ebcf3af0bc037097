/* ggml's tensors as kerndial's, whose axes run the other way. */
#ifndef KD_GGML_VIEWS_H
#define KD_GGML_VIEWS_H

#include <ggml.h>
#include <kerndial/tensor.h>

bool is_floating(const struct ggml_tensor *tensor);

/* Of rank 4, for floating and integer types. NULL gives an absent tensor. */
kd_tensor view_of(const struct ggml_tensor *tensor);

/* The two planes of a Q8_0 or Q4_0 tensor. */
kd_tensor view_of_codes(const struct ggml_tensor *tensor);
kd_tensor view_of_scales(const struct ggml_tensor *tensor);

/* With a 32nd of its last length. */
kd_tensor view_per_block(kd_tensor view);

/* The last `rank` axes; the others must have length 1. */
kd_tensor view_trailing(kd_tensor view, int rank);

/* Makes two axes of one, the second `inner` long. */
void view_split(kd_tensor *view, int axis, int64_t inner);

bool view_is_dense(const kd_tensor *view);
int64_t view_elements(const kd_tensor *view);
bool views_equal(const kd_tensor *a, const kd_tensor *b);

/* Whether the spans from their first to their last bytes meet. */
bool views_overlap(const kd_tensor *a, const kd_tensor *b);

#endif
