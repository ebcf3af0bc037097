#include "report.h"

#include <string.h>

void kd_log(const kd_logger *logger, enum kd_log_level level, const char *format, ...) {
    if (!logger->log)
        return;
    char buffer[2 * KD_ERROR_BYTES];
    kd_text message = kd_text_in(buffer, sizeof buffer);
    va_list args;
    va_start(args, format);
    kd_text_add_list(&message, format, args);
    va_end(args);
    logger->log(logger->user, level, message.data);
}

/* Notes a finding, and tells whether it is the first of its kind. */
static bool is_news(kd_report *report, const kd_text *message) {
    uint64_t hash = kd_word_hash((kd_word){message->data, message->length});
    bool news = true;
    for (int i = 0; i < report->findings; i++)
        news &= report->hashes[i] != hash;
    report->hashes[report->findings++] = hash;
    return news;
}

static void add_to_summary(kd_report *report, const kd_text *message) {
    kd_text summary = {report->summary, sizeof report->summary, strlen(report->summary)};
    bool fits =
        report->errors == report->errors_in_summary && summary.length + message->length + 1 < summary.size;
    if (fits || !report->errors) {
        kd_text_add(&summary, "%s%s", report->errors ? "\n" : "", message->data);
        report->errors_in_summary++;
    }
    report->errors++;
}

static void add_finding(kd_report *report, enum kd_log_level level, kd_position at, const char *format,
                        va_list args) {
    /* A flood of warnings must not hide the error that decides the outcome. */
    if (kd_report_is_full(report) && (level != KD_LOG_ERROR || report->errors))
        return;
    char buffer[2 * KD_ERROR_BYTES];
    kd_text message = kd_text_in(buffer, sizeof buffer);
    kd_text_add(&message, "%s:%d:%d: ", report->file, at.line, at.column);
    kd_text_add_list(&message, format, args);
    if (report->findings < KD_MOST_FINDINGS && !is_news(report, &message))
        return;
    if (level == KD_LOG_ERROR)
        add_to_summary(report, &message);
    kd_log(&report->logger, level, "%s", message.data);
    if (report->findings == KD_MOST_FINDINGS)
        kd_log(&report->logger, level, "%s:%d:%d: stopping after %d messages", report->file, at.line,
               at.column, KD_MOST_FINDINGS);
}

void kd_report_error(kd_report *report, kd_position at, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_finding(report, KD_LOG_ERROR, at, format, args);
    va_end(args);
}

void kd_report_warning(kd_report *report, kd_position at, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_finding(report, KD_LOG_WARNING, at, format, args);
    va_end(args);
}

bool kd_report_is_full(const kd_report *report) {
    return report->findings == KD_MOST_FINDINGS || report->out_of_memory;
}

kd_status kd_report_status(const kd_report *report) {
    int left_out = report->errors - report->errors_in_summary;
    if (report->out_of_memory)
        return kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory", report->file);
    if (left_out)
        return kd_fail(KD_BAD_CONFIG, "%s\nand %d more; `kerndial check` lists them", report->summary,
                       left_out);
    return report->errors ? kd_fail(KD_BAD_CONFIG, "%s", report->summary) : KD_OK;
}
