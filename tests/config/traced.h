/* What the suites on traces share. Their trace is the file "t". */
#ifndef KD_TEST_CONFIG_TRACED_H
#define KD_TEST_CONFIG_TRACED_H

#include "gemm.h"

#define HEADER "# kerndial trace 1\n"

/* On the CPU, under a config whose one rule takes m <= 2. */
gemm open_gemm(void);
gemm open_traced(const char *path); /* through KERNDIAL_TRACE */
void close_gemm(gemm *work);

/* These two assert nothing, so any thread or forked child may call them. */
bool issue(gemm *work, int rows, int calls);
bool issue_empty_gelu(kd_context *context, int64_t cols, int calls);

/* Adds GEMM_PROBLEM to the trace, in a context of its own. */
void trace_gemms(int calls);

/* The count on the first line that starts with `problem`; 0 if there is none. */
long count_of(const char *problem);

/* The sum of the numbers that follow `label`, as "count=". */
long total_of(const char *label);

#endif
