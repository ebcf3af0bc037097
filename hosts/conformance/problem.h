/* Reads the keys of a problem as the plugin prints it, which is well-formed and complete. */
#ifndef KD_CONFORMANCE_PROBLEM_H
#define KD_CONFORMANCE_PROBLEM_H

#include "case.h"

/* 0 if the key is missing. */
int64_t kd_problem_number(const char *problem, const char *key);

/* -1 for "none", and if the key is missing. */
int32_t kd_problem_type(const char *problem, const char *key);

bool kd_problem_is(const char *problem, const char *key, const char *word);

/* [rows, cols], or [rows, cols, inner]. */
kd_shape kd_problem_shape(const char *problem);

/* Sets the options, and declares the tensors, of a case that has just been started. */
void kd_declare_problem(kd_case *c, const char *problem);

#endif
