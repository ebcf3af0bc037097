/* This thread's error message. */
#ifndef KD_CONFORMANCE_ERROR_H
#define KD_CONFORMANCE_ERROR_H

#include <conformance/error.h>
#include <kerndial/kerndial.h>

#define KD_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define KD_TRY(call)              \
    do {                          \
        kd_status status_ = call; \
        if (status_ != KD_OK)     \
            return status_;       \
    } while (0)

/* Holds any message of the plugin's. */
enum { KD_MESSAGE_BYTES = 4096 };

/* Sets kd_conformance_error() and returns `status`. */
KD_PRINTF(2) kd_status kd_give_up(kd_status status, const char *format, ...);

/* Returns the status of a call into the plugin, and keeps its message if it failed. */
kd_status kd_relay(const kd_api *api, kd_status status);

#endif
