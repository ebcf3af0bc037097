/* Nothing is left behind: not by many visits, and not when each allocation of a visit fails in turn. */
#include "cards.h"
#include "counting_malloc.h"
#include "visit.h"

/* The C library may add an arena or a stack when threads happen to overlap. A leak would add one a cycle. */
enum { SPARE_MAPPINGS = 16, CYCLES = 100 };

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count++;
    fclose(maps);
    return count;
}

static void open_use_and_close(const char *device) {
    kd_plugin plugin;
    ck_assert_msg(kd_plugin_open(&plugin, "./copy.so"), "%s", plugin.error);
    ck_assert_int_eq(visit(&(itinerary){plugin.api, device}), 0);
    kd_plugin_close(&plugin);
}

START_TEST(a_hundred_cycles_leak_no_memory_thread_or_descriptor) {
    const char *device = _i ? "hip:1" : "cpu";
    setenv("KERNDIAL_HIP_LIBRARY", KD_BUILD_DIR "/libkerndial-sim.so", 1);
    setenv("KERNDIAL_WATCH", "1", 1);
    setenv("KERNDIAL_CONFIG", KD_SOURCE_DIR "/configs", 1);
    copy_library(KD_PLUGIN_PATH, "copy.so");
    int descriptors = count_entries("/proc/self/fd");
    for (int cycle = 0; cycle < 3; cycle++) /* the C library keeps stacks and tables for next time */
        open_use_and_close(device);
    int mappings = count_mappings();
    long blocks = live_blocks();
    for (int cycle = 0; cycle < CYCLES; cycle++)
        open_use_and_close(device);

    long blocks_after = live_blocks();
    ck_assert_int_le(blocks_after, blocks);
    ck_assert_int_le(count_mappings(), mappings + SPARE_MAPPINGS);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
    AWAIT(count_entries("/proc/self/task") == 1); /* a joined thread can linger there for a moment */
    ck_assert(!dlopen("./copy.so", RTLD_NOW | RTLD_NOLOAD));
    expect_no_live_objects();
}
END_TEST

static struct {
    const char *function;
    long failed; /* its allocations up to this one have failed once */
} progress[64];
static const char *only_library;
static long injected;

static long *progress_of(const char *function) {
    int i = 0;
    while (progress[i].function && strcmp(progress[i].function, function) != 0)
        i++;
    progress[i].function = function;
    return &progress[i].failed;
}

static void fail_the_next_one(const char *function) {
    fail_allocation(*progress_of(function) + 1, only_library);
}

static void check_call(const char *function, kd_status status) {
    bool failed = stop_failing();
    *progress_of(function) += failed;
    injected += failed;
    const char *message = api->last_error();
    if (status != KD_OK)
        ck_assert_msg(
            status == KD_OUT_OF_MEMORY && (strstr(message, "memory") || strstr(message, "allocate")),
            "allocation %ld of %s gave status %d: %s", *progress_of(function), function, status, message);
}

/* On the CPU, the C library's allocations for the plugin fail too. On a card, the simulator's would with
 * them. */
START_TEST(a_failed_allocation_is_told_and_leaves_a_working_context_and_no_leak) {
    itinerary plan = {api, _i ? CARD : "cpu", .with_files = true};
    only_library = _i ? KD_PLUGIN_PATH : NULL;
    visit(&plan);
    api->last_error(); /* the thread's message is allocated on first use, and stays */
    plan.retries = 100000, plan.before = fail_the_next_one, plan.after = check_call;
    int descriptors = count_entries("/proc/self/fd"), told = 0;
    long blocks = live_blocks();
    for (long before = -1; injected != before;) {
        before = injected;
        told += visit(&plan);
    }
    long blocks_after = live_blocks();
    ck_assert_int_le(blocks_after, blocks);
    ck_assert_int_gt(told, 100);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
    ck_assert_int_eq(count_entries("."), 0);
    expect_no_live_objects();
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_simulated_suite("guest-heap", &suite);
    if (!*KD_SANITIZE) /* whose quarantine keeps mapping memory */
        tcase_add_loop_test(tests, a_hundred_cycles_leak_no_memory_thread_or_descriptor, 0, 2);
    tcase_add_loop_test(tests, a_failed_allocation_is_told_and_leaves_a_working_context_and_no_leak, 0, 2);
    return suite;
}
