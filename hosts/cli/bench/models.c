/* The problems of a decoder model, from a built-in table or a Hugging Face config.json. */
#include "bench/problems.h"
#include "files.h"
#include "yaml_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

typedef struct model {
    const char *name;
    int64_t hidden, feed_forward, heads, kv_heads, head_size, vocabulary;
} model;

/* Llama 3.1 and 3.3 have the shapes of Llama 3. */
static const model built_in[] = {
    {"llama3-1b", 2048, 8192, 32, 8, 64, 128256},     {"llama3-3b", 3072, 8192, 24, 8, 128, 128256},
    {"llama3-8b", 4096, 14336, 32, 8, 128, 128256},   {"llama3-70b", 8192, 28672, 64, 8, 128, 128256},
    {"qwen2.5-0.5b", 896, 4864, 14, 2, 64, 151936},   {"qwen2.5-1.5b", 1536, 8960, 12, 2, 128, 151936},
    {"qwen2.5-3b", 2048, 11008, 16, 2, 128, 151936},  {"qwen2.5-7b", 3584, 18944, 28, 4, 128, 152064},
    {"qwen2.5-14b", 5120, 13824, 40, 8, 128, 152064}, {"qwen2.5-32b", 5120, 27648, 40, 8, 128, 152064},
    {"qwen2.5-72b", 8192, 29568, 64, 8, 128, 152064},
};

static const char default_tokens[] = "1,2,4,8,16,32,64,128,256,512,2048";

/* A server computes logits for one token per sequence, and not for a whole prompt. */
enum { MAX_LOGIT_ROWS = 64, JSON_LIMIT = 1 << 20, MAX_SIZE = 1 << 24 };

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
static void simplify(const char *name, char simple[64]) {
    size_t length = 0;
    for (const char *at = strchr(name, '/') ? strrchr(name, '/') + 1 : name; *at && length < 63; at++)
        if (!strchr("-_ ", *at))
            simple[length++] = (char)tolower((unsigned char)*at);
    simple[length] = '\0';
    remove_word(simple, "meta");
    remove_word(simple, "instruct");
    if (!strncmp(simple, "llama3.", 7) && simple[7] && strchr("123", simple[7]))
        memmove(simple + 6, simple + 8, strlen(simple + 8) + 1);
}

static int find_built_in(const char *name, model *found) {
    char wanted[64] = "", offered[64] = "";
    simplify(name, wanted);
    for (int i = 0; i < COUNT(built_in); i++) {
        *found = built_in[i];
        simplify(found->name, offered);
        if (!strcmp(wanted, offered))
            return 0;
    }
    text names = {0};
    list_models(&names);
    warn("unknown model '%s'; give the path of a config.json, or one of: %s", name, text_of(&names));
    text_free(&names);
    return EXIT_UNKNOWN;
}

typedef struct model_file {
    const char *path;
    yaml_document_t document;
    const yaml_node_t *map;
} model_file;

/* `gpt2_key` is the same size in GPT-2's spelling. Without a fallback the size is required. */
static int read_size(model_file *file, const char *key, const char *gpt2_key, int64_t fallback,
                     int64_t *size) {
    const yaml_node_t *node = map_value(&file->document, file->map, key);
    if (!node && gpt2_key)
        node = map_value(&file->document, file->map, gpt2_key);
    *size = fallback;
    if (!node || scalar_is(node, "null"))
        return fallback ? 0 : fail("%s lacks %s; is it a language model's config.json?", file->path, key);
    if (node->type != YAML_SCALAR_NODE || !parse_integer((const char *)node->data.scalar.value, size) ||
        *size < 1 || *size > MAX_SIZE)
        return fail("%s:%zu: %s must be a whole number from 1 to %d", file->path, node->start_mark.line + 1,
                    key, MAX_SIZE);
    return 0;
}

static int read_sizes(model_file *file, model *found) {
    file->map = yaml_document_get_root_node(&file->document);
    const yaml_node_t *language = map_value(&file->document, file->map, "text_config");
    if (language)
        file->map = language;
    bool gpt2 = map_value(&file->document, file->map, "n_embd");
    TRY(read_size(file, "hidden_size", "n_embd", 0, &found->hidden));
    TRY(read_size(file, "intermediate_size", "n_inner", gpt2 ? 4 * found->hidden : 0, &found->feed_forward));
    TRY(read_size(file, "num_attention_heads", "n_head", 0, &found->heads));
    TRY(read_size(file, "num_key_value_heads", NULL, found->heads, &found->kv_heads));
    TRY(read_size(file, "head_dim", NULL, found->hidden / found->heads, &found->head_size));
    return read_size(file, "vocab_size", NULL, 0, &found->vocabulary);
}

static int read_model_file(const char *path, model *found) {
    model_file file = {.path = path};
    blob content;
    int status = read_text_file(path, JSON_LIMIT, &content);
    if (!status)
        status = load_map(path, &content, &file.document);
    free(content.bytes);
    TRY(status);
    status = read_sizes(&file, found);
    yaml_document_delete(&file.document);
    return status;
}

static int find_model(const char *name, model *found) {
    struct stat about;
    const char *dot = strrchr(name, '.');
    if (stat(name, &about) != 0)
        return dot && !strcmp(dot, ".json") ? read_model_file(name, found) : find_built_in(name, found);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", name, S_ISDIR(about.st_mode) ? "/config.json" : "");
    return read_model_file(path, found);
}

static void write_problems(const model *sizes, int64_t tokens, const char *gemm_keys, text *lines) {
    int64_t hidden = sizes->hidden, queries = sizes->heads * sizes->head_size;
    const int64_t weights[][2] = {{queries, hidden},
                                  {sizes->kv_heads * sizes->head_size, hidden},
                                  {hidden, queries},
                                  {sizes->feed_forward, hidden},
                                  {hidden, sizes->feed_forward},
                                  {sizes->vocabulary, hidden}};
    bool logits = tokens <= MAX_LOGIT_ROWS;
    for (int i = 0; i < COUNT(weights) - !logits; i++) {
        text_add(lines, "gemm_i8 m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " %s\n", tokens, weights[i][0],
                 weights[i][1], gemm_keys);
        text_add(lines, "quantize rows=%" PRId64 " cols=%" PRId64 " per=%s\n", tokens, weights[i][1],
                 strstr(gemm_keys, "scales=32") ? "32" : "row");
    }
    if (logits)
        text_add(lines, "softmax rows=%" PRId64 " cols=%" PRId64 "\n", tokens, sizes->vocabulary);
}

int add_model_problems(const session *on, const char *name, const char *tokens, const char *gemm_keys,
                       problem_list *list) {
    model sizes;
    TRY(find_model(name, &sizes));
    text counts = {0}, lines = {0};
    text_add(&counts, "%s", tokens ? tokens : default_tokens);
    int status = 0;
    for (char *rest = counts.chars; rest && !status;) {
        int64_t count;
        if (parse_integer(strsep(&rest, ","), &count) && count > 0)
            write_problems(&sizes, count, gemm_keys, &lines);
        else
            status = fail_unknown("--tokens takes a list of positive numbers, as 1,16,512, not '%s'", tokens);
    }
    for (char *rest = lines.chars; !status && rest && *rest;)
        status = add_problems(on, strsep(&rest, "\n"), 0, list);
    text_free(&counts);
    text_free(&lines);
    return status;
}
