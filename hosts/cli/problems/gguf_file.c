/* ggml's reader does the parsing. It is opened when needed, so the command builds and runs without it. */
#include "problems/gguf_file.h"

#include "text.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- What is used of gguf.h and ggml.h ---- */

enum { GGUF_TYPE_UINT16 = 2, GGUF_TYPE_UINT32 = 4, GGML_LOG_LEVEL_ERROR = 4 };

typedef struct gguf_context gguf_context;

typedef struct gguf_init_params {
    bool no_alloc;
    struct ggml_context **ctx;
} gguf_init_params;

typedef void ggml_log_fn(int level, const char *message, void *user);

#define GGML_FUNCTIONS(X)                                                  \
    X(gguf_context *, gguf_init_from_file, const char *, gguf_init_params) \
    X(void, gguf_free, gguf_context *)                                     \
    X(int64_t, gguf_find_key, const gguf_context *, const char *)          \
    X(int64_t, gguf_get_n_kv, const gguf_context *)                        \
    X(const char *, gguf_get_key, const gguf_context *, int64_t)           \
    X(uint32_t, gguf_get_val_u32, const gguf_context *, int64_t)           \
    X(int, gguf_get_kv_type, const gguf_context *, int64_t)                \
    X(uint16_t, gguf_get_val_u16, const gguf_context *, int64_t)           \
    X(size_t, gguf_get_data_offset, const gguf_context *)                  \
    X(int64_t, gguf_get_n_tensors, const gguf_context *)                   \
    X(const char *, gguf_get_tensor_name, const gguf_context *, int64_t)   \
    X(int, gguf_get_tensor_type, const gguf_context *, int64_t)            \
    X(size_t, gguf_get_tensor_offset, const gguf_context *, int64_t)       \
    X(size_t, gguf_get_tensor_size, const gguf_context *, int64_t)         \
    X(const char *, ggml_type_name, int)                                   \
    X(void, ggml_log_set, ggml_log_fn *, void *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
    GGML_FUNCTIONS(DECLARE)
    const int64_t *(*gguf_get_tensor_ne)(const gguf_context *, int64_t); /* NULL in older releases */
} ggml;

