#include "trace.h"

#include "config/files.h"
#include "config/message.h"
#include "config/problem.h"
#include "counts.h"
#include "file.h"
#include "lines.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { LOCK_PATIENCE_SECONDS = 30 };

typedef struct line {
    kd_traced traced;
    uint64_t calls;
} line;

/* In shared memory, of which only the pages in use exist. */
struct kd_trace {
    char path[PATH_MAX], device[128];
    const kd_target *target;
    _Atomic(uint64_t) dropped;
    kd_counts of_op[KD_OP_COUNT]; /* apart, so that one op's many shapes cannot crowd out another's */

    /* Calls on their way to the file. A writer that fails or is killed leaves them to the next. */
    pthread_mutex_t writer_lock;
    atomic_int pending_count;
    line pending[KD_OP_COUNT * KD_COUNT_SLOTS];
};

kd_status kd_trace_create(const char *path, const char *device_id, const kd_target *target, int compute_units,
                          kd_trace **result) {
    if (!*path)
        return kd_fail(KD_INVALID_ARGUMENT, "the trace's path is empty");
    char absolute[PATH_MAX];
    KD_TRY(kd_absolute_path(path, absolute));
    KD_TRY(kd_trace_file_check(absolute));
    kd_trace *trace = mmap(NULL, sizeof *trace, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trace == MAP_FAILED)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a trace");
    snprintf(trace->path, sizeof trace->path, "%s", absolute);
    snprintf(trace->device, sizeof trace->device, "# device=%s arch=%s compute_units=%d", device_id,
             target->name, compute_units);
    trace->target = target;
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&trace->writer_lock, &robust);
    pthread_mutexattr_destroy(&robust);
    *result = trace;
    return KD_OK;
}

void kd_trace_destroy(kd_trace *trace) {
    if (trace)
        munmap(trace, sizeof *trace);
}

const char *kd_trace_path(const kd_trace *trace) {
    return trace->path;
}

static void add(kd_trace *trace, const kd_traced *traced, uint64_t calls) {
    uint64_t dropped = kd_counts_add(&trace->of_op[traced->problem.op->id], traced, calls);
    if (dropped)
        atomic_fetch_add(&trace->dropped, dropped);
}

void kd_trace_count(kd_trace *trace, const kd_problem *problem, const kd_selection *selection) {
    kd_traced traced;
    memset(&traced, 0, sizeof traced);
    traced.problem = *problem;
    traced.kernel_index = selection->kernel_index;
    traced.rule = selection->rule;
    traced.inherited = selection->inherited;
    memcpy(traced.params, selection->params, sizeof traced.params);
    add(trace, &traced, 1);
}

bool kd_trace_has_news(kd_trace *trace) {
    for (int id = 0; id < KD_OP_COUNT; id++)
        if (!kd_counts_are_empty(&trace->of_op[id]))
            return true;
    return trace->pending_count || trace->dropped;
}

/* What an earlier writer left goes through the tables again, which bounds it. */
static void take_pending(kd_trace *trace) {
    while (trace->pending_count) {
        const line *left = &trace->pending[--trace->pending_count];
        add(trace, &left->traced, left->calls);
    }
    for (int id = 0; id < KD_OP_COUNT; id++) {
        for (int slot = 0; trace->of_op[id].was_used && slot < KD_COUNT_SLOTS; slot++) {
            line *next = &trace->pending[trace->pending_count];
            next->calls = kd_counts_take(&trace->of_op[id], slot, &next->traced);
            if (next->calls)
                trace->pending_count++;
        }
    }
}

static bool print_line(FILE *stream, const kd_target *target, const line *taken) {
    const kd_traced *of = &taken->traced;
    const kd_kernel *kernel = kd_op_kernel(of->problem.op, target, of->kernel_index);
    char text[KD_ERROR_BYTES] = "";
    return kd_append_problem(text, sizeof text, &of->problem, true) &&
           kd_append(text, sizeof text, KD_TRACE_COUNT "%" PRIu64 " kernel=%s rule=%d", taken->calls,
                     kernel->name, of->rule) &&
           kd_append_params(text, sizeof text, kernel, of->params) &&
           (!of->inherited || kd_append(text, sizeof text, " file=" KD_EMBEDDED_CONFIG, target->name)) &&
           fprintf(stream, "%s\n", text) >= 0;
}

static kd_status write_pending(kd_trace *trace) {
    uint64_t dropped = trace->dropped;
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    bool printed =
        stream && fprintf(stream, "%s" KD_TRACE_DROPPED "%" PRIu64 "\n", trace->device, dropped) >= 0;
    for (int i = 0; printed && i < trace->pending_count; i++)
        printed = print_line(stream, trace->target, &trace->pending[i]);
    printed = stream && !fclose(stream) && printed && text;
    kd_status status = printed ? kd_trace_file_add(trace->path, text)
                               : kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory for the trace", trace->path);
    if (status == KD_OK) {
        trace->pending_count = 0;
        trace->dropped -= dropped;
    }
    free(text);
    return status;
}

kd_status kd_trace_write(kd_trace *trace) {
    struct timespec limit = {.tv_sec = time(NULL) + LOCK_PATIENCE_SECONDS};
    int cause = pthread_mutex_timedlock(&trace->writer_lock, &limit);
    if (cause == EOWNERDEAD)
        cause = pthread_mutex_consistent(&trace->writer_lock);
    if (cause)
        return kd_fail(KD_IO_ERROR, "%s: another process keeps the trace locked", trace->path);
    take_pending(trace);
    kd_status status = write_pending(trace);
    pthread_mutex_unlock(&trace->writer_lock);
    return status;
}
