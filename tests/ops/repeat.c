/* Looks for races that only a busy card shows. Every kernel, with every combination of its parameters'
 * candidates, runs in bursts beside a competing stream, and each run must give the bits of the first.
 *
 *     repeat DEVICE [small]      small takes sizes and counts that suit the CPU and the simulator */
#include "rig.h"
#include "standalone.h"

#include <conformance/workload.h>
#include <inttypes.h>
#include <time.h>

enum { LONGEST_BURST = 8 };

/* Outputs are small where they can be, since fetching them takes most of the time. */
static const char *const large_problems[] = {
    "gemm_i8 m=2048 n=3584 k=1024 out=f16", /* persistent workgroups get several tiles */
    "gemm_i8 m=333 n=3592 k=18944 out=bf16",
    "gemm_i8 m=128 n=4096 k=4096",
    "gemm_i8 m=16 n=4096 k=14336 out=bf16",
    "gemm_i8 m=1 n=14336 k=4096",
    "gemm_i8 m=512 n=4096 k=4096 scales=32 out=f16",
    "gemm_i8 m=16 n=4096 k=14336 scales=32",
    "gemm_i8 m=1 n=4096 k=14336 scales=32 weights=i4",
    "gemm_quant m=1 n=4096 k=14336 format=q4_k",
    "gemm_quant m=12 n=1024 k=4096 format=q6_k out=f16",
    "gemm_quant m=200 n=1032 k=4096 format=q4_k out=f16",
    "gemm_quant m=200 n=1024 k=4096 format=q6_k precision=bf16 out=f16",
    "gemm_quant m=16 n=1024 k=4096 format=q8_0",
    "gemm_experts m=1 n=2048 k=768 slots=8 experts=32 format=q6_k mix=yes",
    "gemm_experts m=200 n=1024 k=768 slots=4 experts=16 format=q4_k mix=yes",
    "gemm_experts m=200 n=512 k=768 slots=4 experts=16 format=q4_k precision=bf16",
    "gemm_experts m=64 n=256 k=768 slots=4 experts=16 format=f16 dtype=f32",
    "gemm_glu m=200 n=256 k=2048 slots=4 experts=16 format=q4_k precision=bf16",
    "gemm_glu m=1 n=768 k=2048 slots=8 experts=32 format=q4_k q=yes",
    "gemm_glu m=200 n=768 k=2048 slots=4 experts=16 format=mxfp4 q=yes",
    "sort m=4 n=20000 top=3000",
    "route m=512 n=256 top=8",
    "gather_quant rows=64 cols=4096 format=q4_k out=f16",
    "repack blocks=4096 format=q6_k",
    "gemm_float m=4 n=128 k=8192 batch=8",
    "attention m=1 n=8192 d=128 dv=128 kv_heads=8 group=4 mask=f16 q=yes",
    "attention m=2 n=4096 d=256 dv=256 kv_heads=4 group=6 key=q8_0 value=q8_0",
    "attention m=200 n=1000 d=128 dv=128 kv_heads=2 group=4 mask=f16",
    "softmax rows=1 cols=128256",
    "softmax rows=12 cols=151936 dtype=bf16",
    "softmax rows=24 cols=32768 dtype=f16 algo=log",
    "softmax rows=128 cols=2048 dtype=f16",
    "softmax rows=20000 cols=33 dtype=f16",
    "softmax rows=2 cols=1000 inner=256 dtype=f16",
    "softmax_backward rows=2 cols=128256",
    "reduce op=sum rows=200000 cols=11 dtype=bf16",
    "reduce op=sum rows=2 cols=1048576",
    "reduce op=max indices=yes rows=64 cols=128256",
    "reduce op=mean rows=1 cols=4096 inner=4096 dtype=f16",
    "quantize rows=128 cols=4096",
    "quantize rows=128 cols=4096 per=32",
    "quantize rows=128 cols=4096 per=tensor",
    "gelu rows=32 cols=14336 dtype=f16",
    "gelu_backward rows=32 cols=14336 dtype=f16",
    "norm rows=64 cols=4096 q=yes dtype=f16",
    "elementwise rows=64 cols=4096 out=f16",
    "causal_conv tokens=64 channels=4096 silu=yes",
    "recurrence tokens=70 heads=16 v=128 k=128 beta=yes normalize=yes",
    "recurrence tokens=70 heads=16 v=64 k=64 dt=yes",
    "recurrence tokens=70 heads=1536 v=1 k=16 decay=channel dt=yes",
    "rope rows=2048 cols=128 dtype=f16",
    "rope_append m=64 d=128 dv=128 kv_heads=8 heads=32 key=q8_0 norm=qk",
    "gather rows=64 cols=4096 dtype=f16",
    "scatter rows=256 cols=1024 out=f16",
    NULL,
};

