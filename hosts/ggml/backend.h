/* A stream that computes ggml's graphs. */
#ifndef KD_GGML_BACKEND_H
#define KD_GGML_BACKEND_H

#include "device.h"

/* NULL, with the reason logged, if the device cannot be used. */
ggml_backend_t backend_create(gg_device *device);

bool backend_is_ours(ggml_backend_t handle);

/* llama.cpp's -t or -tb, whichever applies to the next graph. KERNDIAL_THREADS overrides both. */
void backend_set_threads(ggml_backend_t handle, int threads);

/* The context and the stream of one that is ours. */
kd_rank backend_rank(ggml_backend_t handle);

#endif
