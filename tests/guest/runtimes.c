/* A runtime or card that is missing, wrong or too old gets a message, and the CPU still runs. */
#include "visit.h"

#define HOLLOW_HIP KD_BUILD_DIR "/tests/libkerndial-hollow-hip.so"

static kd_status open_device(const char *device) {
    kd_context *context = NULL;
    kd_status status =
        api->context_create(&(kd_context_options){sizeof(kd_context_options), device}, &context);
    api->context_destroy(context);
    return status;
}

static void expect_the_cpu_to_run(void) {
    kd_device_info device = {.size = sizeof device};
    int index = 0;
    do
        ck_assert_ok(api->device_info(index++, &device));
    while (device.kind == KD_DEVICE_CUDA);
    ck_assert_str_eq(device.id, "cpu");
    ck_assert_int_eq(visit(&(itinerary){api, "cpu"}), 0);
}

static const struct {
    const char *library, *message;
    kd_status status;
} unusable[] = {
    {"/no/libamdhip64.so", "KERNDIAL_HIP_LIBRARY: no HIP runtime could be opened; /no/libamdhip64.so",
     KD_NO_DEVICE},
    {KD_SOURCE_DIR "/CMakeLists.txt", "invalid ELF header", KD_NO_DEVICE},
    {"libm.so.6", "libm.so.6 is not a HIP runtime", KD_NO_DEVICE},
    {HOLLOW_HIP, "Hollow card is a gfx803, which is not supported; there are kernels for gfx906",
     KD_UNSUPPORTED},
};

START_TEST(an_unusable_runtime_or_card_is_named) {
    setenv("KERNDIAL_HIP_LIBRARY", unusable[_i].library, 1);
    setenv("HOLLOW_ARCH", "gfx803", 1);
    ck_assert_fails(open_device("hip:0"), unusable[_i].status, unusable[_i].message);
    expect_the_cpu_to_run();
}
END_TEST

/* No machine has that many cards, so this holds with or without one. */
START_TEST(the_installed_runtimes_say_why_a_card_is_missing) {
    ck_assert_fails(open_device("hip:999"), KD_NO_DEVICE, "libamdhip64");
    ck_assert_has(api->last_error(), " finds ");
    ck_assert_fails(open_device("cuda:999"), KD_NO_DEVICE, "libcuda.so.1");
    if (open_device("hip:0") == KD_NO_DEVICE)
        expect_the_cpu_to_run();
}
END_TEST

START_TEST(a_runtime_that_would_drop_kernels_from_a_graph_captures_nothing) {
    setenv("KERNDIAL_HIP_LIBRARY", HOLLOW_HIP, 1);
    setenv("HOLLOW_ARCH", "gfx906", 1);
    setenv("HOLLOW_VERSION", _i ? "50530202" : "50422803", 1);
    kd_status expected = _i ? KD_OK : KD_UNSUPPORTED;
    kd_context *context = kd_test_context("hip:0", NULL);
    kd_tensor x = kd_dense((float[2]){0}, KD_F32, 1, (int64_t[]){2});
    kd_softmax_args args = {.size = sizeof args, .x = &x, .y = &x};
    kd_call capturing = {.size = sizeof capturing, .stream = &x};
    ck_assert_ok(api->softmax(context, &args, NULL));
    ck_assert_fails(api->capture_begin(context, capturing.stream), expected, _i ? "" : "before HIP 5.5");
    ck_assert_int_eq(api->softmax(context, &args, &capturing), expected);
    api->context_destroy(context);
}
END_TEST

START_TEST(an_error_that_cannot_be_cleared_means_a_lost_device) {
    setenv("KERNDIAL_HIP_LIBRARY", HOLLOW_HIP, 1);
    setenv("HOLLOW_ARCH", "gfx906", 1);
    kd_context *context = kd_test_context("hip:0", NULL);
    ck_assert_ok(api->stream_synchronize(context, NULL));
    setenv("HOLLOW_FAULTED", "1", 1);
    ck_assert_fails(api->stream_synchronize(context, NULL), KD_DEVICE_LOST, "the device is lost");
    api->context_destroy(context);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("guest-runtimes", &suite);
    tcase_add_loop_test(tests, an_unusable_runtime_or_card_is_named, 0, COUNT(unusable));
    tcase_add_test(tests, the_installed_runtimes_say_why_a_card_is_missing);
    if (kd_is_built("gfx906")) {
        tcase_add_loop_test(tests, a_runtime_that_would_drop_kernels_from_a_graph_captures_nothing, 0, 2);
        tcase_add_test(tests, an_error_that_cannot_be_cleared_means_a_lost_device);
    }
    return suite;
}
