/* How calls become problems, and which views count as overlapping. Dry runs need no memory behind a
 * pointer. */
#include "support/suite.h"

#include <stdbool.h>

static kd_context *context;
static kd_choice choice = {.size = sizeof choice};
static const kd_call dry_run = {.size = sizeof dry_run, .choice = &choice, .flags = KD_CALL_DRY_RUN};
static _Alignas(16) char memory[4096];

static void open_context(void) {
    kd_context_options options = {.size = sizeof options, .arch = "gfx906"};
    ck_assert_ok(kd_test_api()->context_create(&options, &context));
}

static void close_context(void) {
    kd_test_api()->context_destroy(context);
}

/* Far enough apart for any tensor here. */
static void *region(uintptr_t number) {
    return (void *)(number << 40); /* NOLINT(performance-no-int-to-ptr) */
}

#define DENSE(number, dtype, ...)                                                       \
    kd_dense(region(number), dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
             (int64_t[]){__VA_ARGS__})

#define assert_problem_has(text) \
    ck_assert_msg(strstr(choice.problem, text), "%s lacks %s", choice.problem, text)

static const struct {
    kd_tensor x; /* y is the same view of other memory */
    uint32_t axes;
    const char *sizes, *layout;
} row_cases[] = {
    {{NULL, KD_F32, 3, {2, 3, 8}, {24, 8, 1}}, 0, "rows=6 cols=8 inner=1", "layout=aligned"},
    {{NULL, KD_F32, 2, {6, 7}, {7, 1}}, 0, "rows=6 cols=7 inner=1", "layout=dense"},
    {{NULL, KD_F32, 4, {2, 3, 4, 5}, {60, 20, 5, 1}}, KD_AXIS(1), "rows=2 cols=3 inner=20", "layout=aligned"},
    {{NULL, KD_F32, 4, {2, 3, 4, 5}, {60, 20, 5, 1}}, 0xe, "rows=2 cols=60 inner=1", "layout=aligned"},
    {{NULL, KD_F32, 4, {2, 3, 4, 5}, {60, 20, 5, 1}}, 0xa, "rows=8 cols=15 inner=1", "layout=strided"},
    {{NULL, KD_F32, 2, {8, 6}, {1, 8}}, KD_AXIS(0), "rows=6 cols=8 inner=1", "layout=aligned"},
    {{NULL, KD_F32, 2, {8, 6}, {1, 8}}, KD_AXIS(1), "rows=1 cols=6 inner=8", "layout=aligned"},
    {{NULL, KD_F32, 2, {4, 8}, {16, 2}}, 0, "rows=4 cols=8 inner=1", "layout=strided"},
    {{NULL, KD_F32, 2, {1, 8}, {-5, 1}}, 0, "rows=1 cols=8 inner=1", "layout=aligned"},
    {{NULL, KD_F32, 0}, 0, "rows=1 cols=1 inner=1", "layout=aligned"},
};

START_TEST(row_ops_are_reduced_to_rows_cols_and_inner) {
    kd_tensor x = row_cases[_i].x, y = x;
    x.data = region(1);
    y.data = region(2);
    kd_softmax_args args = {.size = sizeof args, .x = &x, .y = &y, .axes = row_cases[_i].axes};
    ck_assert_ok(kd_test_api()->softmax(context, &args, &dry_run));
    assert_problem_has(row_cases[_i].sizes);
    assert_problem_has(row_cases[_i].layout);
}
END_TEST

START_TEST(batches_that_share_b_become_rows) {
    kd_tensor a = DENSE(1, KD_I8, 3, 5, 64), b = DENSE(2, KD_I8, 16, 64), c = DENSE(3, KD_F32, 3, 5, 16);
    kd_tensor a_scale = DENSE(4, KD_F32, 3, 5);
    kd_gemm_i8_args args = {.size = sizeof args, .a = &a, .b = &b, .c = &c, .a_scale = &a_scale};
    ck_assert_ok(kd_test_api()->gemm_i8(context, &args, &dry_run));
    assert_problem_has("m=15 n=16 k=64 batch=1 scales=row");

    a_scale = DENSE(4, KD_F32, 5); /* repeats with each batch, so no one stride walks it */
    ck_assert_ok(kd_test_api()->gemm_i8(context, &args, &dry_run));
    assert_problem_has("m=5 n=16 k=64 batch=3 scales=row");

    a_scale = DENSE(4, KD_F32, 3, 5, 2);
    b = DENSE(2, KD_I8, 3, 16, 64);
    ck_assert_ok(kd_test_api()->gemm_i8(context, &args, &dry_run));
    assert_problem_has("m=5 n=16 k=64 batch=3 scales=32");
}
END_TEST

