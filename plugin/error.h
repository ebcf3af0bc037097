/* The calling thread's error message. */
#ifndef KD_ERROR_H
#define KD_ERROR_H

#include <kerndial/kerndial.h>

#define KD_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define KD_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { KD_ERROR_BYTES = 2048 };

const char *kd_last_error(void);

/* Sets the message. An argument may be kd_last_error() itself, to wrap a cause. */
KD_PRINTF(1) __attribute__((cold)) void kd_set_error(const char *format, ...);

/* A macro, so that static analysis sees which status is returned. */
#define kd_fail(status, ...) (kd_set_error(__VA_ARGS__), (kd_status)(status))

#define KD_TRY(call)                     \
    do {                                 \
        kd_status tried_status = (call); \
        if (tried_status != KD_OK)       \
            return tried_status;         \
    } while (0)

#endif
