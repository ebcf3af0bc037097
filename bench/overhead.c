/* What the plugin costs besides its kernels: validating and choosing, opening a context, and device
 * memory. */
#include <kerndial/loader.h>

#include <math.h>
#include <time.h>

enum { CALLS = 100000, ROUNDS = 15, TOKENS = 16, WIDTH = 4096, REGION_BYTES = WIDTH * WIDTH };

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
    kd_tensor x, y, q, weights, per_token, per_column, bias;
} step;

enum { REGIONS = sizeof(step) / sizeof(kd_tensor) };

static step step_in(char *memory) {
    const int64_t rows[] = {TOKENS, WIDTH}, square[] = {WIDTH, WIDTH}, column[] = {TOKENS, 1};
    return (step){kd_dense(memory, KD_F16, 2, rows),
                  kd_dense(memory + REGION_BYTES, KD_F16, 2, rows),
                  kd_dense(memory + 2 * REGION_BYTES, KD_I8, 2, rows),
                  kd_dense(memory + 3 * REGION_BYTES, KD_I8, 2, square),
                  kd_dense(memory + 4 * REGION_BYTES, KD_F32, 2, column),
                  kd_dense(memory + 5 * REGION_BYTES, KD_F32, 1, square),
                  kd_dense(memory + 6 * REGION_BYTES, KD_F32, 1, square)};
}

enum op { SOFTMAX, REDUCE, GELU, QUANTIZE, GEMM, OPS };
static const char *const op_names[] = {"softmax", "reduce", "gelu", "quantize", "gemm_i8"};

static kd_status call_op(kd_context *context, enum op op, const step *s, const kd_call *call) {
    switch (op) {
    case SOFTMAX:
        return api->softmax(context, &(kd_softmax_args){sizeof(kd_softmax_args), &s->x, &s->y}, call);
    case REDUCE:
        return api->reduce(context, &(kd_reduce_args){sizeof(kd_reduce_args), &s->x, &s->per_token}, call);
    case GELU: return api->gelu(context, &(kd_gelu_args){sizeof(kd_gelu_args), &s->x, &s->y}, call);
    case QUANTIZE:
        return api->quantize(
            context, &(kd_quantize_args){sizeof(kd_quantize_args), &s->x, &s->q, &s->per_token}, call);
    default:
        return api->gemm_i8(context,
                            &(kd_gemm_i8_args){sizeof(kd_gemm_i8_args), &s->q, &s->weights, &s->y,
                                               &s->per_token, &s->per_column, .bias = &s->bias},
                            call);
    }
}

static double best_nanoseconds(kd_context *context, enum op op, const step *s, const kd_call *call) {
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int i = 0; i < CALLS; i++)
            must(call_op(context, op, s, call));
        best = fmin(best, (now() - start) * 1e9 / CALLS);
    }
    return best;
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
    must(api->fill(context, memory, 0, (uint64_t)REGIONS * REGION_BYTES, NULL));
    step s = step_in(memory);
    uint64_t before, after;
    must(api->memory_free(context, &before));
    for (enum op op = 0; op < OPS; op++)
        must(call_op(context, op, &s, &call));
    must(api->stream_synchronize(context, NULL));
    must(api->memory_free(context, &after));
    if (device.kind != KD_DEVICE_CPU)
        printf("device memory that the first calls took: %lld bytes\n", (long long)(before - after));

    call.flags = KD_CALL_DRY_RUN;
    for (enum op op = 0; op < OPS; op++)
        printf("validation and selection, %-8s %4.0f ns\n", op_names[op],
               best_nanoseconds(context, op, &s, &call));

    must(api->release(context, memory));
    must(api->release(context, call.workspace));
    api->context_destroy(context);
    api->context_destroy(first);
    kd_plugin_close(&plugin);
    return EXIT_SUCCESS;
}