/* With N = K / 32, this could pass for block scales. */
START_TEST(a_row_vector_is_not_taken_for_block_scales) {
    kd_tensor a = DENSE(1, KD_I8, 2, 128), b = DENSE(2, KD_I8, 4, 128), c = DENSE(3, KD_F32, 2, 4);
    kd_tensor b_scale = DENSE(4, KD_F32, 1, 4);
    kd_gemm_i8_args args = {.size = sizeof args, .a = &a, .b = &b, .c = &c, .b_scale = &b_scale};
    ck_assert_fails(kd_test_api()->gemm_i8(context, &args, &dry_run), KD_INVALID_ARGUMENT,
                    "b_scale has shape [1, 4]");
}
END_TEST

START_TEST(the_workspace_may_not_overlap_a_tensor) {
    kd_tensor x = DENSE(1, KD_F32, 64), y = DENSE(2, KD_F32, 64);
    kd_call call = dry_run;
    call.workspace = (char *)y.data - 1024;
    call.workspace_bytes = 1024;
    kd_gelu_args args = {.size = sizeof args, .x = &x, .y = &y};
    ck_assert_ok(kd_test_api()->gelu(context, &args, &call));
    call.workspace_bytes++;
    ck_assert_fails(kd_test_api()->gelu(context, &args, &call), KD_INVALID_ARGUMENT, "workspace overlaps y");
}
END_TEST

static int draw(uint64_t *state, int limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)(*state >> 33) % limit;
}

static kd_tensor draw_view(uint64_t *state, const int64_t *shape) {
    int32_t dtype = draw(state, 2) ? KD_F32 : KD_F16;
    kd_tensor view = kd_dense(memory + draw(state, 40) * kd_dtype_bits(dtype) / 8, dtype, 3, shape);
    for (int axis = 0; axis < 3; axis++)
        view.strides[axis] = draw(state, 24);
    return view;
}

/* Adds 1 for each element that covers a byte. */
static void count_bytes(const kd_tensor *view, uint8_t *counts) {
    int64_t width = kd_dtype_bits(view->dtype) / 8;
    for (int64_t i = 0; i < view->shape[0]; i++)
        for (int64_t j = 0; j < view->shape[1]; j++)
            for (int64_t k = 0; k < view->shape[2] * width; k++)
                counts[(char *)view->data - memory + k % width +
                       width *
                           (i * view->strides[0] + j * view->strides[1] + k / width * view->strides[2])]++;
}

START_TEST(overlap_is_judged_as_by_marking_every_byte) {
    uint64_t state = 1;
    int verdicts[2] = {0};
    for (int round = 0; round < 20000; round++) {
        int64_t shape[] = {1 + draw(&state, 3), 1 + draw(&state, 3), 1 + draw(&state, 4)};
        kd_tensor mask = draw_view(&state, shape), y = draw_view(&state, shape),
                  x = kd_dense(region(1), KD_F32, 3, shape);
        uint8_t read[sizeof memory] = {0}, written[sizeof memory] = {0};
        count_bytes(&mask, read);
        count_bytes(&y, written);
        bool overlaps = false;
        for (size_t at = 0; at < sizeof memory; at++)
            overlaps |= written[at] > 1 || (written[at] && read[at]);

        kd_softmax_args args = {.size = sizeof args, .x = &x, .y = &y, .mask = &mask};
        if (kd_test_api()->softmax(context, &args, &dry_run) != (overlaps ? KD_INVALID_ARGUMENT : KD_OK))
            ck_abort_msg("round %d: the views %s", round, overlaps ? "overlap" : "do not overlap");
        verdicts[overlaps]++;
    }
    ck_assert(verdicts[0] > 5000 && verdicts[1] > 5000);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite = suite_create("views");
    TCase *tests = tcase_create("views");
    tcase_add_checked_fixture(tests, open_context, close_context);
    tcase_add_loop_test(tests, row_ops_are_reduced_to_rows_cols_and_inner, 0,
                        sizeof row_cases / sizeof *row_cases);
    tcase_add_test(tests, batches_that_share_b_become_rows);
    tcase_add_test(tests, a_row_vector_is_not_taken_for_block_scales);
    tcase_add_test(tests, the_workspace_may_not_overlap_a_tensor);
    tcase_add_test(tests, overlap_is_judged_as_by_marking_every_byte);
    suite_add_tcase(suite, tests);
    return suite;
}
