/* Elements of every type, read and written on the host. */
#ifndef KD_CONFORMANCE_NUMBER_H
#define KD_CONFORMANCE_NUMBER_H

#include <kerndial/tensor.h>
#include <stdbool.h>

static inline bool kd_is_floating(int32_t dtype) {
    return dtype == KD_F32 || dtype == KD_F16 || dtype == KD_BF16;
}

double kd_decode(int32_t dtype, const void *data, int64_t index);

/* Floating types round to f32 and then to their own precision. For an integer type `value` must fit. */
void kd_encode(int32_t dtype, void *data, int64_t index, double value);

/* The ends of a type's finite range. */
double kd_largest(int32_t dtype);
double kd_lowest(int32_t dtype);

/* One unit in the last place of a floating type, at `value`. */
double kd_spacing(int32_t dtype, double value);

#endif
