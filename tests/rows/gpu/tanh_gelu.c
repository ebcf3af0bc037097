/* The shipped formula on f32 and on pairs of f16, small enough to build at every optimisation level. */
#include "../points.h"
#include "arch/activation.h"

typedef _Float16 f16x2 __attribute__((ext_vector_type(2)));

typedef struct arguments {
    KD_GLOBAL points *points;
} arguments;

KD_KERNEL(tanh_gelu, POINTS, 1, arguments) {
    KD_GLOBAL float *single = &args->points->single[kd_thread()];
    KD_GLOBAL f16x2 *pair = (KD_GLOBAL f16x2 *)args->points->paired[kd_thread()];
    *single = kd_activate(KD_CURVE_TANH, false, *single);
    *pair = __builtin_convertvector(
        (kd_f32x2){kd_activate(KD_CURVE_TANH, false, pair->x), kd_activate(KD_CURVE_TANH, false, pair->y)},
        f16x2);
}
