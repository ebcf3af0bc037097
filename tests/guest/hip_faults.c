/* Each HIP call of a visit fails in turn. */
#include "cards.h"
#include "visit.h"

static int injected_error;

static void check_call(const char *function, kd_status status) {
    int current = -1;
    if (hipPeekAtLastError() != hipSuccess)
        ck_abort_msg("%s left the error of %s pending", function, kdsim_get_api()->failed_call());
    if (status == KD_OK)
        return;
    ck_assert_has(api->last_error(), kdsim_get_api()->failed_call());
    ck_assert_has(api->last_error(), hipGetErrorString(injected_error));
    ck_assert(hipGetDevice(&current) == hipSuccess && current == 0);
}

/* The plugin itself repeats a call that only tidies up. */
static bool is_tidying(const char *function) {
    return strstr("hipGetDevice hipSetDevice hipModuleUnload hipHostFree hipGraphDestroy "
                  "hipThreadExchangeStreamCaptureMode",
                  function);
}

START_TEST(a_failure_is_told_with_its_cause_and_leaves_a_working_context_and_no_leak) {
    const itinerary plan = {api, CARD, .retries = 1, .after = check_call};
    injected_error = hipErrorInvalidValue;
    int told = 0, current = -1;
    for (uint64_t nth = 1;; nth++) {
        kdsim_get_api()->fail_call(NULL, nth, injected_error);
        int failures = visit(&plan);
        const char *failed = kdsim_get_api()->failed_call();
        if (!failed)
            break;
        ck_assert_msg(failures == 1 || (failures == 0 && is_tidying(failed)), "%d failures from %s", failures,
                      failed);
        ck_assert(hipGetDevice(&current) == hipSuccess && current == 0);
        expect_no_live_objects();
        told += failures;
    }
    ck_assert_int_gt(told, 50);
}
END_TEST

START_TEST(the_status_tells_lack_of_memory_and_a_lost_device_from_a_refusal) {
    kd_context *context = kd_test_context(CARD, NULL);
    void *memory;
    kdsim_get_api()->fail_call("hipMalloc", 1, hipErrorOutOfMemory);
    ck_assert_fails(api->allocate(context, 1, &memory), KD_OUT_OF_MEMORY, "hipMalloc");
    kdsim_get_api()->fail_call("hipStreamSynchronize", 1, hipErrorInvalidHandle);
    ck_assert_fails(api->stream_synchronize(context, NULL), KD_DEVICE_ERROR, "invalid handle");
    kdsim_get_api()->fail_call("hipStreamSynchronize", 1, hipErrorIllegalAddress);
    ck_assert_fails(api->stream_synchronize(context, NULL), KD_DEVICE_LOST, "the device is lost");
    api->context_destroy(context);
    expect_no_live_objects();
}
END_TEST

START_TEST(after_a_failed_capture_only_its_stream_must_be_replaced) {
    kd_context *context = kd_test_context(CARD, NULL);
    uint8_t *memory = kd_test_allocate(context, 1), byte = 0;
    kd_stream recorder;
    kd_graph *graph;
    ck_assert_ok(api->stream_create(context, &recorder));
    ck_assert_ok(api->capture_begin(context, recorder));
    ck_assert_int_eq(hipMemset(memory, 1, 1), hipErrorStreamCaptureImplicit);
    ck_assert_fails(api->capture_end(context, recorder, &graph), KD_DEVICE_ERROR, "invalidated");
    ck_assert_fails(api->fill(context, memory, 2, 1, recorder), KD_DEVICE_ERROR, "invalidated");
    ck_assert_ok(api->stream_destroy(context, recorder));

    ck_assert_ok(api->stream_create(context, &recorder));
    ck_assert_ok(api->capture_begin(context, recorder));
    ck_assert_ok(api->fill(context, memory, 3, 1, recorder));
    ck_assert_ok(api->capture_end(context, recorder, &graph));
    ck_assert_ok(api->stream_destroy(context, recorder));
    ck_assert_ok(api->graph_launch(context, graph, NULL));
    ck_assert_ok(api->copy(context, &byte, memory, 1, NULL));
    ck_assert_ok(api->stream_synchronize(context, NULL));
    ck_assert_int_eq(byte, 3);
    ck_assert_ok(api->graph_destroy(context, graph));
    ck_assert_ok(api->release(context, memory));
    api->context_destroy(context);
    expect_no_live_objects();
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_simulated_suite("guest-hip-faults", &suite);
    tcase_add_test(tests, a_failure_is_told_with_its_cause_and_leaves_a_working_context_and_no_leak);
    tcase_add_test(tests, the_status_tells_lack_of_memory_and_a_lost_device_from_a_refusal);
    tcase_add_test(tests, after_a_failed_capture_only_its_stream_must_be_replaced);
    return suite;
}
