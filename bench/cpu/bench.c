/* Times the CPU device beside oneDNN, on the same data and threads, with cold caches, and checks both. */
#include "onednn.h"

#include <inttypes.h>
#include <kerndial/loader.h>
#include <math.h>
#include <omp.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 12,
    ROTATION_CACHES = 3,        /* the copies of the tensors fill this many last-level caches */
    SETTLE_MICROSECONDS = 15000 /* until the other library's threads have stopped spinning */
};

static const double round_seconds = 0.025;

enum line { DECODE, PREFILL, UNSEEN_DECODE, UNSEEN_PREFILL, SOFTMAXES, GELUS, REDUCTIONS, LINES };

static const char *const line_names[] = {"GEMM, M <= 16", "GEMM, M > 16", "unseen, M <= 16", "unseen, M > 16",
                                         "softmax",       "GELU",         "reduce"};

#define LLAMA_3_8B(m)                                    \
    {GEMM, {m, 4096, 4096}}, {GEMM, {m, 14336, 4096}}, { \
        GEMM, {m, 4096, 14336}                           \
    }
#define QWEN_2_5_7B(m)          \
    {GEMM, {m, 18944, 3584}}, { \
        GEMM, {m, 3584, 18944}  \
    }

static const shape shapes[] = {
    LLAMA_3_8B(1),
    QWEN_2_5_7B(1),
    QWEN_2_5_7B(3),
    LLAMA_3_8B(16),
    QWEN_2_5_7B(16),
    QWEN_2_5_7B(33),
    LLAMA_3_8B(128),
    QWEN_2_5_7B(128),
    LLAMA_3_8B(512),
    QWEN_2_5_7B(512),
    QWEN_2_5_7B(777),
    {SOFTMAX, {32768, 128, 1}},
    {SOFTMAX, {4096, 777, 1}},
    {SOFTMAX, {4096, 4096, 1}},
    {SOFTMAX, {512, 32768, 1}},
    {SOFTMAX, {1, 128256, 1}},
    {SOFTMAX, {64, 128256, 1}},
    {GELU_ERF, {4096, 4096, 1}},
    {GELU_TANH, {4096, 4096, 1}},
    {GELU_ERF, {16, 14336, 1}},
    {MEAN, {4096, 4096, 1}},
    {MEAN, {1, 1024, 4096}},
    {MEAN, {1, 2080769, 2}},
    {MAX, {1, 128256, 1}},
    {MAX, {64, 128256, 1}},
};

/* Of other models. No kernel or rule is to be tuned on these. */
static const shape unseen_shapes[] = {
    {GEMM, {1, 5120, 17920}},  {GEMM, {300, 7680, 5120}},  /* Phi-4 */
    {GEMM, {2, 21504, 5376}},  {GEMM, {48, 5376, 21504}},  /* Gemma 3 27B */
    {GEMM, {8, 5120, 2880}},   {GEMM, {1000, 2880, 4096}}, /* gpt-oss */
    {GEMM, {12, 8192, 2048}},  {GEMM, {2048, 2048, 8192}}, /* Llama 3.2 1B */
    {GEMM, {24, 9728, 2560}},  {GEMM, {200, 2560, 9728}},  /* Qwen3 4B */
    {GEMM, {96, 50257, 1600}}, {GEMM, {640, 6400, 1600}},  /* GPT-2 XL */
};

typedef struct bench {
    const kd_api *api;
    kd_context *context;
    kd_device_info device;
    kd_call call;
    double bandwidth; /* bytes per second */
    struct {
        double log_sum, worst;
        int count;
    } line[LINES];
} bench;

static void require(kd_status status, const char *(*error)(void)) {
    if (status != KD_OK) {
        fprintf(stderr, "%s\n", error());
        exit(EXIT_FAILURE);
    }
}

/* One thread is timed by its own clock, which other programs disturb less. */
static double now(const bench *b) {
    struct timespec time;
    clock_gettime(b->device.compute_units == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + time.tv_nsec * 1e-9;
}

/* The better of reading four streams and of copying, on all threads. */
static double measure_bandwidth(const bench *b) {
    enum { PART = 32 << 20, PARTS = 8, QUARTER = PART / sizeof(uint64_t) * PARTS / 4 };
    char *memory;
    require(b->api->allocate(b->context, (uint64_t)PART * PARTS, (void **)&memory), b->api->last_error);
    memset(memory, 1, (size_t)PART * PARTS);
    const uint64_t *words = (const uint64_t *)memory;
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now(b);
        uint64_t sum = 0;
        if (round % 2) {
#pragma omp parallel for
            for (int64_t part = 0; part < PARTS; part += 2)
                memcpy(memory + part * PART, memory + (part + 1) * PART, PART);
        } else {
#pragma omp parallel for simd reduction(+ : sum)
            for (int64_t i = 0; i < QUARTER; i++)
                sum += words[i] + words[i + QUARTER] + words[i + 2 * QUARTER] + words[i + 3 * QUARTER];
        }
        best = fmin(best, now(b) - start);
        memory[0] = (char)sum;
    }
    b->api->release(b->context, memory);
    return (double)PART * PARTS / best;
}

static void name_problem(shape problem, char *text, size_t size) {
    static const char *const ops[] = {"gemm_i8",        "softmax",        "gelu form=erf",
                                      "gelu form=tanh", "reduce op=mean", "reduce op=max"};
    const int64_t *n = problem.size;
    if (problem.job == GEMM) {
        snprintf(text, size, "gemm_i8 m=%" PRId64 " n=%" PRId64 " k=%" PRId64, n[0], n[1], n[2]);
        return;
    }
    int length = snprintf(text, size, "%s rows=%" PRId64 " cols=%" PRId64, ops[problem.job], n[0], n[1]);
    if (n[2] > 1)
        length += snprintf(text + length, size - length, " inner=%" PRId64, n[2]);
    if (n[n[2] > 1 ? 2 : 1] % 4) /* an aligned layout would pad these, and oneDNN gets no padding */
        snprintf(text + length, size - length, " layout=dense");
}

