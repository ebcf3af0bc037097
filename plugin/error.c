#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Plain storage with no destructor, so a thread may outlive the plugin. */
static _Thread_local char message[KD_ERROR_BYTES];

const char *kd_last_error(void) {
    return message;
}

void kd_set_error(const char *format, ...) {
    char text[KD_ERROR_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(message, text, strlen(text) + 1);
}
