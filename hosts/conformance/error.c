#include "error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char last_error[KD_MESSAGE_BYTES];

kd_status kd_give_up(kd_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(last_error, sizeof last_error, format, values);
    va_end(values);
    return status;
}

kd_status kd_relay(const kd_api *api, kd_status status) {
    return status == KD_OK ? status : kd_give_up(status, "%s", api->last_error());
}

const char *kd_conformance_error(void) {
    return last_error;
}
