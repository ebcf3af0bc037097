#include <conformance/selftest.h>
#include <conformance/workload.h>

#include "catalog.h"
#include "graph.h"
#include "random.h"
#include "trial.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_THREADS = 16,
    REPORTS_PER_KERNEL = 3,
    LARGER_CASE_EVERY = 32,
    FEWEST_RUNS = 4,        /* a kernel with fewer gets extra cases, */
    MOST_EXTRA_CASES = 2000 /* drawn until it accepts enough of them */
};

#define CASES_PER_SEED UINT64_C(1000000000)
/* A model problem beyond these would take a simulator minutes. */
#define MOST_SIMULATED_OPERATIONS UINT64_C(5000000000)
#define MOST_SIMULATED_BYTES UINT64_C(70000000)

typedef struct session {
    kd_rig rig; /* of the calling thread */
    kd_selftest_options options;
    kd_size size;
    kd_case_id *queue;
    int64_t queued;

    pthread_mutex_t lock; /* guards what follows, and the callbacks */
    int64_t next, done;
    kd_kernel_report *kernels;
    kd_selftest_result result;
    kd_status status;
    char error[KD_MESSAGE_BYTES];
    pthread_mutex_t far_lock; /* a card has room for one huge tensor at a time */
} session;

typedef struct attempt {
    session *s;
    const kd_op *op;
    const char *name;
} attempt;

static void record(void *user, const char *kernel, double worst, const char *fault) {
    attempt *a = user;
    session *s = a->s;
    pthread_mutex_lock(&s->lock);
    /* Failures that no kernel is to blame for are reported until there have been a few dozen of any kind. */
    kd_kernel_report unblamed = {.failures = a->op ? s->result.failures / 8 : 0}, *report = &unblamed;
    for (int i = 0; kernel && i < s->result.kernels; i++)
        if (s->kernels[i].op == a->op->name && strcmp(s->kernels[i].kernel, kernel) == 0)
            report = &s->kernels[i];
    report->runs++;
    report->worst = fmax(report->worst, worst);
    s->result.runs++;
    s->result.failures += fault != NULL;
    if (fault && report->failures++ < REPORTS_PER_KERNEL && s->options.failure)
        s->options.failure(s->options.user, a->name, fault);
    pthread_mutex_unlock(&s->lock);
}

static bool is_card(const kd_rig *rig) {
    return rig->device.kind != KD_DEVICE_CPU && !rig->device.simulated;
}

/* With `kernel` NULL the config chooses. */
static kd_status try_workload(const kd_rig *rig, kd_workload *workload, const char *kernel, attempt *a) {
    kd_choice choice = {.size = sizeof choice};
    kd_call call = {.size = sizeof call,
                    .stream = rig->stream,
                    .workspace = rig->workspace,
                    .workspace_bytes = rig->device.workspace_bytes,
                    .kernel = kernel,
                    .choice = &choice};
    double worst = INFINITY;
    kd_status status = kd_workload_verify(workload, &call, &worst);
    if (status != KD_UNSUPPORTED) {
        char fault[sizeof choice + KD_MESSAGE_BYTES];
        snprintf(fault, sizeof fault, "%s on %s: %s", choice.problem, choice.kernel, kd_conformance_error());
        record(a, choice.kernel, worst, status == KD_OK && worst <= 1 ? NULL : fault);
    }
    return status == KD_DEVICE_LOST ? status : KD_OK;
}

/* The config chooses. A card also has the time for all its tuned kernels. */
static kd_status try_model(const kd_rig *rig, const char *problem, attempt *a) {
    const session *s = a->s;
    kd_workload *workload;
    KD_TRY(kd_workload_create(rig->api, rig->context, problem, 0, &workload));
    kd_workload_info info = kd_workload_describe(workload);
    bool too_large = rig->device.simulated &&
                     (info.operations > MOST_SIMULATED_OPERATIONS || info.bytes > MOST_SIMULATED_BYTES);
    kd_status status = too_large ? KD_UNSUPPORTED : try_workload(rig, workload, s->options.kernel, a);
    for (int i = 0; i < s->result.kernels && status == KD_OK && is_card(rig); i++)
        if (s->kernels[i].op == a->op->name && strcmp(s->kernels[i].kernel, "generic") != 0)
            status = try_workload(rig, workload, s->kernels[i].kernel, a);
    kd_workload_destroy(workload);
    return status;
}

