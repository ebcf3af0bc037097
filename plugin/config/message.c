#include "message.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool kd_append(char *text, size_t size, const char *format, ...) {
    size_t length = strlen(text);
    va_list args;
    va_start(args, format);
    size_t added = (size_t)vsnprintf(text + length, size - length, format, args);
    va_end(args);
    return added < size - length;
}

void kd_log(kd_logger logger, enum kd_log_level level, const char *format, ...) {
    if (!logger.log)
        return;
    char message[2 * KD_ERROR_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    logger.log(logger.user, level, message);
}

static void print(void *user, int32_t level, const char *message) {
    (void)user, (void)level;
    fprintf(stderr, "kerndial: %s\n", message);
}

kd_logger kd_logger_or_stderr(kd_logger logger) {
    return logger.log ? logger : (kd_logger){print};
}
