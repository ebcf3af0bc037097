/* How a server embeds kerndial, with nothing but abi/: it opens the plugin, takes the best device, and runs a
 * gated feed-forward block in int8 and the choice of the next token, on random data of Llama 3 8B's sizes. */
#include "example.h"

#include <kerndial/loader.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>

static const kd_api *api;
static kd_context *context;
static kd_device_info device = {.size = sizeof device};
static kd_call call = {.size = sizeof call}; /* our stream, and its workspace */

/* A server would fail the request instead; the context stays usable. */
static void must(kd_status status) {
    if (status != KD_OK) {
        fprintf(stderr, "kerndial-example: %s\n", api->last_error());
        exit(EXIT_FAILURE);
    }
}

/* ---- The ops. A field left zero takes its default. ---- */

static kd_status run_quantize(const step *s, const kd_call *how) {
    kd_quantize_args args = {
        .size = sizeof args, .x = &s->x->view, .q = &s->y->view, .scale = &s->y_scale->view};
    return api->quantize(context, &args, how);
}

static kd_status run_gemm(const step *s, const kd_call *how) {
    kd_gemm_i8_args args = {.size = sizeof args,
                            .a = &s->x->view,
                            .a_scale = &s->x_scale->view,
                            .b = &s->weights->view,
                            .b_scale = &s->weight_scale->view,
                            .residual = s->residual ? &s->residual->view : NULL,
                            .c = &s->y->view};
    return api->gemm_i8(context, &args, how);
}

static kd_status run_gelu(const step *s, const kd_call *how) {
    kd_gelu_args args = {.size = sizeof args, .x = &s->x->view, .gate = &s->gate->view, .y = &s->y->view};
    return api->gelu(context, &args, how);
}

static kd_status run_softmax(const step *s, const kd_call *how) {
    kd_softmax_args args = {.size = sizeof args, .x = &s->x->view, .y = &s->y->view};
    return api->softmax(context, &args, how);
}

static kd_status run_argmax(const step *s, const kd_call *how) {
    kd_reduce_args args = {.size = sizeof args,
                           .op = KD_REDUCE_MAX,
                           .x = &s->x->view,
                           .y = &s->y->view,
                           .indices = &s->index->view};
    return api->reduce(context, &args, how);
}

typedef struct op {
    kd_status (*run)(const step *s, const kd_call *how);
    double (*error)(const step *of, int64_t row);
    double bound; /* from docs/ops/ */
} op;

static const op quantize = {run_quantize, quantize_error, 0};
static const op gemm = {run_gemm, gemm_error, 1e-5};
static const op gelu = {run_gelu, gelu_error, 1e-4};
static const op softmax = {run_softmax, softmax_error, 2e-5};
static const op argmax = {run_argmax, argmax_error, 0};

/* ---- Memory ---- */

static matrix matrices[40];
static int matrix_count;

static matrix *new_matrix(int32_t dtype, int64_t rows, int64_t columns) {
    matrix *made = &matrices[matrix_count++];
    made->view = kd_dense(NULL, dtype, 2, (const int64_t[]){rows, columns});
    made->bytes = (size_t)(rows * columns * kd_dtype_bits(dtype) / 8);
    must(api->allocate(context, made->bytes, &made->view.data));
    made->host = malloc(made->bytes);
    if (!made->host) {
        fprintf(stderr, "kerndial-example: out of memory\n");
        exit(EXIT_FAILURE);
    }
    return made;
}