/* It stays open, since tensors borrow its names of types. */
static int open_ggml(const char *name) {
    void *library = dlopen(name, RTLD_NOW), *symbol = library;
#define LOAD(result, name, ...)                     \
    symbol = symbol ? dlsym(library, #name) : NULL; \
    memcpy((void *)&ggml.name, (void *)&symbol, sizeof symbol);
    GGML_FUNCTIONS(LOAD)
    if (!symbol)
        return fail("reading a GGUF file needs llama.cpp's library: %s. Build llama.cpp and put its "
                    "build/bin on LD_LIBRARY_PATH, or give a built-in model or a config.json, with format=",
                    dlerror());
    LOAD(, gguf_get_tensor_ne)
    return 0;
}

/* ---- Tensors ---- */

static int add_tensors(const char *path, const gguf_context *file, size_t file_bytes, gguf_model *model) {
    int64_t count = ggml.gguf_get_n_tensors(file);
    model->tensors = resize(model->tensors, model->tensor_count + (size_t)count + 1, sizeof(gguf_tensor));
    for (int64_t i = 0; i < count; i++) {
        gguf_tensor tensor = {.type = ggml.ggml_type_name(ggml.gguf_get_tensor_type(file, i)),
                              .bytes = ggml.gguf_get_tensor_size(file, i)};
        size_t start = ggml.gguf_get_data_offset(file) + ggml.gguf_get_tensor_offset(file, i);
        if (start > file_bytes || tensor.bytes > file_bytes - start)
            return fail("%s is cut short: it ends at byte %zu, before its last tensor does", path,
                        file_bytes);
        snprintf(tensor.name, sizeof tensor.name, "%s", ggml.gguf_get_tensor_name(file, i));
        if (ggml.gguf_get_tensor_ne)
            memcpy(tensor.lengths, ggml.gguf_get_tensor_ne(file, i), sizeof tensor.lengths);
        model->tensors[model->tensor_count++] = tensor;
    }
    return 0;
}

static void read_slots(const gguf_context *file, gguf_model *model) {
    for (int64_t key = 0; key < ggml.gguf_get_n_kv(file); key++)
        if (ends_with(ggml.gguf_get_key(file, key), ".expert_used_count") &&
            ggml.gguf_get_kv_type(file, key) == GGUF_TYPE_UINT32)
            model->slots = ggml.gguf_get_val_u32(file, key);
}

/* ---- Files ---- */

/* Only a regular file is looked into, since a pipe would lose the bytes. */
static bool has_magic(const char *path) {
    struct stat about;
    char magic[4];
    FILE *file = !stat(path, &about) && S_ISREG(about.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return false;
    bool found = fread(magic, sizeof magic, 1, file) && !memcmp(magic, "GGUF", sizeof magic);
    fclose(file);
    return found;
}

bool is_gguf(const char *path) {
    return ends_with(path, ".gguf") || has_magic(path);
}

int check_gguf_magic(const char *path) {
    if (access(path, R_OK))
        return fail("cannot read %s: %s", path, strerror(errno));
    return has_magic(path) ? 0 : fail("%s is not a GGUF file", path);
}

static void keep_first_error(int level, const char *message, void *user) {
    text *error = user;
    const char *after_function = strstr(message, ": ");
    message = after_function ? after_function + 2 : message;
    if (level == GGML_LOG_LEVEL_ERROR && !error->length)
        text_add(error, "%.*s", (int)strcspn(message, "\n"), message);
}

static int parse(const char *path, gguf_context **file) {
    text error = {0};
    ggml.ggml_log_set(keep_first_error, &error);
    *file = ggml.gguf_init_from_file(path, (gguf_init_params){.no_alloc = true});
    ggml.ggml_log_set(NULL, NULL);
    int status = *file ? 0 : fail("%s is cut short, damaged or too new for ggml: %s", path, text_of(&error));
    text_free(&error);
    return status;
}

/* `parts` gets the number of files that the model is split into, or 0. */
static int read_part(const char *path, gguf_model *model, int *parts) {
    struct stat about;
    gguf_context *file;
    TRY(check_gguf_magic(path));
    if (stat(path, &about))
        return fail("cannot read %s: %s", path, strerror(errno));
    TRY(parse(path, &file));
    int64_t key = ggml.gguf_find_key(file, "split.count");
    *parts = key >= 0 && ggml.gguf_get_kv_type(file, key) == GGUF_TYPE_UINT16
                 ? ggml.gguf_get_val_u16(file, key)
                 : 0;
    read_slots(file, model);
    int status = add_tensors(path, file, (size_t)about.st_size, model);
    ggml.gguf_free(file);
    return status;
}

static int read_all_parts(const char *path, int parts, gguf_model *model) {
    char *suffix = formatted("-of-%05d.gguf", parts);
    int stem = (int)(strlen(path) - strlen(suffix) - strlen("-00001"));
    int status = stem >= 0 && ends_with(path, suffix)
                     ? 0
                     : fail("%s is one of %d parts, so its name must end like -00001%s", path, parts, suffix);
    model->tensor_count = 0;
    for (int part = 1; part <= parts && !status; part++) {
        char *name = formatted("%.*s-%05d%s", stem, path, part, suffix);
        status = access(name, F_OK)
                     ? fail("part %d of %d is missing: %s: %s", part, parts, name, strerror(errno))
                     : read_part(name, model, &(int){0});
        if (part == 1)
            model->first_part = name;
        else
            free(name);
    }
    free(suffix);
    return status;
}

int read_gguf(const char *path, const char *library, gguf_model *model) {
    int parts;
    *model = (gguf_model){0};
    TRY(check_gguf_magic(path));
    TRY(open_ggml(library));
    TRY(read_part(path, model, &parts));
    if (parts > 1)
        return read_all_parts(path, parts, model);
    model->first_part = formatted("%s", path);
    return 0;
}

void free_gguf(gguf_model *model) {
    free(model->tensors);
    free(model->first_part);
}
