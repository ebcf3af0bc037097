#include "report.h"

#include <stdlib.h>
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

static void add_finding(kd_report *report, enum kd_log_level level, kd_position at, const char *format,
                        va_list args) {
    bool first_error = level == KD_LOG_ERROR && !report->has_error;
    if (!report->file || (report->count >= KD_MOST_FINDINGS && !first_error))
        return;
    report->has_error |= first_error;
    char buffer[2 * KD_ERROR_BYTES];
    kd_text text = kd_text_in(buffer, sizeof buffer);
    kd_text_add(&text, "%s:%d:%d: ", report->file, at.line, at.column);
    kd_text_add_list(&text, format, args);
    char *message = strdup(text.data);
    if (message)
        report->findings[report->count++] = (kd_finding){at, level, message};
    else
        report->out_of_memory = true;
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
    return (report->has_error && report->count >= KD_MOST_FINDINGS) || report->out_of_memory;
}

static int compare_findings(const void *a, const void *b) {
    const kd_finding *left = a, *right = b;
    if (left->at.line != right->at.line)
        return left->at.line - right->at.line;
    if (left->at.column != right->at.column)
        return left->at.column - right->at.column;
    return strcmp(left->message, right->message);
}

/* Returns how many errors did not fit into the summary. */
static int tell(kd_report *report, kd_text *summary) {
    int left_out = 0;
    qsort(report->findings, (size_t)report->count, sizeof *report->findings, compare_findings);
    for (int i = 0; i < report->count; i++) {
        const kd_finding *finding = &report->findings[i];
        if (i && !compare_findings(finding - 1, finding))
            continue; /* an alias repeats the findings of its anchor */
        kd_log(&report->logger, finding->level, "%s", finding->message);
        if (finding->level != KD_LOG_ERROR)
            continue;
        if (left_out || (summary->length && summary->length + strlen(finding->message) + 1 >= summary->size))
            left_out++;
        else
            kd_text_add(summary, "%s%s", summary->length ? "\n" : "", finding->message);
    }
    if (report->count >= KD_MOST_FINDINGS) {
        const kd_finding *last = &report->findings[report->count - 1];
        kd_log(&report->logger, last->level, "%s:%d:%d: stopping after %d messages", report->file,
               last->at.line, last->at.column, KD_MOST_FINDINGS);
    }
    return left_out;
}

kd_status kd_report_finish(kd_report *report) {
    char buffer[KD_ERROR_BYTES - 64];
    kd_text summary = kd_text_in(buffer, sizeof buffer);
    int left_out = tell(report, &summary);
    for (int i = 0; i < report->count; i++)
        free(report->findings[i].message);

    if (report->out_of_memory)
        return kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory", report->file);
    if (left_out)
        return kd_fail(KD_BAD_CONFIG, "%s\nand %d more; `kerndial check` lists them", summary.data, left_out);
    return report->has_error ? kd_fail(KD_BAD_CONFIG, "%s", summary.data) : KD_OK;
}