static const char *const small_problems[] = {
    "gemm_i8 m=9 n=72 k=512 out=f16",
    "gemm_i8 m=1 n=64 k=512 scales=32",
    "gemm_quant m=3 n=40 k=1024 format=q4_k",
    "gemm_quant m=2 n=40 k=256 format=q8_0",
    "gemm_experts m=2 n=40 k=256 slots=2 experts=3 format=q4_k mix=yes",
    "gemm_experts m=2 n=40 k=64 slots=2 experts=3 format=f16 dtype=f32",
    "gemm_glu m=2 n=32 k=256 format=q8_0 q=yes",
    "sort m=2 n=200 top=9",
    "route m=2 n=128 top=8",
    "gather_quant rows=4 cols=64 format=q5_0",
    "repack blocks=100 format=q5_0",
    "gemm_float m=4 n=16 k=64",
    "attention m=2 n=200 d=64 dv=64 group=2 mask=f16",
    "softmax rows=1 cols=4096",
    "softmax rows=40 cols=33",
    "softmax_backward rows=1 cols=4096",
    "reduce op=sum rows=40 cols=11",
    "reduce op=max indices=yes rows=1 cols=2048 inner=4",
    "reduce op=sum rows=1 cols=20000",
    "quantize rows=2 cols=256 per=32",
    "quantize rows=1 cols=8192",
    "gelu rows=2 cols=256",
    "gelu_backward rows=2 cols=256",
    "norm rows=2 cols=256 q=yes",
    "elementwise rows=2 cols=256",
    "causal_conv tokens=9 channels=64",
    "recurrence tokens=9 heads=1 v=16 k=16 beta=yes",
    "recurrence tokens=9 heads=8 v=1 k=16 decay=channel dt=yes",
    "rope rows=2 cols=128",
    "rope_append m=2 d=64 dv=64 key=q8_0 norm=qk",
    "gather rows=4 cols=64",
    "scatter rows=4 cols=64",
    NULL,
};

typedef struct mode {
    const char *const *problems;
    const char *rival; /* the competing stream's problem */
    int burst;
    int least_runs;      /* of each kernel, over all its series */
    double seconds;      /* shared between the series, which go on while theirs lasts */
    uint64_t fill_bytes; /* of a fill that is long enough for a burst to queue up behind it */
} mode;

static const mode large = {large_problems, "gemm_i8 m=512 n=4096 k=4096", LONGEST_BURST, 2000, 50, 64 << 20};
static const mode small = {small_problems, "gelu rows=1 cols=64", 2, 4, 0, 256};

typedef struct kernel {
    const char *op;
    kd_kernel_info info;
    int series, runs, failures;
} kernel;

typedef struct test {
    const mode *mode;
    kd_rig rig, rival_rig;
    kd_workload *rival;
    kernel *kernels;
    int kernel_count, series_count;

    /* Of the present problem. A burst's runs have tensors of their own, so that none hides another's result.
     */
    const char *problem;
    kd_workload *runs[LONGEST_BURST];
    uint8_t *expected, *fetched; /* all outputs of a run, end to end */
    uint64_t output_bytes;
    bool has_expected;
} test;

/* A series is one kernel, with one set of parameters, on one problem. */
typedef void series_fn(test *t, kernel *k, const kd_choice *choice, bool is_first);

static bool format_params(const kd_kernel_info *info, int combination, char *text, size_t capacity) {
    *text = '\0';
    for (const kd_param_info *param = info->params; param != info->params + info->param_count; param++) {
        if (!param->candidate_count)
            continue;
        snprintf(text + strlen(text), capacity - strlen(text), "%s%s=%d", *text ? " " : "", param->name,
                 param->candidates[combination % param->candidate_count]);
        combination /= param->candidate_count;
    }
    return combination == 0;
}

