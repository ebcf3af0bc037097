/* The trace file, which contexts and processes share. */
#ifndef KD_TRACE_FILE_H
#define KD_TRACE_FILE_H

#include "error.h"

/* Fails unless the absolute `path` can be written, and is absent, empty or a trace. Changes nothing. */
kd_status kd_trace_file_check(const char *path);

/* Adds the counts of `lines`, which it cuts up, to those of the file. A failure leaves the file as it was. */
kd_status kd_trace_file_add(const char *path, char *lines);

#endif
