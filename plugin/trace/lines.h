/* The text of a trace. docs/config.md gives its format. */
#ifndef KD_TRACE_LINES_H
#define KD_TRACE_LINES_H

#include <stdbool.h>
#include <stddef.h>

#define KD_TRACE_HEADER "# kerndial trace 1"
#define KD_TRACE_DROPPED " dropped="
#define KD_TRACE_COUNT " # count="

/* Whether the text is blank, or has the header before anything but comments. */
bool kd_is_trace(const char *text);

/* One trace with the counts of both texts, which it cuts up. A string to free; NULL if memory runs out. */
char *kd_trace_merge(char *first, char *second, size_t *length);

#endif