static void for_each_series(test *t, series_fn *visit) {
    for (kernel *k = t->kernels; k != t->kernels + t->kernel_count; k++) {
        if (strlen(k->op) != strcspn(t->problem, " ") || strncmp(k->op, t->problem, strlen(k->op)) != 0)
            continue;
        kd_choice choice = {.size = sizeof choice};
        char params[sizeof choice.params];
        bool is_first = true;
        for (int n = 0; format_params(&k->info, n, params, sizeof params); n++) {
            kd_explain_args args = {sizeof args, t->problem, k->info.name, params, &choice};
            kd_status status = KD_ASK(&t->rig, explain, &args);
            if (status == KD_UNSUPPORTED)
                continue;
            kd_must(status);
            visit(t, k, &choice, is_first);
            is_first = false;
        }
    }
}

static void count_series(test *t, kernel *k, const kd_choice *choice, bool is_first) {
    (void)choice, (void)is_first;
    k->series++;
    t->series_count++;
}

static kd_status poison_outputs(const kd_rig *rig, const kd_workload *run, uint8_t poison) {
    kd_workload_info info = kd_workload_describe(run);
    for (const kd_workload_tensor *out = info.tensors; out != info.tensors + info.tensor_count; out++)
        if (out->output)
            KD_TRY(KD_ASK(rig, fill, (void *)out->data, poison, out->bytes, rig->stream));
    return KD_OK;
}

static kd_status fetch_outputs(const kd_rig *rig, const kd_workload *run, uint8_t *to) {
    kd_workload_info info = kd_workload_describe(run);
    for (const kd_workload_tensor *out = info.tensors; out != info.tensors + info.tensor_count; out++) {
        if (!out->output)
            continue;
        KD_TRY(KD_ASK(rig, copy, to, out->data, out->bytes, rig->stream));
        to += out->bytes;
    }
    return KD_ASK(rig, stream_synchronize, rig->stream);
}

static kd_status compare(test *t, const kd_workload *run, int number) {
    KD_TRY(fetch_outputs(&t->rig, run, t->has_expected ? t->fetched : t->expected));
    bool agrees = !t->has_expected || memcmp(t->fetched, t->expected, t->output_bytes) == 0;
    t->has_expected = true;
    if (agrees)
        return KD_OK;
    uint64_t first = 0, wrong = 0;
    for (uint64_t at = 0; at < t->output_bytes; at++)
        if (t->fetched[at] != t->expected[at] && wrong++ == 0)
            first = at;
    return kd_give_up(KD_DEVICE_ERROR,
                      "run %d differs in %" PRIu64 " bytes; byte %" PRIu64 " is 0x%02x, not 0x%02x", number,
                      wrong, first, t->fetched[first], t->expected[first]);
}

/* It takes turns at competing for compute units and for bandwidth. */
static kd_status compete(const test *t, int turn) {
    const kd_rig *rig = &t->rival_rig;
    if (turn % 2)
        return KD_ASK(rig, fill, rig->workspace, (uint8_t)turn, t->mode->fill_bytes, rig->stream);
    return kd_workload_run(t->rival, 0, &(kd_call){sizeof(kd_call), rig->stream});
}

/* Even bursts have nothing between their calls, so that kernels may overlap. Odd ones poison the workspace
 * before each call, where the last call's partial results would pass for its own. */
