#include "problem.h"

#include "layout.h"
#include "notation/notation.h"

int64_t kd_problem_number(const char *problem, const char *key) {
    int64_t number;
    return kd_word_integer(kd_notation_value(problem, key), &number) ? 0 : number;
}

int32_t kd_problem_type(const char *problem, const char *key) {
    return kd_word_index(kd_notation_value(problem, key), kd_dtype_words);
}

bool kd_problem_is(const char *problem, const char *key, const char *word) {
    return kd_word_is(kd_notation_value(problem, key), word);
}

kd_shape kd_problem_shape(const char *problem) {
    int64_t rows = kd_problem_number(problem, "rows"), cols = kd_problem_number(problem, "cols");
    int64_t inner = kd_problem_number(problem, "inner");
    return inner == 1 ? KD_SHAPE(rows, cols) : KD_SHAPE(rows, cols, inner);
}

/* An input other than the first is there if a key of its name gives its type, or if it is required. */
static void declare_by_description(kd_case *c, const char *problem) {
    kd_shape shape = kd_problem_shape(problem);
    int32_t dtype = kd_problem_type(problem, "dtype");
    for (int slot = 0; slot < c->op->field_count && c->op->fields[slot].kind == KD_FIELD_TENSOR; slot++) {
        const kd_field *field = &c->op->fields[slot];
        int32_t own = kd_problem_type(problem, field->name);
        if (own < 0 && field->role & KD_OPTIONAL)
            continue;
        if (field->role & KD_OUTPUT)
            kd_output(c, slot, kd_problem_type(problem, "out"), shape);
        else
            kd_input(c, slot, own < 0 ? dtype : own, shape);
    }
}

void kd_declare_problem(kd_case *c, const char *problem) {
    c->axes = kd_problem_number(problem, "inner") != 1 ? KD_AXIS(1) : 0;
    for (const kd_field *field = c->op->fields; field < c->op->fields + c->op->field_count; field++)
        if (field->kind == KD_FIELD_WORD && field->key)
            KD_MEMBER(int32_t, &c->args, field) =
                kd_word_index(kd_notation_value(problem, field->name), field->words);
    (c->spec->declare ? c->spec->declare : declare_by_description)(c, problem);
}
