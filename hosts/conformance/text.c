#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local kd_note last_error;

void kd_note_add(kd_note *note, const char *format, ...) {
    size_t used = strlen(note->text);
    va_list values;
    va_start(values, format);
    vsnprintf(note->text + used, sizeof note->text - used, format, values);
    va_end(values);
}

kd_status kd_give_up(kd_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(last_error.text, sizeof last_error.text, format, values);
    va_end(values);
    return status;
}

kd_status kd_relay(const kd_api *api, kd_status status) {
    return status == KD_OK ? status : kd_give_up(status, "%s", api->last_error());
}

const char *kd_conformance_error(void) {
    return last_error.text;
}
