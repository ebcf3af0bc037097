#include "serve/options.h"

#include <stdlib.h>
#include <string.h>

typedef struct option_names {
    const char *variable, *flags[3];
    bool is_switch;
    size_t field;
} option_names;

#define FIELD(name) .field = offsetof(server_options, name)
static const option_names known[] = {
    {NULL, {"-m", "--model"}, FIELD(model)},
    {"LLAMA_ARG_DEVICE", {"-dev", "--device"}, FIELD(devices)},
    {"LLAMA_ARG_HOST", {"--host"}, FIELD(host)},
    {"LLAMA_ARG_PORT", {"--port"}, FIELD(port)},
    {"LLAMA_ARG_REUSE_PORT", {"--reuse-port"}, .is_switch = true, FIELD(reuse_port)},
    {"LLAMA_ARG_RPC", {"--rpc"}, FIELD(rpc)},
    {"LLAMA_ARG_N_GPU_LAYERS", {"-ngl", "--gpu-layers", "--n-gpu-layers"}, FIELD(layers)},
    {"LLAMA_ARG_FIT", {"-fit", "--fit"}, FIELD(fit)},
    {"LLAMA_ARG_CPU_MOE", {"-cmoe", "--cpu-moe"}, .is_switch = true, FIELD(placement)},
    {"LLAMA_ARG_N_CPU_MOE", {"-ncmoe", "--n-cpu-moe"}, FIELD(placement)},
    {"LLAMA_ARG_N_CPU_FFN", {"-ncffn", "--n-cpu-ffn"}, FIELD(placement)},
    {"LLAMA_ARG_OVERRIDE_TENSOR", {"-ot", "--override-tensor"}, FIELD(placement)},
};

/* In a long flag, an underscore stands for a hyphen. */
static bool spells(const char *word, const char *name) {
    bool is_long = !strncmp(word, "--", 2);
    for (; *word && (*word == *name || (is_long && *word == '_' && *name == '-')); word++)
        name++;
    return !*word && !*name;
}

static const option_names *find_option(const char *word) {
    for (const option_names *option = known; option < known + COUNT(known); option++)
        for (int i = 0; i < COUNT(option->flags) && option->flags[i]; i++)
            if (spells(word, option->flags[i]))
                return option;
    return NULL;
}

static bool is_truthy(const char *value) {
    return !strcmp(value, "1") || !strcmp(value, "on") || !strcmp(value, "true") || !strcmp(value, "enabled");
}

static void set(server_options *options, const option_names *option, const char *value) {
    *(const char **)((char *)options + option->field) = value;
}

/* A flag overrides its variable, and a later flag an earlier one. */
server_options read_server_options(char *const *flags, int count) {
    server_options options = {0};
    for (const option_names *option = known; option < known + COUNT(known); option++) {
        const char *value = option->variable ? getenv(option->variable) : NULL;
        if (value && (!option->is_switch || is_truthy(value)))
            set(&options, option, option->is_switch ? "" : value);
    }
    for (int i = 0; i < count; i++) {
        const option_names *option = find_option(flags[i]);
        if (option && option->is_switch)
            set(&options, option, "");
        else if (option && i + 1 < count)
            set(&options, option, flags[++i]);
    }
    if (!options.layers && options.fit && is_truthy(options.fit))
        options.layers = "auto";
    return options;
}
