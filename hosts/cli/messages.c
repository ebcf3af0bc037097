/* Messages, and the exit statuses that go with them. */
#include "cli.h"

#include <conformance/selftest.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *message_place;

void set_message_place(const char *place) {
    message_place = place;
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fputs("kerndial: ", stderr);
    if (message_place)
        fprintf(stderr, "%s: ", message_place);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void print_warning(void *user, int32_t level, const char *message) {
    (void)user;
    if (level == KD_LOG_WARNING)
        warn("%s", message);
}

int flush_output(void) {
    return fflush(stdout) || ferror(stdout) ? fail("cannot write to standard output: %s", strerror(errno))
                                            : 0;
}

static int exit_status(kd_status status, const char *(*message)(void)) {
    if (status == KD_OK)
        return 0;
    warn("%s", message());
    return status == KD_UNKNOWN_NAME ? EXIT_UNKNOWN : EXIT_FAILED;
}

int checked(kd_status status) {
    return exit_status(status, api->last_error);
}

int conformance_checked(kd_status status) {
    return exit_status(status, kd_conformance_error);
}
