/* A bad call of a layer op is refused with a message that names the cause, and writes nothing. */
#include "support/suite.h"

#include <math.h>

enum { PLACES = 5, PLACE_BYTES = 2048 };

static kd_context *context;
static _Alignas(16) uint8_t memory[PLACES][PLACE_BYTES];

static kd_tensor *dense_in(kd_tensor *tensor, int place, int32_t dtype, int rank, const int64_t *shape) {
    *tensor = kd_dense(memory[place], dtype, rank, shape);
    return tensor;
}

#define TENSOR(place, dtype, ...)                                                               \
    dense_in(&(kd_tensor){0}, place, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
             (int64_t[]){__VA_ARGS__})
#define X TENSOR(0, KD_F32, 4, 64)
#define Y TENSOR(1, KD_F32, 4, 64)
#define CODES TENSOR(2, KD_I8, 4, 64)
#define SCALES TENSOR(3, KD_F32, 4, 2)
#define PER_ROW TENSOR(4, KD_I32, 4)

static void assert_refused(kd_status status, const char *words) {
    ck_assert_fails(status, KD_INVALID_ARGUMENT, words);
    const uint8_t *bytes = (const uint8_t *)memory;
    ck_assert(bytes[0] == 1 && !memcmp(bytes, bytes + 1, sizeof memory - 1));
}

#define CALL(op, ...) \
    kd_test_api()->op(context, &(kd_##op##_args){.size = sizeof(kd_##op##_args), __VA_ARGS__}, NULL)

static void set_up(void) {
    memset(memory, 1, sizeof memory);
    context = kd_test_context("cpu", NULL);
}

static void tear_down(void) {
    kd_test_api()->context_destroy(context);
}

START_TEST(norm) {
    kd_tensor scalar = {memory[0], KD_F32};
    assert_refused(CALL(norm, .x = &scalar, .y = &scalar), "x has shape []");
    assert_refused(CALL(norm, .x = X, .y = TENSOR(1, KD_F32, 4, 32)), "y has shape [4, 32]");
    assert_refused(CALL(norm, .x = X, .y = Y, .weight = TENSOR(2, KD_F32, 63)), "weight has shape [63]");
    assert_refused(CALL(norm, .x = X, .y = Y, .bias = TENSOR(2, KD_F32, 4, 64)), "bias has shape [4, 64]");
    assert_refused(CALL(norm, .x = X, .y = Y, .weight = TENSOR(1, KD_F32, 64)), "y overlaps weight");
    assert_refused(CALL(norm, .x = X, .y = Y, .eps = -1), "eps");
    assert_refused(CALL(norm, .x = X, .y = Y, .eps = NAN), "eps");
    ck_assert_ok(CALL(norm, .x = X, .y = Y, .q = CODES, .q_scale = SCALES));
}
END_TEST

START_TEST(codes) {
    kd_tensor *spaced = CODES;
    spaced->strides[0] = 128;
    assert_refused(CALL(norm, .x = X, .y = Y, .q = CODES), "q_scale is NULL");
    assert_refused(CALL(norm, .x = X, .y = Y, .q_scale = SCALES), "q is NULL");
    assert_refused(CALL(norm, .x = X, .y = Y, .q = spaced, .q_scale = SCALES), "q has stride 128");
    assert_refused(CALL(norm, .x = X, .y = Y, .q = CODES, .q_scale = TENSOR(3, KD_F32, 4)),
                   "q_scale has shape [4]");
    assert_refused(CALL(elementwise, .a = TENSOR(0, KD_F32, 48), .y = TENSOR(1, KD_F32, 48),
                        .q = TENSOR(2, KD_I8, 48), .q_scale = TENSOR(3, KD_F32, 1)),
                   "multiple of 32");
    kd_tensor *column = TENSOR(3, KD_F32, 4, 1); /* only y may be b */
    assert_refused(CALL(elementwise, .a = TENSOR(0, KD_F32, 4, 32), .b = column,
                        .y = TENSOR(1, KD_F32, 4, 32), .q = TENSOR(2, KD_I8, 4, 32), .q_scale = column,
                        .op = KD_ELEMENTWISE_MUL),
                   "q_scale overlaps b");
}
END_TEST

START_TEST(elementwise) {
    assert_refused(CALL(elementwise, .a = X, .y = Y, .op = KD_ELEMENTWISE_ADD), "b is NULL");
    assert_refused(CALL(elementwise, .a = X, .b = X, .y = Y), "op=copy takes none");
    assert_refused(CALL(elementwise, .a = X, .b = TENSOR(2, KD_F32, 32), .y = Y, .op = KD_ELEMENTWISE_MUL),
                   "b has shape [32]");
    assert_refused(CALL(elementwise, .a = X, .y = TENSOR(0, KD_F16, 4, 64)), "y overlaps a");
    ck_assert_ok(CALL(elementwise, .a = X, .b = Y, .y = Y, .op = KD_ELEMENTWISE_ADD));
}
END_TEST

START_TEST(rope) {
    assert_refused(CALL(rope, .x = X, .y = Y), "positions is NULL");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = TENSOR(4, KD_I32, 4, 1)),
                   "positions has shape [4, 1]");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .dims = 31), "dims is 31");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .dims = 66), "dims is 66");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .dims = -2), "dims is -2");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .divisors = TENSOR(2, KD_F32, 64)),
                   "must be [32]");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .base = -1), "base");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .yarn_high = INFINITY), "yarn_high");
    ck_assert_ok(CALL(rope, .x = X, .y = X, .positions = PER_ROW));
}
END_TEST