static kd_status try_built(const kd_rig *rig, kd_case_id id, const char *kernel, attempt *a) {
    session *s = a->s;
    kd_case c;
    kd_build_case(id, &c);
    bool far = false;
    for (int slot = 0; slot < KD_SLOTS; slot++)
        far |= c.tensor[slot] && c.tensor[slot]->far_stride;
    bool thorough = !rig->device.simulated || s->options.replay || id.number % 4 == 0;
    bool selected_only = rig->device.simulated && !kernel && id.family && id.family->huge;
    if (far)
        pthread_mutex_lock(&s->far_lock);
    kd_status status = kd_try_case(rig, &c, &(kd_trial_plan){kernel, thorough, selected_only, record, a});
    if (far)
        pthread_mutex_unlock(&s->far_lock);
    kd_case_free(&c);
    return status;
}

static kd_status try_id(session *s, const kd_rig *rig, kd_case_id id, const char *kernel) {
    char *name = kd_case_name(id);
    attempt a = {s, id.op, name};
    pthread_mutex_lock(&s->lock);
    if (s->options.starting)
        s->options.starting(s->options.user, name);
    pthread_mutex_unlock(&s->lock);

    kd_status status = id.model ? try_model(rig, kd_op_specs[id.op->id]->model_problems[id.number], &a)
                                : try_built(rig, id, kernel, &a);
    free(name);

    pthread_mutex_lock(&s->lock);
    s->result.cases += status == KD_OK;
    s->result.skipped += status == KD_OUT_OF_MEMORY;
    if (s->options.progress)
        s->options.progress(s->options.user, kd_min(++s->done, s->queued), s->queued);
    pthread_mutex_unlock(&s->lock);
    return status == KD_OUT_OF_MEMORY || status == KD_UNSUPPORTED ? KD_OK : status;
}

/* Keeps the first failure of any thread, which stops them all; otherwise hands out the next case. */
static bool take_case(session *s, kd_status status, kd_case_id *id) {
    pthread_mutex_lock(&s->lock);
    if (status != KD_OK && s->status == KD_OK) {
        s->status = status;
        snprintf(s->error, sizeof s->error, "%s", kd_conformance_error());
    }
    bool more = s->status == KD_OK && s->next < s->queued;
    if (more)
        *id = s->queue[s->next++];
    pthread_mutex_unlock(&s->lock);
    return more;
}

static void drain(session *s, const kd_rig *rig, kd_status status) {
    for (kd_case_id id; take_case(s, status, &id);)
        status = try_id(s, rig, id, s->options.kernel);
}

static void *helper_thread(void *user) {
    session *s = user;
    kd_rig rig;
    kd_status status = kd_rig_open(&rig, s->rig.api, s->rig.context);
    drain(s, &rig, status);
    kd_rig_close(&rig);
    return NULL;
}

static kd_status run_queue(session *s) {
    /* References take longer than a card's kernels. The CPU and the simulator keep the cores busy
     * themselves. */
    bool card = is_card(&s->rig);
    int64_t wanted = s->options.threads ? s->options.threads : card ? sysconf(_SC_NPROCESSORS_ONLN) : 1;
    pthread_t threads[MOST_THREADS];
    int started = 0;
    while (started + 1 < kd_min(kd_min(wanted, MOST_THREADS), s->queued) &&
           pthread_create(&threads[started], NULL, helper_thread, s) == 0)
        started++;
    drain(s, &s->rig, KD_OK);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return s->status == KD_OK ? KD_OK : kd_give_up(s->status, "%s", s->error);
}

