/* Reads the keys of a problem as the plugin prints it, which is well-formed and complete. */
#ifndef KD_CONFORMANCE_PROBLEM_H
#define KD_CONFORMANCE_PROBLEM_H

#include "case.h"

/* The words of a key that is on or off. */
extern const char *const kd_flag_names[];

/* 0 if the key is missing. */
int64_t kd_problem_number(const char *problem, const char *key);

/* The value's place among `words`, or -1. */
int32_t kd_problem_word(const char *problem, const char *key, const char *const *words);

/* -1 for "none". */
static inline int32_t kd_problem_type(const char *problem, const char *key) {
    return kd_problem_word(problem, key, kd_dtype_names);
}

bool kd_problem_flag(const char *problem, const char *key);

/* [rows, cols], or [rows, cols, inner]. */
kd_shape kd_problem_shape(const char *problem);

#endif
