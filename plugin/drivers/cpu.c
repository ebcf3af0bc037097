/* The CPU driver: the device, its memory and its events. */
#include "cpu_machine.h"
#include "cpu_stream.h"
#include "error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MAX_THREADS = 1024, ALIGNMENT = 256 };

static const struct instruction_set {
    const char *name;
    uint32_t features;
} instruction_sets[] = {{"generic", KD_ON_CPU},
                        {"avx2", KD_ON_CPU | KD_ON_AVX2},
                        {"avx512", KD_ON_CPU | KD_ON_AVX2 | KD_ON_AVX512 | KD_ON_VNNI},
                        {"amx", KD_ON_CPU | KD_ON_AVX2 | KD_ON_AVX512 | KD_ON_VNNI | KD_ON_AMX}};

static kd_status usable_features(uint32_t *features) {
    const char *cap = getenv("KERNDIAL_CPU_FEATURES");
    if (!cap || !*cap) {
        *features = kd_cpu_features();
        return KD_OK;
    }
    for (int i = 0; i < KD_COUNT(instruction_sets); i++) {
        if (strcmp(cap, instruction_sets[i].name) == 0) {
            if (instruction_sets[i].features & KD_ON_AMX)
                kd_cpu_request_amx();
            *features = kd_cpu_features() & instruction_sets[i].features;
            return KD_OK;
        }
    }
    return kd_fail(KD_UNKNOWN_NAME, "KERNDIAL_CPU_FEATURES is '%s'; choose generic, avx2, avx512 or amx",
                   cap);
}

static kd_status count_threads(int asked, int32_t *threads) {
    const char *text = asked ? NULL : getenv("KERNDIAL_THREADS");
    if (text && *text) {
        char *end;
        long count = strtol(text, &end, 10);
        if (*end || count < 1 || count > MAX_THREADS)
            return kd_fail(KD_INVALID_ARGUMENT, "KERNDIAL_THREADS is '%s', not a number from 1 to %d", text,
                           MAX_THREADS);
        asked = (int)count;
    }
    if (asked < 0 || asked > MAX_THREADS)
        return kd_fail(KD_INVALID_ARGUMENT, "threads is %d, not a number from 0 to %d", asked, MAX_THREADS);
    *threads = asked ? asked : (int32_t)kd_min(kd_cpu_cores(), MAX_THREADS);
    return KD_OK;
}

static kd_status describe_with(const char *which, int threads, kd_device_info *info) {
    if (which && *which)
        return kd_fail(KD_NO_DEVICE, "there is no device 'cpu:%s'; the processor is 'cpu'", which);
    *info = (kd_device_info){.size = sizeof *info,
                             .id = "cpu",
                             .arch = "cpu",
                             .workspace_bytes = KD_WORKSPACE_BYTES,
                             .kind = KD_DEVICE_CPU};
    kd_cpu_identify(info);
    return count_threads(threads, &info->compute_units);
}

static kd_status describe(const char *which, kd_device_info *info) {
    return describe_with(which, 0, info);
}

static kd_status open_device(const char *which, int threads, kd_device **opened) {
    kd_device base = {.driver = &kd_cpu_driver, .target = kd_target_find("cpu")};
    KD_TRY(describe_with(which, threads, &base.info));
    KD_TRY(usable_features(&base.features));
    kd_cpu_device *device = malloc(sizeof *device);
    if (!device)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for the device");
    device->base = base;
    kd_status status = kd_pool_create(base.info.compute_units, &device->pool);
    if (status == KD_OK)
        *opened = &device->base;
    else
        free(device);
    return status;
}

static void close_device(kd_device *device) {
    kd_pool_destroy(((kd_cpu_device *)device)->pool);
    free(device);
}

static kd_status enable_peer(kd_device *device, kd_device *peer) {
    (void)device, (void)peer;
    return KD_OK;
}

/* Large blocks ask for huge pages, which spare a decode GEMM a TLB miss on every row of weights. */
static kd_status allocate(kd_device *device, uint64_t bytes, void **memory) {
    (void)device;
    bool huge = bytes >= 2 * KD_HUGE_PAGE;
    void *block = NULL;
    if (bytes > PTRDIFF_MAX || posix_memalign(&block, huge ? KD_HUGE_PAGE : ALIGNMENT, bytes) != 0)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: cannot allocate %" PRIu64 " bytes", bytes);
    if (huge)
        madvise(block, bytes - bytes % KD_HUGE_PAGE, MADV_HUGEPAGE);
    *memory = block;
    return KD_OK;
}

static kd_status release(kd_device *device, void *memory) {
    (void)device;
    free(memory);
    return KD_OK;
}

static kd_status memory_free(kd_device *device, uint64_t *bytes) {
    (void)device;
    *bytes = kd_cpu_free_bytes();
    return KD_OK;
}

static kd_status stream_synchronize(kd_device *device, kd_stream stream) {
    (void)device;
    return kd_cpu_require_idle(stream, "stream_synchronize");
}

/* Whatever was recorded has already happened. */
static kd_status stream_wait(kd_device *device, kd_stream stream, kd_event *event) {
    (void)device, (void)stream, (void)event;
    return KD_OK;
}

typedef struct moment {
    struct timespec time;
    bool recorded;
} moment;

static kd_status event_create(kd_device *device, bool timed, kd_event **event) {
    (void)device, (void)timed;
    moment *created = calloc(1, sizeof *created);
    if (!created)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for an event");
    *event = (kd_event *)created;
    return KD_OK;
}

static kd_status event_destroy(kd_device *device, kd_event *event) {
    return release(device, event);
}

static kd_status event_record(kd_device *device, kd_event *event, kd_stream stream) {
    (void)device;
    KD_TRY(kd_cpu_require_idle(stream, "event_record"));
    moment *now = (moment *)event;
    now->recorded = clock_gettime(CLOCK_MONOTONIC, &now->time) == 0;
    return KD_OK;
}

static kd_status event_synchronize(kd_device *device, kd_event *event) {
    return stream_wait(device, NULL, event);
}

static kd_status event_elapsed(kd_device *device, kd_event *start, kd_event *end, double *seconds) {
    (void)device;
    const moment *from = (moment *)start, *to = (moment *)end;
    if (!from->recorded || !to->recorded)
        return kd_fail(KD_INVALID_ARGUMENT, "event_elapsed: %s was never recorded",
                       from->recorded ? "end" : "start");
    *seconds = (double)(to->time.tv_sec - from->time.tv_sec) + (to->time.tv_nsec - from->time.tv_nsec) * 1e-9;
    return KD_OK;
}

const kd_driver kd_cpu_driver = {
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .enable_peer = enable_peer,
    .allocate = allocate,
    .release = release,
    .host_allocate = allocate,
    .host_release = release,
    .memory_free = memory_free,
    .copy = kd_cpu_copy,
    .fill = kd_cpu_fill,
    .stream_create = kd_cpu_stream_create,
    .stream_destroy = kd_cpu_stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
    .capture_begin = kd_cpu_capture_begin,
    .capture_end = kd_cpu_capture_end,
    .graph_launch = kd_cpu_graph_launch,
    .graph_destroy = kd_cpu_graph_destroy,
};
