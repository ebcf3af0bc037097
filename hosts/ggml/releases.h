/* The backend is written for ggml 1.0.0 and builds from 0.12.0 on, since distributions package llama.cpp
 * late. A feature counts from the oldest tested release that has it. Without it, an op is left to the CPU. */
#ifndef KD_GGML_RELEASES_H
#define KD_GGML_RELEASES_H

#include <ggml.h>

#define GGML_IS_AT_LEAST(major, minor) (KD_GGML_MAJOR * 1000 + KD_GGML_MINOR >= (major) * 1000 + (minor))

#if !GGML_IS_AT_LEAST(0, 12)
#error "the backend needs ggml 0.12.0 or later: update llama.cpp"
#endif

#if !GGML_IS_AT_LEAST(1, 0)
#define ggml_prec_get_src(product, index) ((enum ggml_prec)(product)->op_params[2 + (index)])
#endif

#if !GGML_IS_AT_LEAST(0, 27)
#define GGML_PREC_UNDEFINED 0
#define GGML_PREC_Q8 30
#endif

#endif
