/* How the CPU device shares the cores with ggml's CPU backend. The card stands in for it. */
#include "backend.h"
#include "llama/suite.h"

static int detached;

static void record_threadpool(ggml_backend_t backend, ggml_threadpool_t pool) {
    detached += backend == fixture.cpu && !pool;
}

static void *find_recorder(ggml_backend_reg_t registry, const char *name) {
    (void)registry;
    return strcmp(name, "ggml_backend_cpu_set_threadpool") == 0 ? (void *)record_threadpool : NULL;
}

START_TEST(only_the_cpu_device_pauses_ggmls_threads) {
    const bool is_cpu = _i;
    struct ggml_tensor *from = ggml_new_tensor_1d(fixture.context, GGML_TYPE_F32, 4);
    ck_assert(ggml_backend_alloc_ctx_tensors(fixture.context, fixture.cpu));
    struct ggml_tensor *to = ggml_dup_tensor(fixture.context, ggml_set_zero(from));
    ck_assert(ggml_backend_alloc_ctx_tensors(fixture.context, fixture.backend));
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(fixture.cpu));
    ck_assert(ggml_backend_reg_get_proc_address(registry, "ggml_backend_cpu_set_threadpool"));
    registry->iface.get_proc_address = find_recorder;
    if (is_cpu)
        fixture.device->info.kind = KD_DEVICE_CPU;
    ggml_backend_tensor_copy_async(fixture.cpu, fixture.backend, from, to);
    ck_assert_int_eq(detached, is_cpu);
}
END_TEST

static int threads_of_last_call;

static kd_status record_threads(kd_context *context, const kd_elementwise_args *args, const kd_call *call) {
    if (!(call->flags & KD_CALL_DRY_RUN))
        threads_of_last_call = call->threads;
    return kd_test_api()->elementwise(context, args, call);
}

START_TEST(a_captured_graph_follows_the_thread_count) {
    const bool is_overridden = _i;
    struct ggml_cgraph *graph =
        graph_of(ggml_neg(fixture.context, ggml_new_tensor_1d(fixture.context, GGML_TYPE_F32, 4)));
    ck_assert(ggml_backend_alloc_ctx_tensors(fixture.context, fixture.backend));
    setenv("KERNDIAL_THREADS", is_overridden ? "7" : "", 1);
    fixture.device->info.kind = KD_DEVICE_CPU;
    fixture.api.elementwise = record_threads;
    for (int threads = 2; threads <= 3; threads++) {
        backend_set_threads(fixture.backend, threads);
        for (int turn = 0; turn < 3; turn++)
            ck_assert_int_eq(ggml_backend_graph_compute(fixture.backend, graph), GGML_STATUS_SUCCESS);
        ck_assert_int_eq(threads_of_last_call, is_overridden ? 0 : threads);
    }
}
END_TEST

TCase *thread_tests(void) {
    TCase *tests = fixture_case("threads");
    tcase_add_loop_test(tests, only_the_cpu_device_pauses_ggmls_threads, 0, 2);
    tcase_add_loop_test(tests, a_captured_graph_follows_the_thread_count, 0, 2);
    return tests;
}
