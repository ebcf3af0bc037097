/* A bad call of a layer op, or of one on block formats, is refused with a message that names the cause, and
 * writes nothing. */
#include "support/suite.h"

#include <math.h>

enum { PLACES = 7, PLACE_BYTES = 2048 };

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

START_TEST(q_and_q_scale) {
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
    assert_refused(CALL(elementwise, .a = X, .y = Y, .op = KD_ELEMENTWISE_DIV), "op=div needs it");
    assert_refused(CALL(elementwise, .a = X, .y = Y, .op = KD_ELEMENTWISE_CLAMP), "needs low < high");
    assert_refused(CALL(elementwise, .a = X, .y = Y, .op = KD_ELEMENTWISE_CLAMP, .high = NAN),
                   "needs low < high");
    assert_refused(CALL(elementwise, .a = X, .y = Y, .op = KD_ELEMENTWISE_RELU, .high = 6), "high is given");
    assert_refused(CALL(elementwise, .a = X, .y = Y, .op = KD_ELEMENTWISE_EXP, .shift = 1), "shift is given");
    assert_refused(CALL(elementwise, .a = X, .y = Y, .slope = 1), "slope is given");
    assert_refused(
        CALL(elementwise, .a = X, .b = X, .y = Y, .op = KD_ELEMENTWISE_SWIGLU_CLAMP, .slope = -1, .high = 7),
        "slope must not be negative");
    assert_refused(CALL(elementwise, .a = TENSOR(0, KD_I32, 4, 64), .y = Y, .op = KD_ELEMENTWISE_ABS),
                   "a has dtype i32");
    assert_refused(CALL(elementwise, .a = X, .y = TENSOR(1, KD_I32, 4, 64), .q = CODES, .q_scale = SCALES),
                   "y has dtype i32");
    ck_assert_ok(CALL(elementwise, .a = X, .b = Y, .y = Y, .op = KD_ELEMENTWISE_ADD));
}
END_TEST

START_TEST(softmax) {
    assert_refused(CALL(softmax, .x = X, .y = Y, .slopes = TENSOR(2, KD_F32, 4, 1)), "no mask");
    assert_refused(CALL(softmax, .x = X, .y = Y, .sinks = TENSOR(2, KD_F32, 64)), "sinks has shape [64]");
    ck_assert_ok(CALL(softmax, .x = X, .y = Y, .axes = KD_AXIS(0), .sinks = TENSOR(2, KD_F32, 64)));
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
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .offset = 3), "offset is 3");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .offset = 66), "offset is 66");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .dims = 64, .offset = 2), "dims is 64");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = PER_ROW, .section_h = 2), "mrope is none");
    const kd_tensor *three = TENSOR(4, KD_I32, 4, 3), *four = TENSOR(4, KD_I32, 4, 4);
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = four, .mrope = KD_MROPE_CHUNKED), "have 0 pairs");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = four, .mrope = KD_MROPE_VISION, .section_w = -1),
                   "section_w");
    assert_refused(CALL(rope, .x = X, .y = Y, .positions = three, .mrope = KD_MROPE_VISION, .section_t = 1),
                   "positions has shape [4, 3]");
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

static kd_tensor *changed(kd_tensor *tensor, int shift, int axis, int64_t stride) {
    tensor->data = (char *)tensor->data + shift;
    tensor->strides[axis] = stride;
    return tensor;
}

/* Four rows of two blocks. */
#define BYTES(place, ...) TENSOR(place, KD_U8, __VA_ARGS__)
#define NIBBLES BYTES(4, 4, 32)
#define FIFTH_BITS BYTES(5, 4, 8)
#define F16_SCALES BYTES(6, 4, 4)

/* Each op must refuse these planes of [4, 64] weights. */
static void refuse_planes(int32_t format, const kd_tensor *codes, const kd_tensor *extra,
                          const kd_tensor *scales, const char *words) {
    kd_format_info info = {sizeof info, .block_bytes = 1};
    kd_test_api()->format_info(format, &info);
    assert_refused(CALL(repack, BYTES(0, 4, 2 * (int64_t)info.block_bytes), codes, extra, scales, format),
                   words);
    assert_refused(
        CALL(gather_quant, codes, extra, scales, .indices = TENSOR(0, KD_I32, 4), .y = Y, .format = format),
        words);
    assert_refused(
        CALL(gemm_quant, CODES, SCALES, codes, extra, scales, .c = TENSOR(1, KD_F32, 4, 4), .format = format),
        words);
}

START_TEST(planes) {
    refuse_planes(99, NIBBLES, NULL, F16_SCALES, "format has the unknown value 99");
    refuse_planes(KD_Q8_0, NIBBLES, NULL, F16_SCALES, "codes has shape [4, 32], but it needs 64 bytes");
    refuse_planes(KD_Q4_1, NIBBLES, NULL, F16_SCALES, "scales has shape [4, 4], but it needs 8 bytes");
    refuse_planes(KD_Q4_0, NIBBLES, NULL, BYTES(6, 1, 4), "scales has shape [1, 4]");
    refuse_planes(KD_Q4_0, NIBBLES, NULL, BYTES(6, 16), "scales has shape [16]");
    refuse_planes(KD_Q5_0, NIBBLES, NULL, F16_SCALES, "extra is NULL, but q5_0 needs it");
    refuse_planes(KD_Q4_0, NIBBLES, FIFTH_BITS, F16_SCALES, "extra is given, but q4_0 has none");
    refuse_planes(KD_Q4_0, changed(NIBBLES, 8, 0, 32), NULL, F16_SCALES, "codes must be multiples of 16");
    refuse_planes(KD_Q5_0, NIBBLES, changed(FIFTH_BITS, 0, 0, 10), F16_SCALES,
                  "extra must be multiples of 4");
    refuse_planes(KD_Q4_0, NIBBLES, NULL, changed(F16_SCALES, 1, 0, 4), "scales must be multiples of 2");
    refuse_planes(KD_Q4_0, NIBBLES, NULL, changed(changed(F16_SCALES, 0, 0, 8), 0, 1, 2), "it must be dense");
}
END_TEST

