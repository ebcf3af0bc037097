/* The CUDA driver and NVIDIA's launches, on a runtime that runs nothing and so needs no card. */
#include "catalog.h"
#include "stub_cuda.h"
#include "visit.h"

#include <conformance/workload.h>

static const struct {
    const char *arch;
    stub_card card;
} cards[] = {
    {"sm_80", {8, 0, 108, 163 << 10}},                    /* A100 */
    {"sm_90", {9, 0, 132, 227 << 10}},                    /* H100 */
    {"sm_80", {8, 6, 82, 99 << 10}},                      /* RTX 3090 */
    {"sm_80", {8, 9, 128, 99 << 10}},                     /* RTX 4090 */
    {"sm_80", {10, 0, 148, 227 << 10}},                   /* B200 */
    {"sm_80", {10, 3, 160, 227 << 10}},                   /* B300 */
    {"sm_80", {12, 0, 170, 99 << 10}},                    /* RTX 5090 */
    {"sm_80", {12, 1, 48, 99 << 10, .integrated = true}}, /* DGX Spark */
    {"sm_80", {14, 2, 200, 99 << 10}},                    /* one that no list has */
};
enum { CARDS_OF_THE_TARGETS = 2 };

static stub_cuda_state *cuda;

/* The plugin takes the libcuda.so.1 that the process has loaded. */
static void insert_card(int index) {
    void *library = dlopen(KD_BUILD_DIR "/tests/libkerndial-stub-cuda.so", RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    cuda = dlsym(library, "stub_cuda");
    *cuda = (stub_cuda_state){cards[index].card};
}

static void expect_nothing_held(void) {
    if (cuda->objects || cuda->retained || cuda->pushed)
        ck_abort_msg("%d objects and %d contexts are left after a failure of %s", cuda->objects,
                     cuda->retained, cuda->failed ? cuda->failed : "nothing");
}

static void check_call(const char *function, kd_status status) {
    if (cuda->pushed)
        ck_abort_msg("%s changed the thread's context", function);
    if (status == KD_OK)
        return;
    ck_assert_msg(cuda->failed, "%s: %s", function, api->last_error());
    ck_assert_has(api->last_error(), cuda->failed);
    ck_assert_has(api->last_error(), "unknown error");
}

/* The plugin itself repeats a call that only tidies up, and follows a cubin with its PTX. */
static bool is_repeated(const char *function) {
    return strstr(
        "cuCtxGetCurrent cuCtxPushCurrent_v2 cuModuleUnload cuMemFreeHost cuGraphDestroy cuModuleLoadData "
        "cuThreadExchangeStreamCaptureMode",
        function);
}

START_TEST(a_failure_is_told_and_leaves_the_hosts_context_and_no_leak) {
    insert_card(_i);
    const itinerary plan = {api, "cuda:0", .stub = true, .retries = 1, .after = check_call};
    int told = 0;
    for (long nth = 1;; nth++) {
        cuda->countdown = nth;
        cuda->failed = NULL;
        int failures = visit(&plan);
        expect_nothing_held();
        if (!cuda->failed)
            break;
        ck_assert_msg(failures == 1 || (failures == 0 && is_repeated(cuda->failed)), "%d failures from %s",
                      failures, cuda->failed);
        told += failures;
    }
    ck_assert_int_gt(told, 50);
}
END_TEST

/* A kernel may decline a call, but must not take one that the card would refuse. */
static void launch(kd_workload *workload, kd_call call, const char *kernel, const char *params) {
    call.kernel = kernel;
    call.params = params;
    long launches = cuda->launches;
    kd_status status = kd_workload_run(workload, 0, &call);
    if (status == KD_OK ? cuda->launches == launches : status != KD_UNSUPPORTED || !kernel)
        ck_abort_msg("%s on %s %s: %s", kd_workload_describe(workload).problem,
                     kernel ? kernel : "the config's choice", params ? params : "",
                     status == KD_OK ? "nothing was launched" : kd_conformance_error());
}

static void launch_every_variant(kd_context *context, const char *op, kd_workload *workload, kd_call call) {
    launch(workload, call, NULL, NULL);
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; api->kernel_info(context, op, i, &kernel) == KD_OK; i++) {
        launch(workload, call, kernel.name, NULL);
        for (const kd_param_info *param = kernel.params; param != kernel.params + kernel.param_count; param++)
            for (int at = 0; at < param->candidate_count; at++)
                launch(workload, call, kernel.name, formatted("%s=%d", param->name, param->candidates[at]));
    }
}

START_TEST(the_shapes_of_real_models_launch_within_the_cards_limits) {
    insert_card(_i);
    cuda->reads_ptx = true;
    kd_context *context = kd_test_context("cuda:0", NULL);
    kd_device_info device = {.size = sizeof device};
    ck_assert_ok(api->context_device(context, &device));
    ck_assert_str_eq(device.arch, cards[_i].arch);
    ck_assert_int_eq(device.integrated, cards[_i].card.integrated);
    ck_assert_str_eq(device.pci_bus_id, "0000:af:00.0");
    kd_call call = {sizeof call, NULL, kd_test_allocate(context, device.workspace_bytes),
                    device.workspace_bytes};
    for (int op = 0; op < KD_OP_COUNT; op++) {
        for (const char *const *problem = kd_op_specs[op]->model_problems; problem && *problem; problem++) {
            kd_workload *workload;
            ck_assert_msg(!kd_workload_create(api, context, *problem, 0, &workload), "%s",
                          kd_conformance_error());
            launch_every_variant(context, kd_ops[op]->name, workload, call);
            kd_workload_destroy(workload);
        }
    }
    ck_assert_int_gt(cuda->launches, 1000);
    ck_assert_ok(api->release(context, call.workspace));
    api->context_destroy(context);
    expect_nothing_held();
}
END_TEST

START_TEST(ptx_is_compiled_only_where_the_cubins_do_not_run) {
    insert_card(_i);
    api->context_destroy(kd_test_context("cuda:0", NULL));
    bool has_cubins = KD_HAS_CUBINS && cards[_i].card.major <= 9;
    ck_assert_int_eq(cuda->compiled > 0, !has_cubins);
    expect_nothing_held();
}
END_TEST

START_TEST(an_earlier_card_is_refused_by_name) {
    insert_card(0);
    cuda->card = (stub_card){7, 5, 68, 64 << 10};
    kd_context *context;
    kd_context_options options = {.size = sizeof options, .device = "cuda:0"};
    ck_assert_fails(api->context_create(&options, &context), KD_UNSUPPORTED,
                    "is a sm_75, which is not supported");
}
END_TEST

Suite *kd_suite(void) {
    if (!kd_is_built("sm_80") && !kd_is_built("sm_90"))
        kd_skip_suite("this build has no NVIDIA kernels");
    Suite *suite;
    TCase *tests = new_suite("guest-cuda", &suite);
    for (int i = 0; i < COUNT(cards); i++) {
        if (!kd_is_built(cards[i].arch))
            continue;
        if (i < CARDS_OF_THE_TARGETS)
            tcase_add_loop_test(tests, a_failure_is_told_and_leaves_the_hosts_context_and_no_leak, i, i + 1);
        tcase_add_loop_test(tests, the_shapes_of_real_models_launch_within_the_cards_limits, i, i + 1);
        tcase_add_loop_test(tests, ptx_is_compiled_only_where_the_cubins_do_not_run, i, i + 1);
    }
    tcase_add_test(tests, an_earlier_card_is_refused_by_name);
    return suite;
}
