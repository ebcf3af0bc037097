#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void add_finding(kd_report *report, enum kd_log_level level, kd_position at, const char *format,
                        va_list args) {
    bool first_error = level == KD_LOG_ERROR && !report->has_error;
    if (!report->file || (report->count >= KD_MOST_FINDINGS && !first_error))
        return;
    report->has_error |= first_error;
    char text[KD_ERROR_BYTES], *message;
    vsnprintf(text, sizeof text, format, args);
    if (asprintf(&message, "%s:%d:%d: %s", report->file, at.line, at.column, text) >= 0)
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
static int tell(kd_report *report, char *summary, size_t size) {
    int left_out = 0;
    qsort(report->findings, (size_t)report->count, sizeof *report->findings, compare_findings);
    for (int i = 0; i < report->count; i++) {
        const kd_finding *finding = &report->findings[i];
        if (i && !compare_findings(finding - 1, finding))
            continue; /* an alias repeats the findings of its anchor */
        kd_log(report->logger, finding->level, "%s", finding->message);
        if (finding->level != KD_LOG_ERROR)
            continue;
        if (left_out || (*summary && strlen(summary) + strlen(finding->message) + 1 >= size))
            left_out++;
        else
            kd_append(summary, size, "%s%s", *summary ? "\n" : "", finding->message);
    }
    if (report->count >= KD_MOST_FINDINGS) {
        const kd_finding *last = &report->findings[report->count - 1];
        kd_log(report->logger, last->level, "%s:%d:%d: stopping after %d messages", report->file,
               last->at.line, last->at.column, KD_MOST_FINDINGS);
    }
    return left_out;
}

kd_status kd_report_finish(kd_report *report) {
    char summary[KD_ERROR_BYTES - 64] = "";
    int left_out = tell(report, summary, sizeof summary);
    for (int i = 0; i < report->count; i++)
        free(report->findings[i].message);

    if (report->out_of_memory)
        return kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory", report->file);
    if (left_out)
        return kd_fail(KD_BAD_CONFIG, "%s\nand %d more; `kerndial check` lists them", summary, left_out);
    return report->has_error ? kd_fail(KD_BAD_CONFIG, "%s", summary) : KD_OK;
}