static void enqueue(session *s, kd_case_id id) {
    if ((s->queued & (s->queued - 1)) == 0)
        s->queue = kd_resize(s->queue, 2 * kd_max(s->queued, 1) * (int64_t)sizeof id);
    s->queue[s->queued++] = id;
}

static void enqueue_fixed(session *s, const kd_op *op) {
    const kd_op_spec *spec = kd_op_specs[op->id];
    bool long_run = s->options.effort == KD_EFFORT_LONG;
    bool heavy = long_run || (s->options.effort == KD_EFFORT_FULL && !s->rig.device.simulated);
    bool models = long_run || (heavy && is_card(&s->rig));
    for (const kd_family *family = spec->families; family && family->name; family++)
        for (int variant = 0; variant < family->variants && (heavy || !family->heavy); variant++)
            enqueue(s, (kd_case_id){op, family, .number = (uint64_t)variant});
    for (uint64_t i = 0; models && spec->model_problems && spec->model_problems[i]; i++)
        enqueue(s, (kd_case_id){op, .model = true, .number = i});
}

static kd_case_id random_id(const session *s, const char *op, int64_t index) {
    bool larger =
        s->options.effort != KD_EFFORT_QUICK && s->size < KD_LARGE && index % LARGER_CASE_EVERY == 1;
    return (kd_case_id){kd_op_find(op), .size = (kd_size)(s->size + larger),
                        .number = s->options.seed * CASES_PER_SEED + (uint64_t)index};
}

/* An op's share of the cases is its share of the kernels. */
static void enqueue_random(session *s) {
    for (int64_t i = 0; i < s->options.cases; i++) {
        uint64_t seed = (uint64_t)i;
        enqueue(s, random_id(s, s->kernels[kd_next_random(&seed) % (uint64_t)s->result.kernels].op, i));
    }
}

static kd_status top_up(session *s, const kd_kernel_report *report) {
    for (int64_t i = 0; i < MOST_EXTRA_CASES && report->runs < FEWEST_RUNS; i++) {
        kd_case_id id = random_id(s, report->op, s->options.cases + i);
        if (i >= MOST_EXTRA_CASES / 2)
            id.size = KD_LARGE;
        int64_t runs = report->runs;
        KD_TRY(try_id(s, &s->rig, id, report->kernel));
        s->result.cases -= report->runs == runs;
    }
    return KD_OK;
}

static void list_kernels(session *s, const kd_op *op) {
    kd_kernel_info info = {.size = sizeof info};
    for (int i = 0; s->rig.api->kernel_info(s->rig.context, op->name, i, &info) == KD_OK; i++) {
        if (!info.available || (s->options.kernel && strcmp(info.name, s->options.kernel) != 0))
            continue;
        s->kernels = kd_resize(s->kernels, (s->result.kernels + 1) * (int64_t)sizeof *s->kernels);
        s->kernels[s->result.kernels++] = (kd_kernel_report){op->name, info.name};
    }
}

static void choose_sizes(session *s) {
    static const struct {
        kd_size size;
        int64_t cases;
    } plans[][3] = {
        /* a card, the CPU, a simulator */
        [KD_EFFORT_QUICK] = {{KD_SMALL, 1000}, {KD_SMALL, 500}, {KD_TINY, 100}},
        [KD_EFFORT_FULL] = {{KD_LARGE, 3000}, {KD_SMALL, 3000}, {KD_TINY, 500}},
        [KD_EFFORT_LONG] = {{KD_LARGE, 10000}, {KD_SMALL, 100000}, {KD_TINY, 2000}},
    };
    int device = s->rig.device.simulated ? 2 : s->rig.device.kind == KD_DEVICE_CPU;
    s->size = plans[s->options.effort][device].size;
    if (s->options.cases == 0)
        s->options.cases = plans[s->options.effort][device].cases;
}

