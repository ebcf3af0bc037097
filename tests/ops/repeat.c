/* Looks for races that only a busy card shows. It repeats large calls back to back on one stream, and every
 * run must give the bits of the first, which is checked against float64.
 *
 *     repeat DEVICE [small]      small takes sizes and counts that suit the CPU and the simulator */
#include "rig.h"
#include "standalone.h"

#include <conformance/workload.h>
#include <inttypes.h>

enum { BURST = 8, MOST_OUTPUTS = 2, WINDOW_BYTES = 4 << 20 };

typedef struct problem {
    const char *text;
    int bursts;
    const char *params; /* for the kernel that the config selects, if it has them */
} problem;

static const problem large_problems[] = {
    {"gemm_i8 m=4096 n=14336 k=4096 out=bf16", 25},
    {"gemm_i8 m=2048 n=3584 k=3584 out=f16", 40},
    {"gemm_i8 m=777 n=3584 k=18944", 40},
    {"gemm_i8 m=512 n=3584 k=18944", 40},
    {"gemm_i8 m=128 n=4096 k=4096", 100},
    {"gemm_i8 m=128 n=4096 k=4096 out=bf16", 100, "split_k=4"},
    {"gemm_i8 m=16 n=4096 k=14336 out=bf16", 100},
    {"gemm_i8 m=1 n=14336 k=4096", 100},
    {"gemm_i8 m=512 n=4096 k=4096 scales=32", 40},
    {"gemm_i8 m=16 n=4096 k=14336 scales=32", 100},
    {"gemm_i8 m=1 n=4096 k=14336 scales=32 weights=i4", 100},
    {"softmax rows=1 cols=128256", 100},
    {"softmax rows=24 cols=128256", 40},
    {"softmax rows=300 cols=32768 dtype=f16", 25},
    {"softmax rows=60 cols=151936 dtype=bf16", 25},
    {"softmax rows=2 cols=1048576 algo=log", 40},
    {"reduce op=sum rows=2 cols=8388608", 100},
    {"reduce op=max indices=yes rows=64 cols=128256", 100},
    {"reduce op=mean rows=1 cols=4096 inner=4096 dtype=f16", 100},
    {NULL},
};

static const problem small_problems[] = {
    {"gemm_i8 m=70 n=136 k=256 out=f16", 2},
    {"gemm_i8 m=40 n=64 k=1024", 2, "split_k=4"},
    {"gemm_i8 m=1 n=64 k=2048 scales=32", 2},
    {"softmax rows=1 cols=40000", 2},
    {"reduce op=max indices=yes rows=2 cols=40000", 2},
    {NULL},
};

/* The runs of a burst have tensors of their own, with equal inputs, so that none hides another's result. */
typedef struct series {
    const kd_rig *rig;
    kd_workload *runs[BURST];
    kd_call call;
    kd_choice choice;
    uint8_t *first[MOST_OUTPUTS];
} series;

/* NULL after the last. */
static const kd_workload_tensor *output(const kd_workload *run, int number) {
    kd_workload_info info = kd_workload_describe(run);
    for (int i = 0; i < info.tensor_count && number < MOST_OUTPUTS; i++)
        if (info.tensors[i].output && number-- == 0)
            return &info.tensors[i];
    return NULL;
}

static kd_status fetch(const kd_rig *rig, void *to, const void *from, uint64_t bytes) {
    KD_TRY(KD_ASK(rig, copy, to, from, bytes, rig->stream));
    return KD_ASK(rig, stream_synchronize, rig->stream);
}

static kd_status choose(series *s, const problem *p) {
    const kd_rig *rig = s->rig;
    kd_choice selected = {.size = sizeof selected};
    kd_explain_args explain = {.size = sizeof explain, .problem = p->text, .choice = &selected};
    KD_TRY(KD_ASK(rig, explain, &explain));
    s->choice = selected;
    if (p->params) {
        explain = (kd_explain_args){sizeof explain, p->text, selected.kernel, p->params, &s->choice};
        kd_status status = KD_ASK(rig, explain, &explain);
        if (status != KD_OK && status != KD_UNKNOWN_NAME)
            return status;
    }
    s->call = (kd_call){.size = sizeof s->call,
                        .stream = rig->stream,
                        .workspace = rig->workspace,
                        .workspace_bytes = s->choice.workspace_bytes,
                        .kernel = s->choice.kernel,
                        .params = s->choice.params};
    return KD_OK;
}

static kd_status run_first(series *s) {
    double worst;
    KD_TRY(kd_workload_verify(s->runs[0], &s->call, &worst));
    if (!(worst <= 1))
        return KD_DEVICE_ERROR;
    const kd_workload_tensor *out;
    for (int i = 0; (out = output(s->runs[0], i)); i++) {
        s->first[i] = kd_resize(NULL, (int64_t)out->bytes);
        KD_TRY(fetch(s->rig, s->first[i], out->data, out->bytes));
    }
    return KD_OK;
}