static enum line line_of(shape problem, bool is_unseen) {
    switch (problem.job) {
    case GEMM: return (is_unseen ? UNSEEN_DECODE : DECODE) + (problem.size[0] > 16);
    case SOFTMAX: return SOFTMAXES;
    case GELU_ERF:
    case GELU_TANH: return GELUS;
    default: return REDUCTIONS;
    }
}

typedef struct contender {
    kd_workload *ours;
    peer *theirs;
    uint64_t turn;
    double best;
} contender;

static void time_round(const bench *b, contender *c) {
    if (b->device.compute_units > 1)
        usleep(SETTLE_MICROSECONDS);
    for (double spent = 0; spent < round_seconds;) {
        double start = now(b);
        if (c->ours)
            require(kd_workload_run(c->ours, ++c->turn, &b->call), b->api->last_error);
        else
            peer_run(c->theirs, ++c->turn);
        double seconds = now(b) - start;
        c->best = fmin(c->best, seconds);
        spent += seconds;
    }
}

static void compare(bench *b, shape problem, const char *name, enum line line) {
    contender ours = {.best = INFINITY}, theirs = {.best = INFINITY};
    require(kd_workload_create(b->api, b->context, name, ROTATION_CACHES * b->device.cache_bytes, &ours.ours),
            kd_conformance_error);
    kd_choice choice = {.size = sizeof choice};
    kd_call asking = b->call;
    asking.choice = &choice;
    double worst;
    require(kd_workload_verify(ours.ours, &asking, &worst), kd_conformance_error);
    require(worst <= 1 ? KD_OK : KD_DEVICE_ERROR, kd_conformance_error);

    kd_workload_info info = kd_workload_describe(ours.ours);
    theirs.theirs = peer_create(b->api, b->context, problem, &info);
    double wrong = peer_wrong_share(theirs.theirs, &info);
    for (int round = 0; round < ROUNDS; round++) {
        time_round(b, &ours);
        time_round(b, &theirs);
    }

    double ratio = theirs.best / ours.best, rate = (double)info.bytes / ours.best;
    printf("| %-45s | %-21s | %8.3f | %8.3f | %6.2f | %4.0f%% | %4.0f%% |\n", name, choice.kernel,
           ours.best * 1e3, theirs.best * 1e3, ratio, 100 * rate / b->bandwidth, 100 * wrong);
    fflush(stdout);
    b->line[line].log_sum += log(ratio);
    b->line[line].worst = b->line[line].count++ ? fmin(b->line[line].worst, ratio) : ratio;
    peer_destroy(theirs.theirs);
    kd_workload_destroy(ours.ours);
}

static bool is_wanted(const char *name, int count, char **patterns) {
    for (int i = 0; i < count; i++)
        if (strstr(name, patterns[i]))
            return true;
    return count == 0;
}

static void compare_if_wanted(bench *b, shape problem, bool is_unseen, int count, char **patterns) {
    char name[128];
    name_problem(problem, name, sizeof name);
    if (is_wanted(name, count, patterns))
        compare(b, problem, name, line_of(problem, is_unseen));
}

int main(int argc, char **argv) {
    setenv("KERNDIAL_CPU_FEATURES", "amx", 0); /* oneDNN asks for it too */
    kd_plugin plugin;
    bench b = {kd_plugin_open(&plugin, NULL), .device.size = sizeof b.device, .call.size = sizeof b.call};
    if (!b.api) {
        fprintf(stderr, "%s\n", plugin.error);
        return EXIT_FAILURE;
    }
    require(b.api->context_create(&(kd_context_options){sizeof(kd_context_options), "cpu"}, &b.context),
            b.api->last_error);
    require(b.api->context_device(b.context, &b.device), b.api->last_error);
    b.call.workspace_bytes = b.device.workspace_bytes;
    require(b.api->allocate(b.context, b.call.workspace_bytes, &b.call.workspace), b.api->last_error);
    omp_set_num_threads(b.device.compute_units);
    b.bandwidth = measure_bandwidth(&b);

    printf("%s, threads: %d, memory: %.1f GB/s, oneDNN %s. Best time in ms; ratio is oneDNN's over ours.\n\n",
           b.device.name, b.device.compute_units, b.bandwidth * 1e-9, peer_version());
    printf("| problem | kernel | kerndial | oneDNN | ratio | of memory's rate | oneDNN wrong |\n"
           "| --- | --- | ---: | ---: | ---: | ---: | ---: |\n");
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        compare_if_wanted(&b, shapes[i], false, argc - 1, argv + 1);
    for (size_t i = 0; i < sizeof unseen_shapes / sizeof *unseen_shapes; i++)
        compare_if_wanted(&b, unseen_shapes[i], true, argc - 1, argv + 1);
    printf("\n| | geometric mean | worst |\n| --- | ---: | ---: |\n");
    for (int line = 0; line < LINES; line++)
        if (b.line[line].count)
            printf("| %-15s | %6.2f | %6.2f |\n", line_names[line],
                   exp(b.line[line].log_sum / b.line[line].count), b.line[line].worst);

    b.api->release(b.context, b.call.workspace);
    b.api->context_destroy(b.context);
    kd_plugin_close(&plugin);
    return EXIT_SUCCESS;
}
