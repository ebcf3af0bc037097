/* The errors and warnings of one config file. */
#ifndef KD_CONFIG_REPORT_H
#define KD_CONFIG_REPORT_H

#include "message.h"

/* Counted from 1, the column in characters. */
typedef struct kd_position {
    int32_t line, column;
} kd_position;

enum { KD_MOST_FINDINGS = 500 };

typedef struct kd_finding {
    kd_position at;
    enum kd_log_level level;
    char *message;
} kd_finding;

/* Starts as zeros but for the first two fields. With no file it keeps nothing. */
typedef struct kd_report {
    const char *file;
    kd_logger logger;
    bool out_of_memory, has_error;
    int count;
    kd_finding findings[KD_MOST_FINDINGS + 1]; /* one more, so that warnings cannot crowd out every error */
} kd_report;

KD_PRINTF(3) void kd_report_error(kd_report *report, kd_position at, const char *format, ...);
KD_PRINTF(3) void kd_report_warning(kd_report *report, kd_position at, const char *format, ...);

/* Whether looking for more is in vain. */
bool kd_report_is_full(const kd_report *report);

/* Logs the findings in the file's order, as "file:line:column: text", and frees them. Gives KD_OK, or a
 * failure whose message has as many of the errors as fit. */
kd_status kd_report_finish(kd_report *report);

#endif
