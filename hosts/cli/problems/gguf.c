#include "problems/gguf.h"

#include "text.h"

#include <string.h>

/* The others are looked up, convolved, or applied by element. */
static bool is_multiplied(const char *name, const int64_t *lengths) {
    static const char *const others[] = {"embd", "token_types", "rel_b", "conv", "norm", "lerp"};
    for (int i = 0; i < COUNT(others); i++)
        if (strstr(name, others[i]))
            return false;
    return ends_with(name, ".weight") && lengths[1] > 1;
}

static void add_tensor(const gguf_tensor *tensor, model_shapes *shapes) {
    const char *name = tensor->name;
    const int64_t *lengths = tensor->lengths;
    if (!lengths[0] || !lengths[1] || !lengths[2] || !lengths[3])
        return;
    weight_shape weight = {lengths[1], lengths[0], lengths[2] * lengths[3], tensor->type};
    if (strstr(name, "exps")) {
        weight.experts = weight.batch;
        weight.batch = 1;
        weight.role = strstr(name, "down")      ? EXPERT_DOWN
                      : strstr(name, "gate_up") ? EXPERT_GATE_AND_UP
                                                : EXPERT_UP;
    }
    /* Without an output matrix, the embeddings serve as one. */
    if (!strcmp(name, "output.weight") || (!strcmp(name, "token_embd.weight") && !shapes->logits.n))
        shapes->logits = weight;
    else if (is_multiplied(name, lengths))
        add_weight(shapes, weight);
}

int read_gguf_shapes(const char *path, model_shapes *shapes) {
    gguf_model model;
    int status = read_gguf(path, "libggml-base.so.1", &model);
    for (size_t i = 0; i < model.tensor_count; i++)
        add_tensor(&model.tensors[i], shapes);
    shapes->slots = model.slots;
    free_gguf(&model);
    TRY(status);
    return shapes->layer_count || shapes->logits.n ? 0 : fail("%s holds no weight matrices", path);
}
