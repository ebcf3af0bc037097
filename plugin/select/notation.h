/* The notation of problems, "op key=value ...", and of parameters, "name=value ...". */
#ifndef KD_SELECT_NOTATION_H
#define KD_SELECT_NOTATION_H

#include "op.h"
#include "text.h"

enum { KD_MOST_COMPUTE_UNITS = 65535 };

/* Keys that are left out get their defaults. A # starts a comment, so a line of a trace is a problem. */
kd_status kd_problem_read(const char *string, int compute_units, kd_problem *problem);

/* A portable problem leaves out the keys that describe the device. */
void kd_problem_write(kd_text *text, const kd_problem *problem, bool portable);

/* The default of `key`, given the keys before it; KD_KEY_REQUIRED if it has none. */
int64_t kd_key_default(const kd_problem *problem, int key, int compute_units);

void kd_params_default(const kd_kernel *kernel, int32_t params[KD_MAX_PARAMS]);

/* Overwrites the parameters that `string` names. */
kd_status kd_params_read(const char *string, const kd_kernel *kernel, int32_t *params);

void kd_params_write(kd_text *text, const kd_kernel *kernel, const int32_t *params);

#endif
