#include "problem.h"

#include <stdlib.h>
#include <string.h>

const char *const kd_flag_names[] = {"no", "yes", NULL};

static const char *value_of(const char *problem, const char *key) {
    size_t length = strlen(key);
    for (const char *space = strchr(problem, ' '); space; space = strchr(space + 1, ' '))
        if (strncmp(space + 1, key, length) == 0 && space[1 + length] == '=')
            return space + length + 2;
    return "";
}

int64_t kd_problem_number(const char *problem, const char *key) {
    return strtoll(value_of(problem, key), NULL, 10);
}

int32_t kd_problem_word(const char *problem, const char *key, const char *const *words) {
    const char *value = value_of(problem, key);
    size_t length = strcspn(value, " ");
    for (int32_t i = 0; words[i]; i++)
        if (strlen(words[i]) == length && strncmp(words[i], value, length) == 0)
            return i;
    return -1;
}

bool kd_problem_flag(const char *problem, const char *key) {
    return kd_problem_word(problem, key, kd_flag_names) == 1;
}

kd_shape kd_problem_shape(const char *problem) {
    int64_t rows = kd_problem_number(problem, "rows"), cols = kd_problem_number(problem, "cols");
    int64_t inner = *value_of(problem, "inner") ? kd_problem_number(problem, "inner") : 1;
    return inner == 1 ? KD_SHAPE(rows, cols) : KD_SHAPE(rows, cols, inner);
}
