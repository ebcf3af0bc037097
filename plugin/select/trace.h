/* Counts the calls of each distinct problem and choice, in bounded memory. */
#ifndef KD_SELECT_TRACE_H
#define KD_SELECT_TRACE_H

#include "selector.h"

/* Per op, so that attention's ever-growing rows cannot crowd out a GEMM. */
enum { KD_MOST_TRACED = 4096 };

typedef struct kd_trace kd_trace;

kd_status kd_trace_create(const char *path, const char *device_id, const kd_target *target, int compute_units,
                          kd_trace **trace);
void kd_trace_destroy(kd_trace *trace);

/* From any number of threads. Neither waits nor allocates. */
void kd_trace_count(kd_trace *trace, const kd_problem *problem, const kd_selection *selection);

/* The rest is for one thread at a time, while others count. */

const char *kd_trace_path(const kd_trace *trace);
bool kd_trace_has_news(kd_trace *trace);

/* Adds to the file the calls that it lacks. After a failure they are still owed. */
kd_status kd_trace_write(kd_trace *trace);

/* For a forked child, whose parent will write the calls so far. */
void kd_trace_disown(kd_trace *trace);

#endif