static uint64_t random_bits(void) {
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

/* Any bytes for int8; for f32, values from `low` to `high`. */
static matrix *random_matrix(int32_t dtype, int64_t rows, int64_t columns, float low, float high) {
    matrix *made = new_matrix(dtype, rows, columns);
    for (size_t i = 0; dtype == KD_I8 && i < made->bytes / sizeof(uint64_t); i++)
        ((uint64_t *)made->host)[i] = random_bits();
    for (size_t i = 0; dtype == KD_F32 && i < made->bytes / sizeof(float); i++)
        ((float *)made->host)[i] = low + (high - low) * (float)(random_bits() >> 40) * 0x1p-24f;
    must(api->copy(context, made->view.data, made->host, made->bytes, call.stream));
    return made;
}

static void free_matrices(int keep) {
    for (; matrix_count > keep; matrix_count--) {
        must(api->release(context, matrices[matrix_count - 1].view.data));
        free(matrices[matrix_count - 1].host);
    }
}

/* ---- One line of the table ---- */

static void repeat(const step *s, int calls, kd_graph *recorded) {
    if (recorded)
        must(api->graph_launch(context, recorded, call.stream));
    for (int i = 0; i < calls && !recorded; i++)
        must(s->op->run(s, &call));
}

/* Ops can be captured in a graph, which a server would replay for each token; but not on HIP before 5.5. */
static double seconds_per_call(const step *s) {
    const int calls = device.kind == KD_DEVICE_CPU ? 2 : 20;
    kd_graph *graph = NULL;
    kd_status begun = api->capture_begin(context, call.stream);
    if (begun != KD_UNSUPPORTED) {
        must(begun);
        repeat(s, calls, NULL);
        must(api->capture_end(context, call.stream, &graph));
    }

    kd_event *start, *end;
    double seconds;
    must(api->event_create(context, &start));
    must(api->event_create(context, &end));
    repeat(s, calls, graph); /* to warm up */
    must(api->event_record(context, start, call.stream));
    repeat(s, calls, graph);
    must(api->event_record(context, end, call.stream));
    must(api->event_elapsed(context, start, end, &seconds));
    must(api->event_destroy(context, start));
    must(api->event_destroy(context, end));
    must(api->graph_destroy(context, graph));
    return seconds / calls;
}

/* Of the first, the middle and the last row. */
static double sampled_error(const step *s) {
    int64_t last = s->y->view.shape[0] - 1;
    matrix *const outputs[] = {s->y, s->y_scale, s->index};
    for (int i = 0; i < 3; i++)
        if (outputs[i])
            must(api->copy(context, outputs[i]->host, outputs[i]->view.data, outputs[i]->bytes, call.stream));
    must(api->stream_synchronize(context, call.stream));
    return fmax(s->op->error(s, 0), fmax(s->op->error(s, last / 2), s->op->error(s, last)));
}

static bool run_step(const step *s) {
    kd_choice choice = {.size = sizeof choice};
    kd_call asking = call;
    asking.choice = &choice;
    must(s->op->run(s, &asking));
    double error = sampled_error(s);

    char rule[32] = "none", time[32] = "-";
    if (choice.rule)
        snprintf(rule, sizeof rule, "%d, line %d", choice.rule, choice.line);
    if (!device.simulated)
        snprintf(time, sizeof time, "%.1f", seconds_per_call(s) * 1e6);
    printf("  %-16s %-22s %-13s %10s %9.1e  %s\n", s->name, choice.kernel, rule, time, error,
           error <= s->op->bound ? "ok" : "WRONG");
    return error <= s->op->bound;
}

/* ---- The model ---- */

typedef struct linear {
    matrix *weights, *scale;
} linear;

typedef struct model {
    int64_t width, inner_width, vocabulary;
    linear gate, up, down;
} model;

static linear random_linear(int64_t outputs, int64_t inputs) {
    float scale = 0.02f / sqrtf((float)inputs);
    matrix *weights = random_matrix(KD_I8, outputs, inputs, 0, 0);
    return (linear){weights, random_matrix(KD_F32, outputs, 1, scale, 2 * scale)};
}

static bool run_model(const model *m, int64_t tokens) {
    int weight_count = matrix_count;
    matrix *x = random_matrix(KD_F32, tokens, m->width, -1, 1);
    matrix *logits = random_matrix(KD_F32, tokens, m->vocabulary, -12, 12);
    matrix *x8 = new_matrix(KD_I8, tokens, m->width), *x_scale = new_matrix(KD_F32, tokens, 1);
    matrix *gate = new_matrix(KD_F32, tokens, m->inner_width),
           *up = new_matrix(KD_F32, tokens, m->inner_width);
    matrix *h = new_matrix(KD_F32, tokens, m->inner_width), *out = new_matrix(KD_F32, tokens, m->width);
    matrix *h8 = new_matrix(KD_I8, tokens, m->inner_width), *h_scale = new_matrix(KD_F32, tokens, 1);
    matrix *odds = new_matrix(KD_F32, tokens, m->vocabulary);
    matrix *best = new_matrix(KD_F32, tokens, 1), *token = new_matrix(KD_I64, tokens, 1);

    const step steps[] = {
        {"quantize", &quantize, x, .y = x8, .y_scale = x_scale},
        {"gate projection", &gemm, x8, x_scale, m->gate.weights, m->gate.scale, .y = gate},
        {"up projection", &gemm, x8, x_scale, m->up.weights, m->up.scale, .y = up},
        {"gated GELU", &gelu, gate, .gate = up, .y = h},
        {"quantize", &quantize, h, .y = h8, .y_scale = h_scale},
        {"down projection", &gemm, h8, h_scale, m->down.weights, m->down.scale, .residual = x, .y = out},
        {"softmax", &softmax, logits, .y = odds},
        {"argmax", &argmax, odds, .y = best, .index = token},
    };
    printf("\n%3d %-14s %-22s %-13s %10s %9s\n", (int)tokens, tokens == 1 ? "token" : "tokens", "kernel",
           "rule", device.simulated ? "" : "warm, us", "error");
    bool right = true;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        right &= run_step(&steps[i]);
    free_matrices(weight_count);
    return right;
}

static bool run_example(bool small) {
    kd_config_info config = {.size = sizeof config};
    must(api->config_info(context, &config));
    model m = small ? (model){256, 512, 2000} : (model){4096, 14336, 128256};
    printf("kerndial %s on %s (%s)%s\nrules: %s\nwidth %d, feed-forward %d, vocabulary %d\n", api->version,
           device.id, device.name, device.simulated ? ": simulated, so small and not timed" : "", config.path,
           (int)m.width, (int)m.inner_width, (int)m.vocabulary);
    m.gate = random_linear(m.inner_width, m.width);
    m.up = random_linear(m.inner_width, m.width);
    m.down = random_linear(m.width, m.inner_width);
    bool right = run_model(&m, 1);
    right &= run_model(&m, 128);
    free_matrices(0);
    return right;
}

/* KERNDIAL_LIBRARY, or else the plugin beside this program. */
static const char *plugin_path(void) {
    static char program[PATH_MAX], path[PATH_MAX + 32];
    const char *named = getenv("KERNDIAL_LIBRARY");
    if ((named && *named) || !realpath("/proc/self/exe", program))
        return NULL;
    snprintf(path, sizeof path, "%.*s/libkerndial.so", (int)(strrchr(program, '/') - program), program);
    return path;
}

int main(int argc, char **argv) {
    bool small = argc > 1 && !strcmp(argv[1], "--small");
    const char *device_id = argv[1 + small]; /* NULL takes the best */
    if (argc > 2 + small || (device_id && device_id[0] == '-')) {
        bool asked = !strcmp(device_id, "--help") || !strcmp(device_id, "-h");
        fputs("usage: kerndial-example [--small] [cpu | hip:N | cuda:N | sim:ARCH]\n",
              asked ? stdout : stderr);
        return asked ? EXIT_SUCCESS : 2;
    }
    kd_plugin plugin;
    api = kd_plugin_open(&plugin, plugin_path());
    if (!api) {
        fprintf(stderr, "kerndial-example: %s\n", plugin.error);
        return EXIT_FAILURE;
    }
    kd_context_options options = {.size = sizeof options, .device = device_id};
    must(api->context_create(&options, &context));
    must(api->context_device(context, &device));
    must(api->stream_create(context, &call.stream));
    call.workspace_bytes = device.workspace_bytes;
    must(api->allocate(context, call.workspace_bytes, &call.workspace));

    bool right = run_example(small || device.simulated);

    must(api->release(context, call.workspace));
    must(api->stream_destroy(context, call.stream));
    api->context_destroy(context);
    kd_plugin_close(&plugin);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