START_TEST(planes_out_of_step) {
    const kd_tensor *apart = changed(F16_SCALES, 0, 0, 6), *c = TENSOR(1, KD_F32, 4, 4);
    assert_refused(CALL(gemm_quant, CODES, SCALES, NIBBLES, NULL, apart, .c = c, .format = KD_Q4_0),
                   "scales has stride 6 on axis 0");
    assert_refused(CALL(repack, BYTES(0, 4, 36), NIBBLES, NULL, apart, KD_Q4_0), "without gaps");
    assert_refused(CALL(gather_quant, BYTES(4, 2, 2, 32), NULL, changed(BYTES(6, 2, 2, 4), 0, 0, 10),
                        .indices = TENSOR(0, KD_I32, 2), .y = TENSOR(1, KD_F32, 2, 2, 64), .format = KD_Q4_0),
                   "scales has stride 10 on axis 0");
    ck_assert_ok(
        CALL(gemm_quant, CODES, SCALES, changed(NIBBLES, 0, 0, 48), NULL, apart, .c = c, .format = KD_Q4_0));
}
END_TEST

START_TEST(rows_of_blocks) {
    const kd_tensor *c = TENSOR(1, KD_F32, 4, 4);
    assert_refused(CALL(repack, BYTES(0, 4, 37), NIBBLES, NULL, F16_SCALES, KD_Q4_0),
                   "q4_0 needs rows of whole blocks of 18 bytes");
    assert_refused(CALL(repack, BYTES(0, 3, 36), NIBBLES, NULL, F16_SCALES, KD_Q4_0),
                   "codes has shape [4, 32]");
    assert_refused(CALL(gather_quant, NIBBLES, NULL, F16_SCALES, .indices = TENSOR(0, KD_I32, 4), .y = Y,
                        .format = KD_Q4_K),
                   "q4_k needs rows of whole blocks of 256");
    assert_refused(CALL(gemm_quant, CODES, SCALES, NIBBLES, NULL, F16_SCALES, .c = c, .format = KD_Q4_K),
                   "K is 64, but q4_k needs whole blocks of 256");
    assert_refused(CALL(gemm_quant, CODES, TENSOR(3, KD_F32, 4, 1), NIBBLES, NULL, F16_SCALES, .c = c,
                        .format = KD_Q4_0),
                   "a_scale has shape [4, 1]");
    const kd_tensor *long_a = changed(changed(TENSOR(2, KD_I8, 4, (1 << 23) + 32), 0, 0, 0), 0, 1, 0);
    assert_refused(CALL(gemm_quant, long_a, SCALES, NIBBLES, NULL, F16_SCALES, .c = c, .format = KD_Q4_0),
                   "2^23");
}
END_TEST

static void refuse_codebook(int32_t format, const kd_tensor *codebook, const char *words) {
    const kd_tensor *codes = BYTES(4, 1, 64), *scales = BYTES(6, 1, 2);
    assert_refused(CALL(gather_quant, codes, NULL, scales, codebook, TENSOR(2, KD_I32, 1),
                        TENSOR(3, KD_F32, 1, 256), format),
                   words);
    assert_refused(CALL(gemm_quant, TENSOR(2, KD_I8, 1, 256), TENSOR(3, KD_F32, 1, 8), codes, NULL, scales,
                        codebook, TENSOR(5, KD_F32, 1, 1), .format = format),
                   words);
}

START_TEST(codebooks) {
    refuse_codebook(KD_IQ2_XXS, NULL, "codebook is NULL, but iq2_xxs needs it");
    refuse_codebook(KD_IQ2_XXS, BYTES(0, 1024), "that of iq2_xxs is [2048]");
    refuse_codebook(KD_IQ2_XXS, changed(BYTES(0, 2048), 4, 0, 1), "codebook must be multiples of 8");
    refuse_codebook(KD_IQ2_XXS, changed(BYTES(0, 2048), 0, 0, 0), "it must be dense");
    refuse_codebook(KD_TQ2_0, BYTES(0, 2048), "codebook is given, but tq2_0 has none");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite = suite_create("layer-refusals");
    TCase *refusals = tcase_create("refusals");
    tcase_add_checked_fixture(refusals, set_up, tear_down);
    tcase_add_test(refusals, norm);
    tcase_add_test(refusals, q_and_q_scale);
    tcase_add_test(refusals, elementwise);
    tcase_add_test(refusals, softmax);
    tcase_add_test(refusals, rope);
    tcase_add_test(refusals, gather_and_scatter);
    tcase_add_test(refusals, gemm_float);
    tcase_add_test(refusals, planes);
    tcase_add_test(refusals, planes_out_of_step);
    tcase_add_test(refusals, rows_of_blocks);
    tcase_add_test(refusals, codebooks);
    suite_add_tcase(suite, refusals);
    return suite;
}