static kd_status run_burst(test *t, const kd_call *call, int burst) {
    const kd_rig *rig = &t->rig;
    uint8_t poison = burst / 2 % 2 ? 0x7b : 0xff;
    for (int i = 0; i < t->mode->burst; i++)
        KD_TRY(poison_outputs(rig, t->runs[i], poison));
    KD_TRY(KD_ASK(rig, fill, rig->workspace, poison, t->mode->fill_bytes, rig->stream));
    for (int i = 0; i < t->mode->burst; i++) {
        KD_TRY(compete(t, burst + i));
        if (i == 0 || burst % 2)
            KD_TRY(KD_ASK(rig, fill, rig->workspace, poison, call->workspace_bytes, rig->stream));
        KD_TRY(kd_workload_run(t->runs[i], 0, call));
    }
    for (int i = 0; i < t->mode->burst; i++)
        KD_TRY(compare(t, t->runs[i], burst * t->mode->burst + i + 1));
    return KD_ASK(rig, stream_synchronize, t->rival_rig.stream);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static kd_status try_series(test *t, kernel *k, const kd_choice *choice, bool is_first) {
    double end = now() + t->mode->seconds / t->series_count, worst = 0;
    kd_call call = {sizeof call,    t->rig.stream, t->rig.workspace, choice->workspace_bytes,
                    choice->kernel, choice->params};
    if (is_first)
        KD_TRY(kd_workload_verify(t->runs[0], &call, &worst));
    if (!(worst <= 1))
        return KD_DEVICE_ERROR;
    /* Without block scales, all int8 GEMM kernels of a device give the same bits. */
    t->has_expected &= !strcmp(k->op, "gemm_i8") && strstr(choice->problem, " scales=row ");
    for (int burst = 0; burst < 2 || burst * t->mode->burst * k->series < t->mode->least_runs || now() < end;
         burst++) {
        KD_TRY(run_burst(t, &call, burst));
        k->runs += t->mode->burst;
    }
    return KD_OK;
}

static void run_series(test *t, kernel *k, const kd_choice *choice, bool is_first) {
    kd_status status = try_series(t, k, choice, is_first);
    if (status == KD_OK)
        return;
    printf("FAIL: %s on %s %s: %s\n", t->problem, choice->kernel, choice->params, kd_conformance_error());
    k->failures++;
    kd_must(KD_ASK(&t->rig, stream_synchronize, t->rig.stream));
}

static void run_problem(test *t) {
    double start = now();
    for (int i = 0; i < t->mode->burst; i++)
        kd_must(kd_workload_create(t->rig.api, t->rig.context, t->problem, 0, &t->runs[i]));
    kd_workload_info info = kd_workload_describe(t->runs[0]);
    t->output_bytes = 0;
    for (int i = 0; i < info.tensor_count; i++)
        t->output_bytes += info.tensors[i].output ? info.tensors[i].bytes : 0;
    t->expected = kd_resize(t->expected, (int64_t)t->output_bytes);
    t->fetched = kd_resize(t->fetched, (int64_t)t->output_bytes);
    t->has_expected = false;
    for_each_series(t, run_series);
    for (int i = 0; i < t->mode->burst; i++)
        kd_workload_destroy(t->runs[i]);
    printf("%-56s %5.1f s\n", t->problem, now() - start);
}

static void list_kernels(test *t) {
    const kd_api *api = t->rig.api;
    kd_op_info op = {.size = sizeof op};
    kd_kernel_info info = {.size = sizeof info};
    for (int i = 0; api->op_info(i, &op) == KD_OK; i++) {
        for (int j = 0; api->kernel_info(t->rig.context, op.name, j, &info) == KD_OK; j++) {
            if (!info.available)
                continue;
            t->kernels = kd_resize(t->kernels, (t->kernel_count + 1) * (int64_t)sizeof *t->kernels);
            t->kernels[t->kernel_count++] = (kernel){op.name, info};
        }
    }
}

static bool report(const test *t) {
    bool passed = true;
    for (const kernel *k = t->kernels; k != t->kernels + t->kernel_count; k++) {
        printf("%-17s %-20s %4d series %7d runs  %s\n", k->op, k->info.name, k->series, k->runs,
               k->failures ? "FAIL"
               : k->series ? "agree"
                           : "FAIL: it takes none of the problems; add one");
        passed &= k->series && !k->failures;
    }
    return passed;
}

int main(int argc, char **argv) {
    test t = {argc == 3 && strcmp(argv[2], "small") == 0 ? &small : &large};
    if (argc != 2 && t.mode != &small) {
        fputs("usage: repeat DEVICE [small]\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    kd_plugin plugin;
    kd_context *context = kd_open_device(&plugin, argv[1]);
    kd_must(kd_rig_open(&t.rig, plugin.api, context));
    kd_must(kd_rig_open(&t.rival_rig, plugin.api, context));
    kd_must(kd_workload_create(plugin.api, context, t.mode->rival, 0, &t.rival));
    list_kernels(&t);
    for (int i = 0; (t.problem = t.mode->problems[i]); i++)
        for_each_series(&t, count_series);
    for (int i = 0; (t.problem = t.mode->problems[i]); i++)
        run_problem(&t);
    bool passed = report(&t);

    free(t.kernels);
    free(t.expected);
    free(t.fetched);
    kd_workload_destroy(t.rival);
    kd_rig_close(&t.rival_rig);
    kd_rig_close(&t.rig);
    plugin.api->context_destroy(context);
    kd_plugin_close(&plugin);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
