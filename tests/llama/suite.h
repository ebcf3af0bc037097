/* The backend's own objects, under the real ggml, on sim:gfx906. */
#ifndef KD_TEST_GGML_SUITE_H
#define KD_TEST_GGML_SUITE_H

#include "device.h"
#include "support/suite.h"

/* Made anew for each test. */
typedef struct ggml_fixture {
    gg_device *device;
    ggml_backend_t backend, cpu;
    struct ggml_context *context; /* its tensors have no memory at first */
    kd_api api;                   /* the table that the backend calls, for a test to alter */
    char log[4096];               /* ggml's warnings and errors */
} ggml_fixture;

extern ggml_fixture fixture;

TCase *fixture_case(const char *name);
TCase *graph_tests(void), *memory_tests(void), *recurrent_tests(void), *scheduling_tests(void),
    *stream_tests(void), *thread_tests(void);

struct ggml_cgraph *graph_of(struct ggml_tensor *result);

/* A layer with experts, as llama.cpp builds it. The family is q for Qwen3, o for gpt-oss, d for DeepSeek's
 * routing with merged gate and up, or s for f16 weights and a sort that is needed whole. The others differ
 * from q: p and w make the scores or the chosen ones an output, t has a temperature, a sorts upwards, and r
 * adds the slots in another order. */
struct ggml_tensor *expert_layer(struct ggml_cgraph *graph, struct ggml_tensor *x, char family);

/* Attention with its projections. The family is L for Llama, B for gpt-oss, N for Qwen3, G for Gemma 3, V for
 * Gemma 4 or P for Phi-3; or it is Llama's with:
 *
 *     H  Hadamard transforms      I  M-RoPE, YaRN and divisors    R  another rope for K
 *     M  V in another format      S  a scale for each matrix      O  K as an output
 *     U  Q8_0 caches that were uploaded, and so have planes */
struct ggml_tensor *attention_layer(struct ggml_cgraph *graph, struct ggml_tensor *x, char family);

/* The steps that the graph compiles to: each one's op, and after a + what was fused into it. */
void expect_steps(const struct ggml_cgraph *graph, const char *expected);

/* Within 1% of the reference's length. */
void expect_close(const struct ggml_tensor *tensor, const struct ggml_tensor *reference);

/* The caller frees them. */
float *floats_of(const struct ggml_tensor *tensor);

#endif
