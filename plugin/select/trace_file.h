/* The trace file, which contexts and processes share. docs/config.md gives its format. */
#ifndef KD_SELECT_TRACE_FILE_H
#define KD_SELECT_TRACE_FILE_H

#include "error.h"

/* Fails unless the absolute `path` can be written, and is absent, empty or a trace. Changes nothing. */
kd_status kd_trace_file_check(const char *path);

/* Adds the counts of `lines`, a trace without its first line, to those of the file, which is replaced whole
 * or not at all. Cuts `lines` up. */
kd_status kd_trace_file_add(const char *path, char *lines);

#define KD_TRACE_DEVICE "# device="
#define KD_TRACE_DROPPED " dropped="
#define KD_TRACE_COUNT " # count="

#endif
