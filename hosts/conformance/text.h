/* Bounded text, and this thread's error message. */
#ifndef KD_CONFORMANCE_TEXT_H
#define KD_CONFORMANCE_TEXT_H

#include <conformance/selftest.h>

#define KD_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define KD_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct kd_note {
    char text[2048];
} kd_note;

/* Appends as much as fits. */
KD_PRINTF(2) void kd_note_add(kd_note *note, const char *format, ...);

/* Sets kd_conformance_error() and returns `status`. */
KD_PRINTF(2) kd_status kd_give_up(kd_status status, const char *format, ...);

/* Returns the status of a call into the plugin, and keeps its message if it failed. */
kd_status kd_relay(const kd_api *api, kd_status status);

#endif
