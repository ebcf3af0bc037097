/* Takes a model through what a server does, with fixed tokens, and writes every logit to standard output as
 * f32: a prompt, single tokens, a sequence saved and restored, and a context shift. Without options it has
 * llama.cpp's defaults. */
#include <ggml-rpc.h>
#include <llama.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PROMPT_TOKENS = 5, DECODED_TOKENS = 3, SHIFT = 2 };

typedef struct session {
    struct llama_context *context;
    int sequences, vocabulary;
    llama_pos position;
    unsigned tokens_drawn;
} session;

static void process(session *run, enum llama_process_type type, int tokens) {
    struct llama_batch_ext *batch = llama_batch_ext_init(run->context);
    for (int sequence = 0; sequence < run->sequences; sequence++) {
        for (llama_pos position = run->position; position < run->position + tokens; position++) {
            llama_token token = (llama_token)(++run->tokens_drawn * 37 % (unsigned)run->vocabulary);
            int32_t index = llama_batch_ext_add_token(batch, sequence, token);
            GGML_ASSERT(
                llama_batch_ext_set_pos(batch, index, (llama_pos[]){position, position, position, 0}));
            GGML_ASSERT(llama_batch_ext_set_output_logits(batch, index, true));
        }
    }
    GGML_ASSERT(llama_process(run->context, type, batch) == 0);
    llama_batch_ext_free(batch);
}

static void decode(session *run, int tokens) {
    process(run, LLAMA_PROCESS_TYPE_DECODE, tokens);
    run->position += tokens;
    for (int i = 0; i < run->sequences * tokens; i++)
        fwrite(llama_get_logits_ith(run->context, i), sizeof(float), (size_t)run->vocabulary, stdout);
}

/* The first sequence takes the place of the last, which may be itself. */
static void save_and_restore(const session *run) {
    size_t bytes = llama_state_seq_get_size(run->context, 0);
    uint8_t *state = malloc(bytes);
    GGML_ASSERT(state && llama_state_seq_get_data(run->context, state, bytes, 0) == bytes);
    GGML_ASSERT(llama_memory_seq_rm(llama_get_memory(run->context), run->sequences - 1, -1, -1));
    GGML_ASSERT(llama_state_seq_set_data(run->context, state, bytes, run->sequences - 1) == bytes);
    free(state);
}

static void shift_context(session *run) {
    llama_memory_t memory = llama_get_memory(run->context);
    for (int sequence = 0; sequence < run->sequences; sequence++) {
        llama_memory_seq_rm(memory, sequence, 1, 1 + SHIFT);
        llama_memory_seq_add(memory, sequence, 1 + SHIFT, -1, -SHIFT);
    }
    run->position -= SHIFT;
}

static void converse(struct llama_model *model, struct llama_context_params options) {
    session run = {llama_init_from_model(model, options), (int)options.n_seq_max,
                   llama_vocab_n_tokens(llama_model_get_vocab(model))};
    GGML_ASSERT(run.context);
    if (llama_model_has_encoder(model))
        process(&run, LLAMA_PROCESS_TYPE_ENCODE, PROMPT_TOKENS);
    decode(&run, PROMPT_TOKENS);
    for (int i = 0; i < DECODED_TOKENS; i++)
        decode(&run, 1);
    if (llama_get_memory(run.context)) {
        save_and_restore(&run);
        if (llama_memory_can_shift(llama_get_memory(run.context)))
            shift_context(&run);
        decode(&run, 1);
    }
    llama_free(run.context);
}

static enum ggml_type type_named(const char *name) {
    for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++)
        if (ggml_type_name(type) && !strcmp(ggml_type_name(type), name))
            return type;
    GGML_ABORT("no type is named %s", name);
}

int main(int argc, char **argv) {
    struct llama_model_params model_options = llama_model_default_params();
    struct llama_context_params options = llama_context_default_params();
    options.n_threads = options.n_threads_batch = 1;
    ggml_backend_load_all();
    for (int option; (option = getopt(argc, argv, "k:v:f:s:ul:tr:")) != -1;) {
        switch (option) {
        case 'k': options.type_k = type_named(optarg); break;
        case 'v': options.type_v = type_named(optarg); break;
        case 'f':
            options.flash_attn_type =
                strcmp(optarg, "on") ? LLAMA_FLASH_ATTN_TYPE_DISABLED : LLAMA_FLASH_ATTN_TYPE_ENABLED;
            break;
        case 's': options.n_seq_max = (uint32_t)strtoul(optarg, NULL, 10); break;
        case 'u': options.kv_unified = true; break;
        case 'l': model_options.n_gpu_layers = (int32_t)strtol(optarg, NULL, 10); break;
        case 't': model_options.split_mode = LLAMA_SPLIT_MODE_TENSOR; break;
        case 'r': ggml_backend_register(ggml_backend_rpc_add_server(optarg)); break;
        default: return EXIT_FAILURE;
        }
    }
    if (optind != argc - 1) {
        fprintf(stderr,
                "usage: llama-logits [-k TYPE] [-v TYPE] [-f on|off] [-s SEQUENCES] [-u] [-l LAYERS] [-t] "
                "[-r RPC_SERVER] MODEL\n");
        return EXIT_FAILURE;
    }
    struct llama_model *model = llama_model_load_from_file(argv[optind], model_options);
    GGML_ASSERT(model);
    converse(model, options);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
