#include "trace.h"

#include "files.h"
#include "notation.h"
#include "trace_file.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOT_BITS = 13, SLOTS = 1 << SLOT_BITS, LINE_BYTES = 512 };
_Static_assert(SLOTS >= 2 * KD_MOST_TRACED, "probing needs empty slots");

typedef struct tally {
    _Atomic(uint64_t) calls;
    uint64_t written, writing; /* how many of them the file has, and will have if this write succeeds */
} tally;

/* Compared as bytes, so it has no padding. */
typedef struct identity {
    kd_problem problem;
    int32_t kernel_index, rule, params[KD_MAX_PARAMS];
} identity;

typedef struct record {
    identity identity; /* fixed before the first call is counted */
    tally tally;
} record;

/* Open addressing. A slot holds a record's index plus one, and once set never changes. */
typedef struct table {
    atomic_uint taken;
    _Atomic(uint16_t) slots[SLOTS];
    record records[KD_MOST_TRACED];
} table;

struct kd_trace {
    char path[PATH_MAX], device[128];
    const kd_target *target;
    tally dropped;
    table of_op[KD_OP_COUNT];
};

kd_status kd_trace_create(const char *path, const char *device_id, const kd_target *target, int compute_units,
                          kd_trace **result) {
    if (!*path)
        return kd_fail(KD_INVALID_ARGUMENT, "the trace's path is empty");
    char absolute[PATH_MAX];
    KD_TRY(kd_absolute_path(path, absolute));
    KD_TRY(kd_trace_file_check(absolute));
    kd_trace *trace = calloc(1, sizeof *trace);
    if (!trace)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a trace");
    snprintf(trace->path, sizeof trace->path, "%s", absolute);
    snprintf(trace->device, sizeof trace->device, KD_TRACE_DEVICE "%s arch=%s compute_units=%d", device_id,
             target->name, compute_units);
    trace->target = target;
    *result = trace;
    return KD_OK;
}

void kd_trace_destroy(kd_trace *trace) {
    free(trace);
}

const char *kd_trace_path(const kd_trace *trace) {
    return trace->path;
}

static unsigned first_slot(const identity *wanted) {
    uint64_t hash = (uint64_t)wanted->kernel_index;
    for (int key = 0; key < wanted->problem.op->key_count; key++)
        hash = (hash << 9 | hash >> 55) + (uint64_t)wanted->problem.key[key];
    return (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
}

/* Returns the new record's index plus one, or 0 if the table is full. */
static uint16_t take_record(table *in, const identity *wanted) {
    if (atomic_load_explicit(&in->taken, memory_order_relaxed) >= KD_MOST_TRACED)
        return 0;
    unsigned index = atomic_fetch_add(&in->taken, 1);
    if (index >= KD_MOST_TRACED)
        return 0;
    in->records[index].identity = *wanted;
    return (uint16_t)(index + 1);
}

/* A thread that loses the race to add the same record leaves its own uncounted, and so unwritten. */
static record *find_record(table *in, const identity *wanted) {
    uint16_t ours = 0;
    for (unsigned slot = first_slot(wanted);; slot = (slot + 1) % SLOTS) {
        uint16_t found = atomic_load_explicit(&in->slots[slot], memory_order_acquire);
        if (!found) {
            ours = ours ? ours : take_record(in, wanted);
            if (!ours)
                return NULL;
            if (atomic_compare_exchange_strong(&in->slots[slot], &found, ours))
                found = ours;
        }
        if (!memcmp(&in->records[found - 1].identity, wanted, sizeof *wanted))
            return &in->records[found - 1];
    }
}

void kd_trace_count(kd_trace *trace, const kd_problem *problem, const kd_selection *selection) {
    identity wanted = {*problem, selection->kernel_index, selection->rule};
    memcpy(wanted.params, selection->params, sizeof wanted.params);
    record *found = find_record(&trace->of_op[problem->op->id], &wanted);
    atomic_fetch_add(found ? &found->tally.calls : &trace->dropped.calls, 1);
}

/* Visits the tally of dropped calls, with no identity, and then that of each record. */
typedef void tally_fn(tally *counted, const identity *of, void *user);

static void for_each_tally(kd_trace *trace, tally_fn *visit, void *user) {
    visit(&trace->dropped, NULL, user);
    for (table *in = trace->of_op; in < trace->of_op + KD_OP_COUNT; in++) {
        unsigned taken = atomic_load(&in->taken);
        for (unsigned i = 0; i < taken && i < KD_MOST_TRACED; i++)
            visit(&in->records[i].tally, &in->records[i].identity, user);
    }
}

static void begin_writing(tally *counted, const identity *of, void *news) {
    (void)of;
    counted->writing = atomic_load(&counted->calls);
    *(size_t *)news += counted->writing != counted->written;
}

static void end_writing(tally *counted, const identity *of, void *user) {
    (void)of, (void)user;
    counted->written = counted->writing;
}

typedef struct printer {
    const kd_trace *trace;
    kd_text lines;
} printer;

static void print_tally(tally *counted, const identity *of, void *user) {
    printer *out = user;
    uint64_t calls = counted->writing - counted->written;
    if (!of) {
        kd_text_add(&out->lines, "%s" KD_TRACE_DROPPED "%" PRIu64 "\n", out->trace->device, calls);
    } else if (calls) {
        const kd_kernel *kernel = kd_op_kernel(of->problem.op, out->trace->target, of->kernel_index);
        kd_problem_write(&out->lines, &of->problem, true);
        kd_text_add(&out->lines, KD_TRACE_COUNT "%" PRIu64 " kernel=%s rule=%d%s", calls, kernel->name,
                    of->rule, kernel->param_count ? " " : "");
        kd_params_write(&out->lines, kernel, of->params);
        kd_text_add(&out->lines, "\n");
    }
}

/* Fixes what the next write will hold, and tells how many tallies have moved. */
static size_t take_stock(kd_trace *trace) {
    size_t news = 0;
    for_each_tally(trace, begin_writing, &news);
    return news;
}

bool kd_trace_has_news(kd_trace *trace) {
    return take_stock(trace) > 0;
}

kd_status kd_trace_write(kd_trace *trace) {
    size_t size = (take_stock(trace) + 1) * LINE_BYTES;
    char *lines = malloc(size);
    if (!lines)
        return kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory for the trace", trace->path);
    for_each_tally(trace, print_tally, &(printer){trace, kd_text_in(lines, size)});
    kd_status status = kd_trace_file_add(trace->path, lines);
    free(lines);
    if (status == KD_OK)
        for_each_tally(trace, end_writing, NULL);
    return status;
}

void kd_trace_disown(kd_trace *trace) {
    take_stock(trace);
    for_each_tally(trace, end_writing, NULL);
}
