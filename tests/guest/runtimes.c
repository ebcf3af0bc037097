/* A runtime or card that is missing, wrong or too old gets a message, and the CPU still runs. */
#include "visit.h"

#include <unistd.h>

#define STUB_HIP KD_BUILD_DIR "/tests/libkerndial-stub-hip.so"

static kd_status open_device(const char *device) {
    kd_context *context = NULL;
    kd_status status =
        api->context_create(&(kd_context_options){sizeof(kd_context_options), device}, &context);
    api->context_destroy(context);
    return status;
}

/* So that the tests hold on a machine that has some. */
static void hide_real_cards(void) {
    setenv("HIP_VISIBLE_DEVICES", "-1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
}

static int warnings;
static char warning[1 << 13];

static void keep_warning(void *user, int32_t level, const char *message) {
    (void)user;
    if (level <= KD_LOG_WARNING && ++warnings)
        snprintf(warning, sizeof warning, "%s", message);
}

/* The device of a context that is then destroyed. Standard error goes to the file "errors". */
static const kd_device_info *device_of(const char *asked, kd_log_fn *log) {
    kd_context *context;
    static kd_device_info device = {.size = sizeof device};
    ck_assert(freopen("errors", "w", stderr));
    ck_assert_ok(
        api->context_create(&(kd_context_options){sizeof(kd_context_options), asked, .log = log}, &context));
    ck_assert_ok(api->context_device(context, &device));
    api->context_destroy(context);
    ck_assert(!fflush(stderr) && !dlerror());
    return &device;
}

static const struct {
    const char *library, *arch, *message;
    kd_status status;
} unusable[] = {
    {"/no/libamdhip64.so", NULL, "no HIP runtime is installed as /no/libamdhip64.so", KD_NO_DEVICE},
    {KD_SOURCE_DIR "/CMakeLists.txt", NULL, "invalid ELF header", KD_NO_DEVICE},
    {"libm.so.6", NULL, "libm.so.6 is not a HIP runtime", KD_NO_DEVICE},
    {STUB_HIP, NULL, "stub-hip.so finds no device (hipGetDeviceCount gave error 100", KD_NO_DEVICE},
    {STUB_HIP, "gfx803,gfx902", "is a gfx803, which is not supported; the targets are gfx906",
     KD_UNSUPPORTED},
};

START_TEST(a_default_context_on_the_cpu_says_why_in_one_line) {
    setenv("KERNDIAL_HIP_LIBRARY", unusable[_i].library, 1);
    if (unusable[_i].arch)
        setenv("STUB_ARCH", unusable[_i].arch, 1);
    ck_assert_fails(open_device("hip:0"), unusable[_i].status, unusable[_i].message);

    ck_assert_str_eq(device_of(NULL, keep_warning)->id, "cpu");
    ck_assert_int_eq(warnings, 1);
    ck_assert_has(warning, "using the CPU");
    ck_assert_has(warning, unusable[_i].message);
    ck_assert_str_eq(read_text("errors"), "");

    ck_assert_str_eq(device_of(NULL, NULL)->id, "cpu");
    ck_assert_has(read_text("errors"), warning);
    ck_assert_int_eq(occurrences(read_text("errors"), "\n"), 1);
    ck_assert_int_eq(visit(&(itinerary){api, "cpu"}), 0);
}
END_TEST

START_TEST(whoever_asks_for_the_cpu_is_told_nothing) {
    setenv("KERNDIAL_HIP_LIBRARY", STUB_HIP, 1);
    if (_i)
        setenv("KERNDIAL_DEVICES", "cpu", 1);
    ck_assert_str_eq(device_of(_i ? NULL : "cpu", NULL)->id, "cpu");
    ck_assert_str_eq(read_text("errors"), "");
}
END_TEST

START_TEST(a_card_that_is_not_there_is_no_device) {
    setenv("KERNDIAL_HIP_LIBRARY", STUB_HIP, 1);
    setenv("STUB_ARCH", "gfx906", 1);
    ck_assert_fails(open_device("hip:1"), KD_NO_DEVICE, "finds only 1 device");
    ck_assert_fails(open_device("cuda:999"), KD_NO_DEVICE, "libcuda.so.1");
    setenv("KERNDIAL_DEVICES", "hip:1,cpu", 1);
    ck_assert_fails(api->device_info(0, &(kd_device_info){sizeof(kd_device_info)}), KD_NO_DEVICE, "hip:1");
}
END_TEST

/* Where the build has every target, a card that is no target stands in. */
START_TEST(a_card_without_kernels_is_passed_over) {
    const char *lacking = "gfx803", *arch;
    for (int i = 0; api->arch_name(i, &arch) == KD_OK; i++)
        if (!strncmp(arch, "gfx", 3) && !kd_is_built(arch))
            lacking = arch;
    setenv("KERNDIAL_HIP_LIBRARY", STUB_HIP, 1);
    setenv("STUB_ARCH", formatted("%s,gfx906", lacking), 1);
    ck_assert_fails(open_device("hip:0"), KD_UNSUPPORTED, lacking);
    ck_assert_str_eq(device_of(NULL, NULL)->id, "hip:1");
    ck_assert_str_eq(read_text("errors"), "");
    kd_device_info listed = {.size = sizeof listed};
    ck_assert_ok(api->device_info(0, &listed));
    ck_assert_str_eq(listed.id, "hip:1");
    ck_assert_ok(api->device_info(1, &listed));
    ck_assert_str_eq(listed.id, "cpu");
}
END_TEST

static const struct {
    const char *owners, *cardless, *winner;
} installations[] = {
    {"rocm/lib/libamdhip64.so.5", "none", "of rocm/lib/libamdhip64.so.5"},
    {"rocm/lib/libamdhip64.so", "none", "of rocm/lib/libamdhip64.so,"},
    {"rocm/lib/libamdhip64.so.6", "rocm/", "of distribution/libamdhip64.so.7"},
    {"distribution/libamdhip64.so.5", "so.7", "of distribution/libamdhip64.so.5"},
};

/* In a new process, as the loader reads its path only once. */
START_TEST(the_owners_rocm_comes_first_and_a_runtime_without_a_card_gives_way) {
    copy_library(STUB_HIP, "distribution/libamdhip64.so.7");
    copy_library(STUB_HIP, installations[_i].owners);
    setenv("LD_LIBRARY_PATH", "distribution", 1);
    setenv("ROCM_PATH", "rocm", 1);
    setenv("STUB_ARCH", "gfx906", 1);
    setenv("STUB_CARDLESS", installations[_i].cardless, 1);
    pid_t child = fork();
    if (!child && freopen("devices", "w", stdout))
        _exit(execl(KD_CLI_PATH, "kerndial", "devices", NULL));
    expect_success(child);
    ck_assert_has(read_text("devices"), installations[_i].winner);
}
END_TEST

START_TEST(the_runtime_that_the_host_has_loaded_comes_before_any_other) {
    copy_library(STUB_HIP, "rocm/lib/libamdhip64.so.7");
    setenv("ROCM_PATH", "rocm", 1);
    setenv("STUB_ARCH", "gfx906", 1);
    ck_assert(dlopen(STUB_HIP, RTLD_NOW | RTLD_LOCAL));
    ck_assert_str_eq(device_of(NULL, NULL)->runtime, "libamdhip64.so.6");
}
END_TEST

START_TEST(a_runtime_that_would_drop_kernels_from_a_graph_captures_nothing) {
    setenv("KERNDIAL_HIP_LIBRARY", STUB_HIP, 1);
    setenv("STUB_ARCH", "gfx906", 1);
    setenv("STUB_VERSION", _i ? "50530202" : "50422803", 1);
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
    setenv("KERNDIAL_HIP_LIBRARY", STUB_HIP, 1);
    setenv("STUB_ARCH", "gfx906", 1);
    kd_context *context = kd_test_context("hip:0", NULL);
    ck_assert_ok(api->stream_synchronize(context, NULL));
    setenv("STUB_FAULTED", "1", 1);
    ck_assert_fails(api->stream_synchronize(context, NULL), KD_DEVICE_LOST, "the device is lost");
    api->context_destroy(context);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("guest-runtimes", &suite);
    hide_real_cards();
    tcase_add_loop_test(tests, a_default_context_on_the_cpu_says_why_in_one_line, 0, COUNT(unusable));
    tcase_add_loop_test(tests, whoever_asks_for_the_cpu_is_told_nothing, 0, 2);
    tcase_add_test(tests, a_card_that_is_not_there_is_no_device);
    if (kd_is_built("gfx906")) {
        tcase_add_test(tests, a_card_without_kernels_is_passed_over);
        tcase_add_loop_test(tests, the_owners_rocm_comes_first_and_a_runtime_without_a_card_gives_way, 0,
                            COUNT(installations));
        tcase_add_test(tests, the_runtime_that_the_host_has_loaded_comes_before_any_other);
        tcase_add_loop_test(tests, a_runtime_that_would_drop_kernels_from_a_graph_captures_nothing, 0, 2);
        tcase_add_test(tests, an_error_that_cannot_be_cleared_means_a_lost_device);
    }
    return suite;
}
