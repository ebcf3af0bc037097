/* Several cards, graphs, threads and copies of the plugin, side by side in one process. */
#include "cards.h"
#include "visit.h"

#include <pthread.h>
#include <unistd.h>

enum { M = 64, N = 64, K = 256 };

/* The product of two matrices whose elements are all `value`, on a stream of its own. */
typedef struct product {
    kd_context *context;
    kd_stream stream;
    void *codes, *results, *workspace;
    kd_graph *graph;
    kd_choice choice;
    int value;
    bool right;
} product;

static const uint64_t workspace_bytes = 1 << 18;

static product product_create(kd_context *context, int value) {
    product p = {context, .choice.size = sizeof p.choice, .value = value};
    ck_assert_ok(api->stream_create(context, &p.stream));
    p.codes = kd_test_allocate(context, M * K);
    p.results = kd_test_allocate(context, sizeof(int32_t[M * N]));
    p.workspace = kd_test_allocate(context, workspace_bytes);
    ck_assert_ok(api->fill(context, p.codes, value, M * K, p.stream));
    ck_assert_ok(api->fill(context, p.results, 0, sizeof(int32_t[M * N]), p.stream));
    return p;
}

static void product_destroy(const product *p) {
    ck_assert_ok(api->graph_destroy(p->context, p->graph));
    ck_assert_ok(api->release(p->context, p->workspace));
    ck_assert_ok(api->release(p->context, p->results));
    ck_assert_ok(api->release(p->context, p->codes));
    ck_assert_ok(api->stream_destroy(p->context, p->stream));
}

static kd_status multiply(product *p) {
    kd_tensor codes = kd_dense(p->codes, KD_I8, 2, (int64_t[]){M, K});
    kd_tensor results = kd_dense(p->results, KD_I32, 2, (int64_t[]){M, N});
    kd_gemm_i8_args args = {.size = sizeof args, .a = &codes, .b = &codes, .c = &results};
    kd_call call = {sizeof call, p->stream, p->workspace, workspace_bytes, .choice = &p->choice};
    return api->gemm_i8(p->context, &args, &call);
}

/* Also clears the results. */
static bool holds_its_results(const product *p) {
    int32_t results[M * N];
    bool right = !api->copy(p->context, results, p->results, sizeof results, p->stream) &&
                 !api->fill(p->context, p->results, 0, sizeof results, p->stream) &&
                 !api->stream_synchronize(p->context, p->stream);
    for (int i = 0; right && i < M * N; i++)
        right = results[i] == K * p->value * p->value;
    return right;
}

START_TEST(contexts_on_two_architectures_each_use_their_own_kernels) {
    write_text("gfx906.yaml", GEMM_RULES("gfx906") "    - use: dl_128x128\n");
    write_text("gfx908.yaml", GEMM_RULES("gfx908") "    - use: mfma_64x64\n");
    product cards[] = {product_create(kd_test_context(CARD, "."), 1),
                       product_create(kd_test_context("sim:gfx908", "."), 2)};
    for (int turn = 0; turn < 4; turn++) {
        kdsim_counts counts;
        kdsim_get_api()->start_counting(0);
        ck_assert_ok(multiply(&cards[turn % 2]));
        kdsim_get_api()->summed_counts(&counts);
        ck_assert(holds_its_results(&cards[turn % 2]));
        ck_assert_str_eq(cards[turn % 2].choice.kernel, turn % 2 ? "mfma_64x64" : "dl_128x128");
        ck_assert_int_eq(counts.total.instructions[KDSIM_MATRIX] > 0, turn % 2);
    }
    for (int i = 0; i < 2; i++) {
        product_destroy(&cards[i]);
        api->context_destroy(cards[i].context);
    }
    expect_no_live_objects();
}
END_TEST

static void *replay(void *argument) {
    product *p = argument;
    p->right = true;
    for (int i = 0; i < 4; i++)
        p->right &= !api->graph_launch(p->context, p->graph, p->stream) && holds_its_results(p);
    return NULL;
}

