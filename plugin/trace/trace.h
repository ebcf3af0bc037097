/* Counts the calls of each distinct problem and choice, in bounded memory, and adds them to a file.
 *
 * A forked child shares the counts with its parent. Whichever of them writes takes the calls of both, so none
 * is lost with a child that is killed or leaves by _exit. */
#ifndef KD_TRACE_TRACE_H
#define KD_TRACE_TRACE_H

#include "config/selection.h"

typedef struct kd_trace kd_trace;

kd_status kd_trace_create(const char *path, const char *device_id, const kd_target *target, int compute_units,
                          kd_trace **trace);
void kd_trace_destroy(kd_trace *trace);

/* From any number of threads. Neither waits nor allocates. */
void kd_trace_count(kd_trace *trace, const kd_problem *problem, const kd_selection *selection);

const char *kd_trace_path(const kd_trace *trace);
bool kd_trace_has_news(kd_trace *trace);

/* Moves the calls so far to the file. After a failure the trace still has them. */
kd_status kd_trace_write(kd_trace *trace);

#endif