static kd_status poison_outputs(const kd_rig *rig, const kd_workload *run, uint8_t poison) {
    const kd_workload_tensor *out;
    for (int i = 0; (out = output(run, i)); i++)
        KD_TRY(KD_ASK(rig, fill, (void *)out->data, poison, out->bytes, rig->stream));
    return KD_OK;
}

static kd_status compare(const series *s, const kd_workload *run, const char *who, int number) {
    static uint8_t window[WINDOW_BYTES];
    const kd_workload_tensor *out;
    for (int i = 0; (out = output(run, i)); i++) {
        for (uint64_t start = 0; start < out->bytes; start += sizeof window) {
            uint64_t bytes = (uint64_t)kd_min((int64_t)(out->bytes - start), sizeof window), at = 0;
            KD_TRY(fetch(s->rig, window, (const uint8_t *)out->data + start, bytes));
            const uint8_t *first = s->first[i] + start;
            if (memcmp(window, first, bytes) == 0)
                continue;
            while (window[at] == first[at])
                at++;
            return kd_give_up(KD_DEVICE_ERROR,
                              "run %d of %s: byte %" PRIu64 " of %s is 0x%02x, and was 0x%02x", number, who,
                              start + at, out->name, window[at], first[at]);
        }
    }
    return KD_OK;
}

/* Even bursts have nothing between their calls, so that kernels may overlap. Odd ones poison the workspace
 * before each call, where the last call's partial results would pass for its own. */
static kd_status run_burst(const series *s, int burst) {
    const kd_rig *rig = s->rig;
    uint8_t poison = burst / 2 % 2 ? 0x7b : 0xff;
    for (int i = 0; i < BURST; i++)
        KD_TRY(poison_outputs(rig, s->runs[i], poison));
    for (int i = 0; i < BURST; i++) {
        if (i == 0 || burst % 2)
            KD_TRY(KD_ASK(rig, fill, rig->workspace, poison, s->call.workspace_bytes, rig->stream));
        KD_TRY(kd_workload_run(s->runs[i], 0, &s->call));
    }
    for (int i = 0; i < BURST; i++)
        KD_TRY(compare(s, s->runs[i], s->choice.kernel, burst * BURST + i + 1));
    return KD_OK;
}

/* Without block scales, all GEMM kernels of a device give the same bits. */
static bool has_one_result(const series *s) {
    return strstr(s->choice.problem, "gemm_i8 ") && strstr(s->choice.problem, " scales=row ");
}

static kd_status run_generic(const series *s) {
    kd_call call = s->call;
    call.workspace_bytes = s->rig->device.workspace_bytes;
    call.kernel = "generic";
    call.params = NULL;
    KD_TRY(poison_outputs(s->rig, s->runs[0], 0xff));
    KD_TRY(kd_workload_run(s->runs[0], 0, &call));
    return compare(s, s->runs[0], call.kernel, 1);
}

static kd_status run_series(series *s, const problem *p) {
    KD_TRY(choose(s, p));
    for (int i = 0; i < BURST; i++)
        KD_TRY(kd_workload_create(s->rig->api, s->rig->context, p->text, 0, &s->runs[i]));
    KD_TRY(run_first(s));
    for (int burst = 0; burst < p->bursts; burst++)
        KD_TRY(run_burst(s, burst));
    return has_one_result(s) ? run_generic(s) : KD_OK;
}

static bool passes(const kd_rig *rig, const problem *p) {
    series s = {.rig = rig};
    kd_status status = run_series(&s, p);
    printf("%-52s %s %s: ", p->text, s.choice.kernel, s.choice.params);
    if (status == KD_OK)
        printf("%d runs agree%s\n", p->bursts * BURST, has_one_result(&s) ? ", and so does generic" : "");
    else
        printf("FAIL: %s\n", kd_conformance_error());
    fflush(stdout);

    rig->api->stream_synchronize(rig->context, rig->stream);
    for (int i = 0; i < BURST; i++)
        kd_workload_destroy(s.runs[i]);
    for (int i = 0; i < MOST_OUTPUTS; i++)
        free(s.first[i]);
    return status == KD_OK;
}

int main(int argc, char **argv) {
    bool small = argc == 3 && strcmp(argv[2], "small") == 0;
    if (argc != 2 && !small) {
        fputs("usage: repeat DEVICE [small]\n", stderr);
        return 2;
    }
    kd_plugin plugin;
    kd_context *context = kd_open_device(&plugin, argv[1]);
    kd_rig rig;
    kd_must(kd_rig_open(&rig, plugin.api, context));
    bool passed = true;
    for (const problem *p = small ? small_problems : large_problems; p->text; p++)
        passed &= passes(&rig, p);
    kd_rig_close(&rig);
    plugin.api->context_destroy(context);
    kd_plugin_close(&plugin);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
