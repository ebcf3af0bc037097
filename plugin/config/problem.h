/* Problems as "op key=value ...", and parameters as "name=value ...", read and written. */
#ifndef KD_CONFIG_PROBLEM_H
#define KD_CONFIG_PROBLEM_H

#include "op.h"

enum { KD_MOST_COMPUTE_UNITS = 65535 };

/* Keys that are left out get their defaults. A # starts a comment, so a line of a trace is a problem. */
kd_status kd_problem_read(const char *string, int compute_units, kd_problem *problem);

/* As kd_append. A portable problem leaves out the keys that describe the device. */
bool kd_append_problem(char *text, size_t size, const kd_problem *problem, bool portable);

/* The default of `key`, given the keys before it; KD_KEY_REQUIRED if it has none. */
int64_t kd_key_default(const kd_problem *problem, int key, int compute_units);

void kd_params_default(const kd_kernel *kernel, int32_t params[KD_MAX_PARAMS]);

/* Overwrites the parameters that `string` names. */
kd_status kd_params_read(const char *string, const kd_kernel *kernel, int32_t *params);

/* As kd_append. */
bool kd_append_params(char *text, size_t size, const kd_kernel *kernel, const int32_t *params);

#endif
