#include "notation.h"

#include "names.h"

static const char *skip_spaces(const char *at) {
    while (kd_is_space(*at))
        at++;
    return at;
}

static bool at_end(const char *at) {
    at = skip_spaces(at);
    return !*at || *at == '#';
}

static kd_word take_word(const char **cursor) {
    const char *start = skip_spaces(*cursor), *end = start;
    while (*end && *end != '=' && *end != '#' && !kd_is_space(*end))
        end++;
    *cursor = end;
    return (kd_word){start, (size_t)(end - start)};
}

static kd_status take_pair(const char **cursor, kd_word *name, kd_word *value) {
    *name = take_word(cursor);
    *cursor = skip_spaces(*cursor);
    if (**cursor != '=')
        return kd_fail(KD_UNKNOWN_NAME, "expected name=value, found '%.*s'", KD_SHOWN(*name));
    ++*cursor;
    *value = take_word(cursor);
    return KD_OK;
}

static kd_status mark_given(uint32_t *given, int index, const char *name) {
    if (*given >> index & 1)
        return kd_fail(KD_INVALID_ARGUMENT, "%s is given twice", name);
    *given |= 1u << index;
    return KD_OK;
}

int64_t kd_key_default(const kd_problem *problem, int key, int compute_units) {
    int64_t fallback = problem->op->keys[key].fallback;
    switch (fallback) {
    case KD_KEY_AS_DTYPE: return problem->key[KD_KEY_DTYPE];
    case KD_KEY_OF_DEVICE: return compute_units;
    default: return fallback;
    }
}

static kd_status fill_defaults(kd_problem *problem, uint32_t given, int compute_units) {
    const kd_op *op = problem->op;
    kd_text missing = KD_MESSAGE();
    for (int key = 0; key < op->key_count; key++) {
        if (!(given >> key & 1))
            problem->key[key] = kd_key_default(problem, key, compute_units);
        if (problem->key[key] == KD_KEY_REQUIRED)
            kd_text_add(&missing, "%s%s", missing.length ? ", " : "", op->keys[key].name);
    }
    if (missing.length)
        return kd_fail(KD_INVALID_ARGUMENT, "%s needs a value for %s", op->name, missing.data);
    if (problem->key[KD_KEY_COMPUTE_UNITS] < 1 || problem->key[KD_KEY_COMPUTE_UNITS] > KD_MOST_COMPUTE_UNITS)
        return kd_fail(KD_INVALID_ARGUMENT, "compute_units must be from 1 to %d", KD_MOST_COMPUTE_UNITS);
    return KD_OK;
}

kd_status kd_problem_read(const char *string, int compute_units, kd_problem *problem) {
    kd_text why = KD_MESSAGE();
    int id = kd_find_op(take_word(&string), &why);
    if (id < 0)
        return kd_fail(KD_UNKNOWN_NAME, "%s", why.data);
    const kd_op *op = kd_ops[id];
    *problem = (kd_problem){.op = op};

    uint32_t given = 0;
    while (!at_end(string)) {
        kd_word name, value;
        KD_TRY(take_pair(&string, &name, &value));
        int key = kd_find_key(op, name, &why);
        if (key < 0 || !kd_read_value(&op->keys[key], value, &problem->key[key], &why))
            return kd_fail(KD_UNKNOWN_NAME, "%s", why.data);
        KD_TRY(mark_given(&given, key, op->keys[key].name));
    }
    KD_TRY(fill_defaults(problem, given, compute_units));
    return op->check ? op->check(problem) : KD_OK;
}

void kd_problem_write(kd_text *text, const kd_problem *problem, bool portable) {
    const kd_op *op = problem->op;
    kd_text_add(text, "%s", op->name);
    for (int i = 0; i < op->key_count; i++) {
        int key = kd_key_at(op, i);
        if (portable && op->keys[key].fallback == KD_KEY_OF_DEVICE)
            continue;
        kd_text_add(text, " %s=", op->keys[key].name);
        kd_add_value(text, &op->keys[key], problem->key[key]);
    }
}

void kd_params_default(const kd_kernel *kernel, int32_t params[KD_MAX_PARAMS]) {
    for (int i = 0; i < KD_MAX_PARAMS; i++)
        params[i] = i < kernel->param_count ? kernel->params[i].fallback : 0;
}

kd_status kd_params_read(const char *string, const kd_kernel *kernel, int32_t *params) {
    kd_text why = KD_MESSAGE();
    uint32_t given = 0;
    while (!at_end(string)) {
        kd_word name, value;
        KD_TRY(take_pair(&string, &name, &value));
        int index = kd_find_param(kernel, name, &why);
        if (index < 0)
            return kd_fail(KD_UNKNOWN_NAME, "%s", why.data);
        if (!kd_read_param(&kernel->params[index], value, &params[index], &why))
            return kd_fail(KD_INVALID_ARGUMENT, "%s: %s", kernel->name, why.data);
        KD_TRY(mark_given(&given, index, kernel->params[index].name));
    }
    return KD_OK;
}

void kd_params_write(kd_text *text, const kd_kernel *kernel, const int32_t *params) {
    for (int i = 0; i < kernel->param_count; i++)
        kd_text_add(text, "%s%s=%d", i ? " " : "", kernel->params[i].name, params[i]);
}
