/* Nodes that come to a device although the plugin cannot compute them: those that write into its memory, such
 * as a quantized KV cache, and whatever an RPC client sends. ggml's CPU code computes them on copies. */
#ifndef KD_GGML_FALLBACK_H
#define KD_GGML_FALLBACK_H

#include "device.h"

typedef struct gg_fallback {
    ggml_backend_t cpu; /* made on first use */
    bool reported[GGML_OP_COUNT];
} gg_fallback;

bool fallback_computes(const struct ggml_tensor *node);

/* The node's sources must be ready. Warns once for each op. False, with the reason logged, on failure. */
bool fallback_run(gg_fallback *fallback, const gg_device *device, struct ggml_tensor *node);

#endif