START_TEST(gather_and_scatter) {
    assert_refused(CALL(gather, .x = TENSOR(0, KD_F32, 4, 32), .y = Y, .indices = PER_ROW),
                   "x has shape [4, 32]");
    assert_refused(CALL(gather, .x = X, .y = TENSOR(1, KD_F32, 64), .indices = PER_ROW), "y has shape [64]");
    assert_refused(CALL(gather, .x = X, .y = Y, .indices = TENSOR(4, KD_F32, 4)), "indices has dtype f32");
    assert_refused(CALL(scatter, .x = X, .y = Y, .indices = TENSOR(4, KD_I64, 3)), "indices has shape [3]");
    assert_refused(CALL(scatter, .x = X, .y = X, .indices = PER_ROW), "y overlaps x");
    memset(memory[4], 0, PLACE_BYTES);
    ck_assert_ok(CALL(scatter, .x = X, .y = TENSOR(1, KD_F16, 9, 64), .indices = PER_ROW));
}
END_TEST

START_TEST(gemm_float) {
    assert_refused(CALL(gemm_float, .a = X, .b = CODES, .c = TENSOR(1, KD_F32, 4, 4)), "b has dtype i8");
    assert_refused(CALL(gemm_float, .a = X, .b = TENSOR(2, KD_F16, 4, 32), .c = TENSOR(1, KD_F32, 4, 4)),
                   "K = 64");
    assert_refused(CALL(gemm_float, .a = X, .b = X, .c = Y), "c has shape [4, 64]");
    assert_refused(CALL(gemm_float, .a = X, .b = X, .c = TENSOR(0, KD_F32, 4, 4)), "c overlaps a");
    ck_assert_ok(CALL(gemm_float, .a = X, .b = X, .c = TENSOR(1, KD_F32, 4, 4)));
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite = suite_create("layer-refusals");
    TCase *refusals = tcase_create("refusals");
    tcase_add_checked_fixture(refusals, set_up, tear_down);
    tcase_add_test(refusals, norm);
    tcase_add_test(refusals, codes);
    tcase_add_test(refusals, elementwise);
    tcase_add_test(refusals, rope);
    tcase_add_test(refusals, gather_and_scatter);
    tcase_add_test(refusals, gemm_float);
    suite_add_tcase(suite, refusals);
    return suite;
}
