/* What the plugin costs besides its kernels: validating and choosing, opening a context, and device
 * memory. */
#include <kerndial/loader.h>

#include <time.h>

enum { CALLS = 2000, ROUNDS = 100, MOST_ARCHS = 64, TOKENS = 16, WIDTH = 4096, REGION_BYTES = WIDTH * WIDTH };

static const kd_api *api;

static void must(kd_status status) {
    if (status != KD_OK) {
        fprintf(stderr, "overhead: %s\n", api->last_error());
        exit(EXIT_FAILURE);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The tensors of a decode step, each in its own region of one allocation. */
typedef struct step {
    kd_tensor x, y, other, q, weights, per_token, per_column, bias, positions, scores;
} step;

enum { REGIONS = sizeof(step) / sizeof(kd_tensor) };

static step step_in(char *memory) {
    const int64_t rows[] = {TOKENS, WIDTH}, square[] = {WIDTH, WIDTH}, column[] = {TOKENS, 1};
    return (step){kd_dense(memory, KD_F16, 2, rows),
                  kd_dense(memory + REGION_BYTES, KD_F16, 2, rows),
                  kd_dense(memory + 2 * REGION_BYTES, KD_F16, 2, rows),
                  kd_dense(memory + 3 * REGION_BYTES, KD_I8, 2, rows),
                  kd_dense(memory + 4 * REGION_BYTES, KD_I8, 2, square),
                  kd_dense(memory + 5 * REGION_BYTES, KD_F32, 2, column),
                  kd_dense(memory + 6 * REGION_BYTES, KD_F32, 1, square),
                  kd_dense(memory + 7 * REGION_BYTES, KD_F32, 1, square),
                  kd_dense(memory + 8 * REGION_BYTES, KD_I32, 1, column),
                  kd_dense(memory + 9 * REGION_BYTES, KD_F32, 2, (int64_t[]){TOKENS, TOKENS})};
}

/* X(op, its arguments in the step `s`) */
#define OPS(X)                                                                             \
    X(softmax, &s->x, &s->y)                                                               \
    X(softmax_backward, &s->x, &s->other, &s->y)                                           \
    X(reduce, &s->x, &s->per_token)                                                        \
    X(gelu, &s->x, &s->y)                                                                  \
    X(gelu_backward, &s->x, &s->other, &s->y)                                              \
    X(quantize, &s->x, &s->q, &s->per_token)                                               \
    X(gemm_i8, &s->q, &s->weights, &s->y, &s->per_token, &s->per_column, .bias = &s->bias) \
    X(norm, &s->x, &s->y, &s->per_column)                                                  \
    X(elementwise, &s->x, &s->other, &s->y, .op = KD_ELEMENTWISE_ADD)                      \
    X(rope, &s->x, &s->y, &s->positions)                                                   \
    X(gather, &s->x, &s->y, &s->positions)                                                 \
    X(scatter, &s->x, &s->y, &s->positions)                                                \
    X(gemm_float, &s->x, &s->other, &s->scores)

#define DEFINE_CALL(op, ...)                                                                   \
    static kd_status call_##op(kd_context *context, const step *s, const kd_call *call) {      \
        return api->op(context, &(kd_##op##_args){sizeof(kd_##op##_args), __VA_ARGS__}, call); \
    }
OPS(DEFINE_CALL)

static const struct {
    const char *name;
    kd_status (*call)(kd_context *context, const step *s, const kd_call *call);
} ops[] = {
#define LIST_CALL(op, ...) {#op, call_##op},
    OPS(LIST_CALL)};

enum { OP_COUNT = sizeof ops / sizeof *ops };

typedef struct timed_arch {
    const char *name;
    kd_context *context;
    double nanoseconds[OP_COUNT]; /* a call, in the fastest round */
} timed_arch;

static void time_round(timed_arch *arch, const step *s, const kd_call *dry_run) {
    for (int op = 0; op < OP_COUNT; op++) {
        double start = now();
        for (int i = 0; i < CALLS; i++)
            must(ops[op].call(arch->context, s, dry_run));
        double nanoseconds = (now() - start) * 1e9 / CALLS;
        if (arch->nanoseconds[op] == 0 || nanoseconds < arch->nanoseconds[op])
            arch->nanoseconds[op] = nanoseconds;
    }
}

/* A dry run is a call up to its kernel's launches. It needs no card, so every architecture's rules are timed.
 * They take turns, because other work on the same core can double the figures for seconds at a time. */
static void report_selection(const step *s, kd_call call) {
    timed_arch archs[MOST_ARCHS] = {0}, *end = archs;
    for (; end < archs + MOST_ARCHS && api->arch_name((int)(end - archs), &end->name) == KD_OK; end++)
        must(api->context_create(&(kd_context_options){sizeof(kd_context_options), .arch = end->name},
                                 &end->context));
    call.flags = KD_CALL_DRY_RUN;
    for (int round = 0; round < ROUNDS; round++)
        for (timed_arch *arch = archs; arch < end; arch++)
            time_round(arch, s, &call);

    printf("validation and selection, ns a call, best of %d rounds:\n%-8s", ROUNDS, "rules");
    for (int op = 0; op < OP_COUNT; op++)
        printf(" %s", ops[op].name);
    for (timed_arch *arch = archs; arch < end; arch++) {
        printf("\n%-8s", arch->name);
        for (int op = 0; op < OP_COUNT; op++)
            printf(" %*.0f", (int)strlen(ops[op].name), arch->nanoseconds[op]);
        api->context_destroy(arch->context);
    }
    printf("\n");
}

static void report_memory(kd_context *context, const step *s, const kd_call *call) {
    uint64_t before, after;
    must(api->memory_free(context, &before));
    for (int op = 0; op < OP_COUNT; op++)
        must(ops[op].call(context, s, call));
    must(api->stream_synchronize(context, NULL));
    must(api->memory_free(context, &after));
    printf("device memory that the first calls took: %lld bytes\n", (long long)(before - after));
}

int main(int argc, char **argv) {
    kd_plugin plugin;
    api = kd_plugin_open(&plugin, NULL);
    if (!api) {
        fprintf(stderr, "overhead: %s\n", plugin.error);
        return EXIT_FAILURE;
    }
    kd_context_options options = {.size = sizeof options, .device = argc > 1 ? argv[1] : NULL};
    kd_context *first, *context;
    kd_device_info device = {.size = sizeof device};
    must(api->context_create(&options, &first)); /* pays for starting the vendor's runtime */
    double start = now();
    must(api->context_create(&options, &context));
    double opening = now() - start;
    must(api->context_device(context, &device));
    if (device.simulated) {
        fprintf(stderr, "overhead: %s is simulated, and cannot be timed\n", device.id);
        return EXIT_FAILURE;
    }
    printf("%s\nopening a context, once the runtime has started: %.1f ms\n", device.name, opening * 1e3);

    void *memory;
    kd_call call = {.size = sizeof call, .workspace_bytes = device.workspace_bytes};
    must(api->allocate(context, (uint64_t)REGIONS * REGION_BYTES, &memory));
    must(api->allocate(context, call.workspace_bytes, &call.workspace));
    step s = step_in(memory);
    if (device.kind != KD_DEVICE_CPU) {
        must(api->fill(context, memory, 0, (uint64_t)REGIONS * REGION_BYTES, NULL));
        report_memory(context, &s, &call);
    }
    report_selection(&s, call);

    must(api->release(context, memory));
    must(api->release(context, call.workspace));
    api->context_destroy(context);
    api->context_destroy(first);
    kd_plugin_close(&plugin);
    return EXIT_SUCCESS;
}
