/* Text in fixed buffers, since op calls do not allocate, and messages to the host's log. */
#ifndef KD_CONFIG_MESSAGE_H
#define KD_CONFIG_MESSAGE_H

#include "error.h"

#include <stdbool.h>
#include <stddef.h>

/* snprintf at the end of the string in `text`. False if the result had to be cut. */
KD_PRINTF(3) bool kd_append(char *text, size_t size, const char *format, ...);

typedef struct kd_logger {
    kd_log_fn *log; /* may be NULL */
    void *user;
} kd_logger;

KD_PRINTF(3) void kd_log(kd_logger logger, enum kd_log_level level, const char *format, ...);

/* For what an environment variable asked for: its operator must hear of it even if the host has no log. */
kd_logger kd_logger_or_stderr(kd_logger logger);

#endif
