#include "problems/models.h"

#include "problems/shapes.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Llama 3.1 and 3.3 have the shapes of Llama 3. */
static const struct {
    const char *name;
    model_sizes sizes;
} built_in[] = {
    {"llama3-1b", {2048, 8192, 32, 8, 64, 128256}},     {"llama3-3b", {3072, 8192, 24, 8, 128, 128256}},
    {"llama3-8b", {4096, 14336, 32, 8, 128, 128256}},   {"llama3-70b", {8192, 28672, 64, 8, 128, 128256}},
    {"qwen2.5-0.5b", {896, 4864, 14, 2, 64, 151936}},   {"qwen2.5-1.5b", {1536, 8960, 12, 2, 128, 151936}},
    {"qwen2.5-3b", {2048, 11008, 16, 2, 128, 151936}},  {"qwen2.5-7b", {3584, 18944, 28, 4, 128, 152064}},
    {"qwen2.5-14b", {5120, 13824, 40, 8, 128, 152064}}, {"qwen2.5-32b", {5120, 27648, 40, 8, 128, 152064}},
    {"qwen2.5-72b", {8192, 29568, 64, 8, 128, 152064}},
};

static const char default_tokens[] = "1,2,4,8,16,32,64,128,256,512,2048";

/* A server computes logits for one token per sequence, and not for a whole prompt. */
enum { MAX_LOGIT_ROWS = 64 };

void list_models(text *names) {
    for (int i = 0; i < COUNT(built_in); i++)
        text_join(names, " ", built_in[i].name);
}

static void remove_word(char *name, const char *word) {
    char *found = strstr(name, word);
    if (found)
        memmove(found, found + strlen(word), strlen(found + strlen(word)) + 1);
}

/* "meta-llama/Meta-Llama-3.1-8B-Instruct" and "llama3-8b" both become "llama38b". */
static char *simplified(const char *name) {
    char *simple = resize(NULL, strlen(name) + 1, 1);
    size_t length = 0;
    for (const char *at = strchr(name, '/') ? strrchr(name, '/') + 1 : name; *at; at++)
        if (!strchr("-_ ", *at))
            simple[length++] = (char)tolower((unsigned char)*at);
    simple[length] = '\0';
    remove_word(simple, "meta");
    remove_word(simple, "instruct");
    if (!strncmp(simple, "llama3.", 7) && simple[7] && strchr("123", simple[7]))
        memmove(simple + 6, simple + 8, strlen(simple + 8) + 1);
    return simple;
}

static int find_built_in(const char *name, model_shapes *shapes) {
    char *wanted = simplified(name);
    for (int i = 0; i < COUNT(built_in); i++) {
        char *offered = simplified(built_in[i].name);
        if (!strcmp(wanted, offered))
            llama_shapes(&built_in[i].sizes, shapes);
        free(offered);
    }
    free(wanted);
    if (shapes->layers)
        return 0;
    text names = {0};
    list_models(&names);
    warn("unknown model '%s'; give the path of a config.json, or one of: %s", name, text_of(&names));
    text_free(&names);
    return EXIT_UNKNOWN;
}

static int find_model(const char *name, model_shapes *shapes) {
    struct stat about;
    const char *dot = strrchr(name, '.');
    if (stat(name, &about) != 0)
        return dot && !strcmp(dot, ".json") ? read_model_shapes(name, shapes) : find_built_in(name, shapes);
    char *path = formatted("%s%s", name, S_ISDIR(about.st_mode) ? "/config.json" : "");
    int status = read_model_shapes(path, shapes);
    free(path);
    return status;
}

static void write_product(weight_shape weight, int64_t tokens, const char *gemm_keys, text *lines) {
    text_add(lines, "gemm_i8 m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " %s\n", tokens, weight.n, weight.k,
             gemm_keys);
    text_add(lines, "quantize rows=%" PRId64 " cols=%" PRId64 " per=%s\n", tokens, weight.k,
             has_word(gemm_keys, "scales", "32") ? "32" : "row");
}

static void write_problems(const model_shapes *shapes, int64_t tokens, const char *gemm_keys, text *lines) {
    for (int i = 0; i < shapes->layer_count; i++)
        write_product(shapes->layers[i], tokens, gemm_keys, lines);
    if (tokens > MAX_LOGIT_ROWS)
        return;
    write_product(shapes->logits, tokens, gemm_keys, lines);
    text_add(lines, "softmax rows=%" PRId64 " cols=%" PRId64 "\n", tokens, shapes->logits.n);
}

int add_model_problems(const session *on, const char *name, const char *tokens, const char *gemm_keys,
                       problem_list *list) {
    model_shapes shapes = {0};
    int status = find_model(name, &shapes);
    char *counts = formatted("%s", tokens ? tokens : default_tokens);
    text lines = {0};
    for (char *rest = counts; rest && !status;) {
        int64_t count;
        if (parse_integer(strsep(&rest, ","), &count) && count > 0)
            write_problems(&shapes, count, gemm_keys, &lines);
        else
            status = fail_unknown("--tokens takes a list of positive numbers, as 1,16,512, not '%s'", tokens);
    }
    for (char *rest = lines.chars; !status && rest && *rest;)
        status = add_problems(on, strsep(&rest, "\n"), 0, list);
    text_free(&lines);
    free(counts);
    free(shapes.layers);
    return status;
}
