#include "names.h"

#include "kernel.h"

#include <inttypes.h>

enum { MOST_NAMES = 128, LONGEST_NAME = 64 };

/* The valid names by index. An index that is not valid here has NULL. */
typedef struct choices {
    int count;
    const char *name[MOST_NAMES];
} choices;

static void offer(choices *valid, const char *name) {
    if (valid->count < MOST_NAMES)
        valid->name[valid->count++] = name;
}

static int index_of(const choices *valid, kd_word word) {
    for (int i = 0; i < valid->count; i++)
        if (valid->name[i] && kd_word_is(word, valid->name[i]))
            return i;
    return -1;
}

/* Levenshtein's distance, with a swap of neighbours as one edit. */
static int edit_distance(kd_word a, kd_word b) {
    int rows[3][LONGEST_NAME + 1] = {{0}};
    int height = (int)kd_min((int64_t)a.length, LONGEST_NAME);
    int width = (int)kd_min((int64_t)b.length, LONGEST_NAME);
    for (int i = 0; i <= height; i++) {
        int *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= width; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            char here = kd_lower(a.at[i - 1]);
            row[j] = (int)kd_min(kd_min(above[j], row[j - 1]) + 1, above[j - 1] + (here != b.at[j - 1]));
            if (i > 1 && j > 1 && here == b.at[j - 2] && kd_lower(a.at[i - 2]) == b.at[j - 1])
                row[j] = (int)kd_min(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

/* NULL if nothing is near enough to have been meant. */
static const char *nearest(const choices *valid, kd_word word) {
    const char *best = NULL;
    int least = LONGEST_NAME;
    for (int i = 0; i < valid->count; i++) {
        if (!valid->name[i])
            continue;
        kd_word name = kd_word_of(valid->name[i]);
        int distance = edit_distance(word, name);
        if (distance < least && 3 * distance <= 2 * kd_max((int64_t)word.length, (int64_t)name.length)) {
            least = distance;
            best = name.at;
        }
    }
    return best;
}

static void add_advice(kd_text *why, const choices *valid, kd_word word) {
    const char *meant = nearest(valid, word);
    if (meant)
        kd_text_add(why, "; did you mean '%s'?", meant);
    int listed = 0;
    for (int i = 0; i < valid->count; i++)
        if (valid->name[i])
            kd_text_add(why, "%s%s", listed++ ? ", " : " (valid: ", valid->name[i]);
    kd_text_add(why, listed ? ")" : ", which has none");
}

static int find(const choices *valid, const char *what, const char *owner, kd_word word, kd_text *why) {
    int index = index_of(valid, word);
    if (index < 0) {
        kd_text_add(why, "unknown %s '%.*s'", what, KD_SHOWN(word));
        if (owner)
            kd_text_add(why, " for %s", owner);
        add_advice(why, valid, word);
    }
    return index;
}

int kd_find_name(const char *const *names, const char *what, kd_word word, kd_text *why) {
    choices valid = {0};
    while (*names)
        offer(&valid, *names++);
    return find(&valid, what, NULL, word, why);
}

int kd_find_op(kd_word word, kd_text *why) {
    choices valid = {0};
    for (int id = 0; id < KD_OP_COUNT; id++)
        offer(&valid, kd_ops[id]->name);
    return find(&valid, "op", NULL, word, why);
}

int kd_find_key(const kd_op *op, kd_word word, kd_text *why) {
    choices valid = {0};
    for (int key = 0; key < op->key_count; key++)
        offer(&valid, op->keys[key].name);
    return find(&valid, "key", op->name, word, why);
}

int kd_find_param(const kd_kernel *kernel, kd_word word, kd_text *why) {
    choices valid = {0};
    for (int i = 0; i < kernel->param_count; i++)
        offer(&valid, kernel->params[i].name);
    return find(&valid, "parameter", kernel->name, word, why);
}

static choices kernels_of(const kd_op *op, const kd_target *target) {
    choices valid = {0};
    const kd_kernel *kernel;
    for (int index = 0; (kernel = kd_op_kernel(op, target, index)); index++)
        offer(&valid, kernel->name);
    return valid;
}

int kd_find_kernel(const kd_op *op, const kd_target *target, kd_word word, kd_text *why) {
    choices valid = kernels_of(op, target);
    int index = index_of(&valid, word), homes = 0;
    if (index >= 0)
        return index;
    for (const kd_target *other = kd_targets; other < kd_targets + kd_target_count; other++) {
        choices theirs = kernels_of(op, other);
        if (index_of(&theirs, word) < 0)
            continue;
        if (!homes++)
            kd_text_add(why, "%s lacks the instructions for kernel '%.*s', which runs on %s", target->name,
                        KD_SHOWN(word), other->name);
        else
            kd_text_add(why, ", %s", other->name);
    }
    if (!homes)
        kd_text_add(why, "unknown kernel '%.*s' for %s on %s", KD_SHOWN(word), op->name, target->name);
    add_advice(why, &valid, word);
    return -1;
}

const kd_target *kd_find_target(kd_word word, kd_text *why) {
    char name[LONGEST_NAME] = "";
    for (size_t i = 0; i < word.length && i < sizeof name - 1; i++)
        name[i] = kd_lower(word.at[i]);
    const kd_target *target = kd_target_find(name);
    if (!target) {
        choices valid = {0};
        for (int i = 0; i < kd_target_count; i++)
            offer(&valid, kd_targets[i].name);
        find(&valid, "architecture", NULL, word, why);
    }
    return target;
}

/* A YAML writer respells a flag as it likes: `no` goes in, and `false` comes out. */
static int index_of_synonym(const choices *valid, kd_word word) {
    static const choices spellings[] = {{4, {"no", "false", "off", "0"}}, {4, {"yes", "true", "on", "1"}}};
    for (const choices *same = spellings; same < spellings + KD_COUNT(spellings); same++) {
        for (int i = 0; i < same->count && index_of(same, word) >= 0; i++) {
            int index = index_of(valid, kd_word_of(same->name[i]));
            if (index >= 0)
                return index;
        }
    }
    return -1;
}

static bool read_word(const kd_key *key, kd_word word, int64_t *value, kd_text *why) {
    choices valid = {0};
    for (int i = 0; key->words[i]; i++)
        offer(&valid, kd_key_allows(key, i) ? key->words[i] : NULL);
    *value = index_of_synonym(&valid, word);
    if (*value < 0)
        *value = find(&valid, "value", key->name, word, why);
    return *value >= 0;
}

static bool read_number(const char *name, kd_word word, int64_t *number, kd_text *why) {
    char buffer[256];
    kd_text fault = kd_text_in(buffer, sizeof buffer);
    bool valid = kd_word_number(word, number, &fault);
    if (!valid)
        kd_text_add(why, "%s: %s", name, fault.data);
    return valid;
}

bool kd_read_value(const kd_key *key, kd_word word, int64_t *value, kd_text *why) {
    if (key->words)
        return read_word(key, word, value, why);
    if (!read_number(key->name, word, value, why))
        return false;
    if (*value < 0)
        kd_text_add(why, "%s: %" PRId64 " is negative", key->name, *value);
    return *value >= 0;
}

bool kd_read_param(const kd_param_info *param, kd_word word, int32_t *value, kd_text *why) {
    int64_t number;
    if (!read_number(param->name, word, &number, why))
        return false;
    if (number < param->min || number > param->max) {
        kd_text_add(why, "%s is %" PRId64 ", outside its range of %d to %d", param->name, number, param->min,
                    param->max);
        return false;
    }
    *value = (int32_t)number;
    return true;
}

void kd_add_value(kd_text *text, const kd_key *key, int64_t value) {
    if (key->words)
        kd_text_add(text, "%s", key->words[value]);
    else
        kd_text_add(text, "%" PRId64, value);
}
