/* Messages to the host's log, and the errors and warnings of one config file. */
#ifndef KD_SELECT_REPORT_H
#define KD_SELECT_REPORT_H

#include "text.h"

typedef struct kd_logger {
    kd_log_fn *log; /* may be NULL */
    void *user;
} kd_logger;

KD_PRINTF(3) void kd_log(const kd_logger *logger, enum kd_log_level level, const char *format, ...);

/* Counted from 1, the column in characters. */
typedef struct kd_position {
    int32_t line, column;
} kd_position;

enum { KD_MOST_FINDINGS = 500 };

/* Starts as zeros but for the first two fields. */
typedef struct kd_report {
    const char *file;
    kd_logger logger;
    bool out_of_memory;
    int findings, errors, errors_in_summary;
    uint64_t hashes[KD_MOST_FINDINGS]; /* an alias repeats its anchor's findings, which are told once */
    char summary[KD_ERROR_BYTES - 64];
} kd_report;

/* Both log "file:line:column: text". */
KD_PRINTF(3) void kd_report_error(kd_report *report, kd_position at, const char *format, ...);
KD_PRINTF(3) void kd_report_warning(kd_report *report, kd_position at, const char *format, ...);

/* Whether looking for more is in vain. */
bool kd_report_is_full(const kd_report *report);

/* KD_OK, or a failure whose message has as many of the errors as fit. */
kd_status kd_report_status(const kd_report *report);

#endif
