#include "problem.h"

#include "message.h"
#include "names.h"
#include "notation/notation.h"
#include "values.h"

static kd_status require_value(kd_item item) {
    if (!item.value.at)
        return kd_fail(KD_UNKNOWN_NAME, "expected name=value, found '%.*s'", KD_SHOWN(item.name));
    return KD_OK;
}

static kd_status mark_given(bool *given, const char *name) {
    if (*given)
        return kd_fail(KD_INVALID_ARGUMENT, "%s is given twice", name);
    *given = true;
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

static kd_status fill_defaults(kd_problem *problem, const bool *given, int compute_units) {
    const kd_op *op = problem->op;
    char missing[KD_ERROR_BYTES] = "";
    for (int key = 0; key < op->key_count; key++) {
        if (!given[key])
            problem->key[key] = kd_key_default(problem, key, compute_units);
        if (problem->key[key] == KD_KEY_REQUIRED)
            kd_append(missing, sizeof missing, "%s%s", *missing ? ", " : "", op->keys[key].name);
    }
    if (*missing)
        return kd_fail(KD_INVALID_ARGUMENT, "%s needs a value for %s", op->name, missing);
    if (problem->key[KD_KEY_COMPUTE_UNITS] < 1 || problem->key[KD_KEY_COMPUTE_UNITS] > KD_MOST_COMPUTE_UNITS)
        return kd_fail(KD_INVALID_ARGUMENT, "compute_units must be from 1 to %d", KD_MOST_COMPUTE_UNITS);
    return KD_OK;
}

kd_status kd_problem_read(const char *string, int compute_units, kd_problem *problem) {
    int id = kd_find_op(kd_notation_op(&string));
    if (id < 0)
        return KD_UNKNOWN_NAME;
    const kd_op *op = kd_ops[id];
    *problem = (kd_problem){.op = op};

    bool given[KD_MAX_KEYS] = {0};
    for (kd_item item; kd_notation_next(&string, &item);) {
        KD_TRY(require_value(item));
        int key = kd_find_key(op, item.name);
        if (key < 0 || !kd_read_value(&op->keys[key], item.value, &problem->key[key]))
            return KD_UNKNOWN_NAME;
        KD_TRY(mark_given(&given[key], op->keys[key].name));
    }
    KD_TRY(fill_defaults(problem, given, compute_units));
    return kd_problem_check(problem);
}

bool kd_append_problem(char *text, size_t size, const kd_problem *problem, bool portable) {
    const kd_op *op = problem->op;
    bool fits = kd_append(text, size, "%s", op->name);
    for (int i = 0; i < op->key_count; i++) {
        int key = kd_key_at(op, i);
        if (!portable || op->keys[key].fallback != KD_KEY_OF_DEVICE)
            fits &= kd_append(text, size, " %s", op->keys[key].name) &&
                    kd_append_value(text, size, "=", &op->keys[key], problem->key[key]);
    }
    return fits;
}

void kd_params_default(const kd_kernel *kernel, int32_t params[KD_MAX_PARAMS]) {
    for (int i = 0; i < KD_MAX_PARAMS; i++)
        params[i] = i < kernel->param_count ? kernel->params[i].fallback : 0;
}

kd_status kd_params_read(const char *string, const kd_kernel *kernel, int32_t *params) {
    bool given[KD_MAX_PARAMS] = {0};
    for (kd_item item; kd_notation_next(&string, &item);) {
        KD_TRY(require_value(item));
        int index = kd_find_param(kernel, item.name);
        if (index < 0)
            return KD_UNKNOWN_NAME;
        if (!kd_read_param(&kernel->params[index], item.value, &params[index]))
            return kd_fail(KD_INVALID_ARGUMENT, "%s: %s", kernel->name, kd_last_error());
        KD_TRY(mark_given(&given[index], kernel->params[index].name));
    }
    return KD_OK;
}

bool kd_append_params(char *text, size_t size, const kd_kernel *kernel, const int32_t *params) {
    bool fits = true;
    for (int i = 0; i < kernel->param_count; i++)
        fits &= kd_append(text, size, "%s%s=%d", *text ? " " : "", kernel->params[i].name, params[i]);
    return fits;
}
