/* Streams, events and graphs on the CPU device. */
#include "problems.h"

START_TEST(a_replay_gives_what_the_call_gives) {
    kd_fixture f = kd_fixture_open(kd_test_api(), 2, kd_cpu_problems[_i]);
    uint64_t expected = kd_workload_rerun(f.workload, &f.call);
    kd_graph *graph;
    ck_assert_ok(f.api->stream_create(f.context, &f.call.stream));
    ck_assert_ok(f.api->capture_begin(f.context, f.call.stream));
    uint64_t untouched = kd_workload_rerun(f.workload, &f.call);
    ck_assert_ok(f.api->capture_end(f.context, f.call.stream, &graph));
    ck_assert(untouched != 0 && untouched != expected);

    memset(f.call.workspace, 0xff, f.call.workspace_bytes);
    ck_assert_ok(f.api->graph_launch(f.context, graph, NULL));
    ck_assert(kd_workload_digest(f.workload) == expected);
    ck_assert_ok(f.api->graph_destroy(f.context, graph));
    ck_assert_ok(f.api->stream_destroy(f.context, f.call.stream));
    kd_fixture_close(&f);
}
END_TEST

static const kd_api *api;
static kd_context *context;
static kd_stream stream;

static void open_stream(void) {
    api = kd_test_api();
    context = kd_test_context("cpu", NULL);
    ck_assert_ok(api->stream_create(context, &stream));
}

static void close_stream(void) {
    ck_assert_ok(api->stream_destroy(context, stream));
    api->context_destroy(context);
}

START_TEST(copies_and_fills_replay_in_order_on_present_data) {
    char from[4] = "old", to[6] = ".....";
    kd_graph *inner, *outer;
    ck_assert_ok(api->capture_begin(context, stream));
    ck_assert_ok(api->fill(context, to, '-', 5, stream));
    ck_assert_ok(api->copy(context, to + 1, from, 3, stream));
    ck_assert_ok(api->capture_end(context, stream, &inner));

    ck_assert_ok(api->capture_begin(context, stream));
    ck_assert_ok(api->graph_launch(context, inner, stream));
    ck_assert_ok(api->capture_end(context, stream, &outer));
    ck_assert_ok(api->graph_destroy(context, inner));
    ck_assert_str_eq(to, ".....");

    memcpy(from, "new", sizeof from);
    ck_assert_ok(api->graph_launch(context, outer, stream));
    ck_assert_str_eq(to, "-new-");
    ck_assert_ok(api->graph_destroy(context, outer));
}
END_TEST

START_TEST(misuse_of_a_capture_is_refused) {
    kd_graph *graph;
    ck_assert_int_eq(api->capture_begin(context, NULL), KD_INVALID_ARGUMENT);
    ck_assert_fails(api->capture_end(context, stream, &graph), KD_INVALID_ARGUMENT, "not being captured");
    ck_assert_ok(api->capture_begin(context, stream));
    ck_assert_fails(api->capture_begin(context, stream), KD_INVALID_ARGUMENT, "is being captured");
    ck_assert_fails(api->stream_synchronize(context, stream), KD_INVALID_ARGUMENT, "is being captured");
}
END_TEST

START_TEST(events_give_the_time_between_their_records) {
    kd_event *start, *end;
    double forward, backward;
    ck_assert_ok(api->event_create(context, &start));
    ck_assert_ok(api->event_create(context, &end));
    ck_assert_ok(api->event_record(context, start, stream));
    ck_assert_fails(api->event_elapsed(context, start, end, &forward), KD_INVALID_ARGUMENT, "end was never");
    ck_assert_ok(api->event_record(context, end, stream));
    ck_assert_ok(api->event_elapsed(context, start, end, &forward));
    ck_assert_ok(api->event_elapsed(context, end, start, &backward));
    ck_assert_double_ge(forward, 0);
    ck_assert_double_eq(backward, -forward);
    ck_assert_ok(api->event_destroy(context, start));
    ck_assert_ok(api->event_destroy(context, end));
}
END_TEST

Suite *kd_suite(void) {
    TCase *ops = tcase_create("ops"), *streams = tcase_create("streams");
    tcase_add_loop_test(ops, a_replay_gives_what_the_call_gives, 0, kd_cpu_problem_count);
    tcase_add_checked_fixture(streams, open_stream, close_stream);
    tcase_add_test(streams, copies_and_fills_replay_in_order_on_present_data);
    tcase_add_test(streams, misuse_of_a_capture_is_refused);
    tcase_add_test(streams, events_give_the_time_between_their_records);
    Suite *suite = suite_create("cpu graphs");
    suite_add_tcase(suite, ops);
    suite_add_tcase(suite, streams);
    return suite;
}
