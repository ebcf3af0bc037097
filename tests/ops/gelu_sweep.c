/* Runs every form of GELU on every f16, bf16 and f32 value, and prints the worst errors.
 *
 *     gelu-sweep DEVICE [STEP [KERNEL]]      STEP takes only every STEP-th f32 value */
#include "ops/gelu.h"
#include "rig.h"
#include "standalone.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

enum { FORMS = 3, CHUNK = 1 << 20, MOST_THREADS = 64 };
enum { BODY, TAIL, RANGES };

typedef struct finding {
    struct {
        double error, x;
    } worst[RANGES]; /* relative for f32, and otherwise in units of the last place */
    uint64_t wrong;
    double wrong_x;
} finding;

typedef struct sweep {
    const kd_api *api;
    kd_context *context;
    const char *kernel;
    int32_t dtype;
    uint64_t step, count;
    _Atomic uint64_t next;
} sweep;

typedef struct worker {
    sweep *job;
    pthread_t thread;
    kd_rig rig;
    void *host_x, *host_y, *device_x, *device_y;
    finding found[FORMS];
} worker;

static void keep_worse(finding *found, int range, double error, double x) {
    if (error > found->worst[range].error) {
        found->worst[range].error = error;
        found->worst[range].x = x;
    }
}

static void judge(finding *found, int32_t dtype, int32_t form, double x, double y) {
    kd_truth truth = kd_gelu_truth(form, x);
    double size = fabs(truth.value), error = fabs(y - truth.value);
    if (!(error <= truth.bound && truth.rule == KD_WITHIN) && kd_error(dtype, truth, y) > 1 &&
        found->wrong++ == 0)
        found->wrong_x = x;
    if (size >= KD_NEGLIGIBLE)
        keep_worse(found, size > KD_GELU_TAIL ? BODY : TAIL,
                   error / (dtype == KD_F32 ? size : kd_spacing(dtype, size)), x);
}

static void run_chunk(worker *w, uint64_t first, int64_t count) {
    const kd_rig *rig = &w->rig;
    int32_t dtype = w->job->dtype;
    for (int64_t i = 0; i < count; i++) {
        if (dtype == KD_F32)
            ((uint32_t *)w->host_x)[i] = (uint32_t)((first + (uint64_t)i) * w->job->step);
        else
            ((uint16_t *)w->host_x)[i] = (uint16_t)i;
    }
    uint64_t bytes = (uint64_t)kd_bytes(dtype, count);
    kd_tensor x = kd_dense(w->device_x, dtype, 1, &count), y = kd_dense(w->device_y, dtype, 1, &count);
    kd_call call = {.size = sizeof call, .stream = rig->stream, .kernel = w->job->kernel};
    kd_must(KD_ASK(rig, copy, w->device_x, w->host_x, bytes, rig->stream));
    for (int32_t form = 0; form < FORMS; form++) {
        kd_must(KD_ASK(rig, fill, w->device_y, 0x7b, bytes, rig->stream));
        kd_must(KD_ASK(rig, gelu, (&(kd_gelu_args){sizeof(kd_gelu_args), &x, &y, .form = form}), &call));
        kd_must(KD_ASK(rig, copy, w->host_y, w->device_y, bytes, rig->stream));
        kd_must(KD_ASK(rig, stream_synchronize, rig->stream));
        for (int64_t i = 0; i < count; i++)
            judge(&w->found[form], dtype, form, kd_decode(dtype, w->host_x, i),
                  kd_decode(dtype, w->host_y, i));
    }
}

static void *work(void *user) {
    worker *w = user;
    sweep *job = w->job;
    kd_must(kd_rig_open(&w->rig, job->api, job->context));
    kd_must(KD_ASK(job, allocate, CHUNK * sizeof(float), &w->device_x));
    kd_must(KD_ASK(job, allocate, CHUNK * sizeof(float), &w->device_y));
    w->host_x = kd_resize(NULL, CHUNK * sizeof(float));
    w->host_y = kd_resize(NULL, CHUNK * sizeof(float));
    for (uint64_t first; (first = atomic_fetch_add(&job->next, CHUNK)) < job->count;)
        run_chunk(w, first, kd_min(CHUNK, (int64_t)(job->count - first)));
    free(w->host_x);
    free(w->host_y);
    kd_must(KD_ASK(job, release, w->device_x));
    kd_must(KD_ASK(job, release, w->device_y));
    kd_rig_close(&w->rig);
    return NULL;
}

static bool report(const sweep *job, const worker *workers, int count, int form) {
    finding all = {0};
    for (int i = 0; i < count; i++) {
        const finding *found = &workers[i].found[form];
        for (int range = 0; range < RANGES; range++)
            keep_worse(&all, range, found->worst[range].error, found->worst[range].x);
        all.wrong += found->wrong;
        all.wrong_x = found->wrong ? found->wrong_x : all.wrong_x;
    }
    printf("%-4s %-5s %10" PRIu64 " values   worst %s: %.3g at %.9g; in the tail %.3g at %.9g\n",
           kd_dtype_words[job->dtype], ((const char *[]){"erf", "tanh", "quick"})[form], job->count,
           job->dtype == KD_F32 ? "relative" : "ulp", all.worst[BODY].error, all.worst[BODY].x,
           all.worst[TAIL].error, all.worst[TAIL].x);
    if (all.wrong)
        printf("FAIL: %" PRIu64 " are out of bounds, such as x = %.9g\n", all.wrong, all.wrong_x);
    return all.wrong == 0;
}

static bool run(sweep *job) {
    int threads =
        (int)kd_min(kd_min(sysconf(_SC_NPROCESSORS_ONLN), MOST_THREADS), (int64_t)(job->count / CHUNK) + 1);
    worker workers[MOST_THREADS];
    for (int i = 0; i < threads; i++) {
        workers[i] = (worker){job};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            kd_must(kd_give_up(KD_OUT_OF_MEMORY, "cannot start a thread"));
    }
    for (int i = 0; i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    bool passed = true;
    for (int form = 0; form < FORMS; form++)
        passed &= report(job, workers, threads, form);
    return passed;
}

int main(int argc, char **argv) {
    uint64_t step = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    if (argc < 2 || argc > 4 || step == 0) {
        fputs("usage: gelu-sweep DEVICE [STEP [KERNEL]]\n", stderr);
        return 2;
    }
    kd_plugin plugin;
    kd_context *context = kd_open_device(&plugin, argv[1]);
    bool passed = true;
    for (int32_t dtype = KD_BF16; dtype >= KD_F32; dtype--)
        passed &= run(&(sweep){plugin.api, context, argc > 3 ? argv[3] : NULL, dtype, step,
                               dtype == KD_F32 ? UINT32_MAX / step + 1 : 1 << 16});
    plugin.api->context_destroy(context);
    kd_plugin_close(&plugin);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