static kd_status refuse_op(const char *name) {
    char *known;
    size_t length;
    FILE *to = kd_or_exit(open_memstream(&known, &length));
    for (int id = 0; id < KD_OP_COUNT; id++)
        fprintf(to, "%s%s", id ? ", " : "", kd_ops[id]->name);
    fclose(to);
    kd_give_up(KD_UNKNOWN_NAME, "unknown op '%s'; the choices are %s", name, known);
    free(known);
    return KD_UNKNOWN_NAME;
}

static kd_status plan(session *s) {
    kd_case_id replay = {0};
    if (s->options.replay) {
        KD_TRY(kd_find_case(s->options.replay, &replay));
        s->options.op = replay.op->name;
        enqueue(s, replay);
    }
    const char *only = s->options.op;
    if (only && !kd_op_find(only))
        return refuse_op(only);
    for (const kd_op *const *op = kd_ops; op < kd_ops + KD_OP_COUNT; op++) {
        int before = s->result.kernels;
        if (!only || strcmp(only, (*op)->name) == 0)
            list_kernels(s, *op);
        if (s->result.kernels > before && !replay.op && s->options.part != KD_PART_RANDOM)
            enqueue_fixed(s, *op);
    }
    if (s->result.kernels == 0)
        return kd_give_up(KD_UNKNOWN_NAME, "%s has no kernel '%s' for %s", s->rig.device.id,
                          s->options.kernel ? s->options.kernel : "generic", only ? only : "any op");
    choose_sizes(s);
    if (!replay.op && s->options.part != KD_PART_FIXED)
        enqueue_random(s);
    return KD_OK;
}

static const char graph_case[] = "graph";

/* A runtime that cannot capture is passed over, unless this case was asked for. */
static kd_status try_graph(session *s) {
    if (s->options.starting)
        s->options.starting(s->options.user, graph_case);
    kd_status status = kd_check_graph(&s->rig);
    if (status == KD_DEVICE_LOST || (status == KD_UNSUPPORTED && s->options.replay))
        return status;
    s->result.skipped += status == KD_OUT_OF_MEMORY;
    if (status == KD_UNSUPPORTED || status == KD_OUT_OF_MEMORY)
        return KD_OK;
    s->result.cases++;
    s->result.graph_nodes = KD_GRAPH_NODES;
    record(&(attempt){s, NULL, graph_case}, NULL, 0, status == KD_OK ? NULL : kd_conformance_error());
    return KD_OK;
}

static kd_status run_session(session *s) {
    if (s->options.replay && strcmp(s->options.replay, graph_case) == 0)
        return try_graph(s);
    KD_TRY(plan(s));
    KD_TRY(run_queue(s));
    bool must_cover = !s->options.replay && s->options.part != KD_PART_FIXED;
    for (int i = 0; i < s->result.kernels; i++) {
        if (must_cover)
            KD_TRY(top_up(s, &s->kernels[i]));
        s->result.kernels_never_run += must_cover && s->kernels[i].runs == 0;
    }
    for (int i = 0; i < s->result.kernels && s->options.kernel_done; i++)
        s->options.kernel_done(s->options.user, &s->kernels[i]);
    bool whole = !s->options.op && !s->options.kernel && s->options.part != KD_PART_RANDOM;
    return whole ? try_graph(s) : KD_OK;
}

kd_status kd_selftest(const kd_api *api, kd_context *context, const kd_selftest_options *options,
                      kd_selftest_result *result) {
    session s = {
        .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER, .far_lock = PTHREAD_MUTEX_INITIALIZER};
    kd_status status = kd_rig_open(&s.rig, api, context);
    if (status == KD_OK)
        status = run_session(&s);
    kd_rig_close(&s.rig);
    free(s.queue);
    free(s.kernels);
    *result = s.result;
    result->passed = status == KD_OK && result->runs > 0 && !result->failures && !result->kernels_never_run;
    return status;
}