START_TEST(first_calls_are_captured_and_their_graphs_replay_at_once) {
    write_text("gfx906.yaml", GEMM_RULES("gfx906") "    - {use: dl_128x128, params: {split_k: 2}}\n");
    kd_context *context = _i ? kd_test_context(CARD, ".") : kd_test_context("cpu", NULL);
    product both[] = {product_create(context, 1), product_create(context, 3)};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        ck_assert_ok(api->capture_begin(context, both[i].stream));
        ck_assert_ok(multiply(&both[i]));
        ck_assert_ok(api->capture_end(context, both[i].stream, &both[i].graph));
        ck_assert(!holds_its_results(&both[i]));
        ck_assert(!_i || both[i].choice.workspace_bytes);
    }
    for (int i = 0; i < 2; i++)
        ck_assert(!pthread_create(&threads[i], NULL, replay, &both[i]));
    for (int i = 0; i < 2; i++) {
        ck_assert(!pthread_join(threads[i], NULL) && both[i].right);
        product_destroy(&both[i]);
    }
    api->context_destroy(context);
}
END_TEST

START_TEST(a_capture_outlasts_another_context) {
    kd_context *context = kd_test_context(CARD, NULL);
    product own = product_create(context, 1);
    ck_assert_ok(api->capture_begin(context, own.stream));
    api->context_destroy(kd_test_context(CARD, NULL));
    ck_assert_ok(multiply(&own));
    ck_assert_ok(api->capture_end(context, own.stream, &own.graph));
    replay(&own);
    ck_assert(own.right);
    product_destroy(&own);
    api->context_destroy(context);
}
END_TEST

static kd_plugin open_copy(const char *path) {
    kd_plugin plugin;
    copy_library(KD_PLUGIN_PATH, path);
    ck_assert_msg(kd_plugin_open(&plugin, path), "%s", plugin.error);
    return plugin;
}

static void close_copy(kd_plugin *plugin, const char *path) {
    kd_plugin_close(plugin);
    ck_assert(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
}

START_TEST(one_copy_of_the_plugin_outlives_another) {
    setenv("KERNDIAL_HIP_LIBRARY", KD_BUILD_DIR "/libkerndial-sim.so", 1);
    const char *device = _i ? "hip:1" : "cpu";
    kd_plugin other = open_copy("./other.so");
    product ours = product_create(kd_test_context(device, NULL), 2);
    ck_assert_ptr_ne(other.api, api);
    ck_assert_int_eq(visit(&(itinerary){other.api, device}), 0);
    close_copy(&other, "./other.so");
    ck_assert_ok(multiply(&ours));
    ck_assert(holds_its_results(&ours));
    product_destroy(&ours);
    api->context_destroy(ours.context);
}
END_TEST

static pthread_barrier_t meeting;

static void *use_and_linger(void *argument) {
    const kd_api *copy = argument;
    visit(&(itinerary){copy, "cpu"});
    ck_assert(copy->softmax(NULL, NULL, NULL) != KD_OK && *copy->last_error());
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return NULL;
}

START_TEST(a_thread_may_exit_and_the_process_fork_after_dlclose) {
    kd_plugin plugin = open_copy("./copy.so");
    pthread_t thread;
    pthread_barrier_init(&meeting, NULL, 2);
    ck_assert(!pthread_create(&thread, NULL, use_and_linger, (void *)plugin.api));
    pthread_barrier_wait(&meeting);
    close_copy(&plugin, "./copy.so");
    pthread_barrier_wait(&meeting);
    ck_assert(!pthread_join(thread, NULL));
    pid_t child = fork();
    if (!child)
        _exit(0);
    expect_success(child);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_simulated_suite("guest-lifecycle", &suite);
    if (kd_is_built("gfx908"))
        tcase_add_test(tests, contexts_on_two_architectures_each_use_their_own_kernels);
    tcase_add_loop_test(tests, first_calls_are_captured_and_their_graphs_replay_at_once, 0, 2);
    tcase_add_test(tests, a_capture_outlasts_another_context);
    tcase_add_loop_test(tests, one_copy_of_the_plugin_outlives_another, 0, 2);
    tcase_add_test(tests, a_thread_may_exit_and_the_process_fork_after_dlclose);
    return suite;
}
