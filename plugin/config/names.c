#include "names.h"

#include "message.h"
#include "spelling.h"

static int find(kd_names names, const char *what, const char *owner, kd_word word) {
    int index = kd_names_index(names, word);
    if (index < 0) {
        kd_set_error("unknown %s '%.*s'%s%s", what, KD_SHOWN(word), *owner ? " for " : "", owner);
        kd_names_advise(names, word);
    }
    return index;
}

static const char *listed_name(const void *names, int index) {
    return ((const char *const *)names)[index];
}

int kd_find_name(const char *const *names, const char *what, kd_word word) {
    return find((kd_names){listed_name, (const void *)names}, what, "", word);
}

static const char *op_name(const void *none, int id) {
    (void)none;
    return id < KD_OP_COUNT ? kd_ops[id]->name : NULL;
}

int kd_find_op(kd_word word) {
    return find((kd_names){op_name}, "op", "", word);
}

static const char *key_name(const void *subject, int index) {
    const kd_op *op = subject;
    return index < op->key_count ? op->keys[index].name : NULL;
}

int kd_find_key(const kd_op *op, kd_word word) {
    return find((kd_names){key_name, op}, "key", op->name, word);
}

static const char *key_word(const void *subject, int index) {
    const kd_key *key = subject;
    return !key->words[index] || kd_key_allows(key, index) ? key->words[index] : "";
}

int kd_find_key_word(const kd_key *key, kd_word word) {
    /* A YAML writer respells a flag as it likes: `no` goes in, and `false` comes out. */
    static const char *const synonyms[][5] = {{"no", "false", "off", "0"}, {"yes", "true", "on", "1"}};
    kd_names valid = {key_word, key};
    for (int flag = 0; flag < KD_COUNT(synonyms); flag++) {
        if (kd_word_index(word, synonyms[flag]) < 0)
            continue;
        for (const char *const *synonym = synonyms[flag]; *synonym; synonym++) {
            int index = kd_names_index(valid, kd_word_of(*synonym));
            if (index >= 0)
                return index;
        }
    }
    return find(valid, "value", key->name, word);
}

static const char *param_name(const void *subject, int index) {
    const kd_kernel *kernel = subject;
    return index < kernel->param_count ? kernel->params[index].name : NULL;
}

int kd_find_param(const kd_kernel *kernel, kd_word word) {
    return find((kd_names){param_name, kernel}, "parameter", kernel->name, word);
}

typedef struct op_on_target {
    const kd_op *op;
    const kd_target *target;
} op_on_target;

static const char *kernel_name(const void *subject, int index) {
    const op_on_target *of = subject;
    const kd_kernel *kernel = kd_op_kernel(of->op, of->target, index);
    return kernel ? kernel->name : NULL;
}

int kd_find_kernel(const kd_op *op, const kd_target *target, kd_word word) {
    kd_names valid = {kernel_name, &(op_on_target){op, target}};
    int index = kd_names_index(valid, word);
    if (index >= 0)
        return index;
    char homes[KD_ERROR_BYTES] = "";
    for (const kd_target *other = kd_targets; other < kd_targets + kd_target_count; other++)
        if (kd_names_index((kd_names){kernel_name, &(op_on_target){op, other}}, word) >= 0)
            kd_append(homes, sizeof homes, "%s%s", *homes ? ", " : "", other->name);
    if (*homes)
        kd_set_error("%s lacks the instructions for kernel '%.*s', which runs on %s", target->name,
                     KD_SHOWN(word), homes);
    else
        kd_set_error("unknown kernel '%.*s' for %s on %s", KD_SHOWN(word), op->name, target->name);
    kd_names_advise(valid, word);
    return -1;
}

static const char *target_name(const void *none, int index) {
    (void)none;
    return index < kd_target_count ? kd_targets[index].name : NULL;
}

const kd_target *kd_find_target(kd_word word) {
    char name[sizeof(kd_device_info){0}.arch] = "";
    for (size_t i = 0; i < word.length && i < sizeof name - 1; i++)
        name[i] = kd_lower(word.at[i]);
    const kd_target *target = kd_target_find(name); /* which also knows the aliases */
    if (!target)
        find((kd_names){target_name}, "architecture", "", word);
    return target;
}
