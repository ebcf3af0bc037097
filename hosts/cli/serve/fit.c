#include "serve/fit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* llama.cpp keeps tables of embeddings in host memory, and by default loads no weights that predict further
 * tokens. Without an output matrix, a copy of the token embeddings serves as one. */
static uint64_t device_bytes(const gguf_model *model) {
    uint64_t layers = 0, output = 0, token_embeddings = 0;
    for (size_t i = 0; i < model->tensor_count; i++) {
        const gguf_tensor *tensor = &model->tensors[i];
        if (!strcmp(tensor->name, "output.weight"))
            output = tensor->bytes;
        else if (!strcmp(tensor->name, "token_embd.weight"))
            token_embeddings = tensor->bytes;
        else if (!strstr(tensor->name, "embd") && !strstr(tensor->name, "nextn"))
            layers += tensor->bytes;
    }
    return layers + (output ? output : token_embeddings);
}

/* As -ngl counts them: the blocks, and the output layer. */
static int64_t count_layers(const gguf_model *model) {
    int64_t last_block = -1;
    for (size_t i = 0; i < model->tensor_count; i++) {
        const char *name = model->tensors[i].name;
        int64_t block = strncmp(name, "blk.", 4) ? -1 : (int16_t)strtol(name + 4, NULL, 10);
        last_block = block > last_block ? block : last_block;
    }
    return last_block + 2;
}

static bool wants_every_layer(const gguf_model *model, const char *layers) {
    int64_t count;
    if (!layers || !strcmp(layers, "all"))
        return true;
    return parse_integer(layers, &count) && count >= count_layers(model);
}

int check_fit(const gguf_model *model, const server_options *given, const cards *chosen) {
    if (given->layers &&
        !strcmp(given->layers, "0")) /* the backend, which then gets no work, cannot say so */
        warn("with -ngl 0, the whole model stays on the CPU");
    if (chosen->has_others || given->placement || !wants_every_layer(model, given->layers))
        return 0;
    uint64_t needed_mib = device_bytes(model) >> 20;
    if (needed_mib <= chosen->free_mib) {
        warn("every layer goes on %s, with %" PRIu64 " MiB of weights", text_of(&chosen->names), needed_mib);
        return 0;
    }
    return fail(
        "%s is too large: its weights take %" PRIu64 " MiB, and %" PRIu64 " MiB are free on %s. Take a "
        "smaller quantization, or leave part of it on the CPU, which is slow, with -ngl auto or --cpu-moe",
        model->first_part, needed_mib, chosen->free_mib, text_of(&chosen->names));
}
