/* A bad call is refused with a message that names the argument, and writes nothing. */
#include "support/suite.h"

enum { ROWS = 4, COLS = 64, TENSOR_BYTES = 4096, MOST_TENSORS = 9, FILLING = 1 };

/* A valid call of one op, to be spoilt. */
typedef struct call {
    int count;
    struct argument {
        const char *name;
        const kd_tensor **field;
        bool output;
        kd_tensor tensor;
    } tensors[MOST_TENSORS];
    struct {
        const char *name;
        int32_t *field;
    } enums[2];
    uint32_t *axes;
    kd_status (*run)(void);
} call;

static kd_context *context;
static _Alignas(16) uint8_t memory[MOST_TENSORS][TENSOR_BYTES];
static call current;

#define OP(name)                                            \
    static kd_##name##_args name;                           \
    static kd_status run_##name(void) {                     \
        (name).size = sizeof(name);                         \
        return kd_test_api()->name(context, &(name), NULL); \
    }
OP(softmax)
OP(softmax_backward)
OP(reduce)
OP(gelu)
OP(gelu_backward)
OP(quantize)
OP(gemm_i8)

static void add(const char *name, const kd_tensor **field, bool output, int32_t dtype, int64_t rows,
                int64_t cols) {
    struct argument *argument = &current.tensors[current.count];
    *argument = (struct argument){name, field, output,
                                  kd_dense(memory[current.count++], dtype, 2, (int64_t[]){rows, cols})};
    *field = &argument->tensor;
}

#define INPUT(op, name, ...) add(#name, &(op).name, false, __VA_ARGS__)
#define OUTPUT(op, name, ...) add(#name, &(op).name, true, __VA_ARGS__)

static void set_up_softmax(void) {
    softmax = (kd_softmax_args){0};
    current = (call){.run = run_softmax,
                     .axes = &softmax.axes,
                     .enums = {{"algo", &softmax.algo}, {"masked_rows", &softmax.masked_rows}}};
    INPUT(softmax, x, KD_F32, ROWS, COLS);
    OUTPUT(softmax, y, KD_F32, ROWS, COLS);
    INPUT(softmax, mask, KD_F16, ROWS, COLS);
}

static void set_up_softmax_backward(void) {
    softmax_backward = (kd_softmax_backward_args){0};
    current = (call){.run = run_softmax_backward,
                     .axes = &softmax_backward.axes,
                     .enums = {{"algo", &softmax_backward.algo}}};
    INPUT(softmax_backward, y, KD_F32, ROWS, COLS);
    INPUT(softmax_backward, dy, KD_F32, ROWS, COLS);
    OUTPUT(softmax_backward, dx, KD_F32, ROWS, COLS);
}

static void set_up_reduce(void) {
    reduce = (kd_reduce_args){.op = KD_REDUCE_MAX};
    current =
        (call){.run = run_reduce, .axes = &reduce.axes, .enums = {{"op", &reduce.op}, {"nan", &reduce.nan}}};
    INPUT(reduce, x, KD_F32, ROWS, COLS);
    OUTPUT(reduce, y, KD_F16, ROWS, 1);
    OUTPUT(reduce, indices, KD_I64, ROWS, 1);
}

static void set_up_gelu(void) {
    gelu = (kd_gelu_args){0};
    current = (call){.run = run_gelu, .enums = {{"form", &gelu.form}}};
    INPUT(gelu, x, KD_F32, ROWS, COLS);
    OUTPUT(gelu, y, KD_F32, ROWS, COLS);
    INPUT(gelu, gate, KD_BF16, ROWS, COLS);
}

static void set_up_gelu_backward(void) {
    gelu_backward = (kd_gelu_backward_args){0};
    current = (call){.run = run_gelu_backward, .enums = {{"form", &gelu_backward.form}}};
    INPUT(gelu_backward, x, KD_F32, ROWS, COLS);
    INPUT(gelu_backward, dy, KD_F32, ROWS, COLS);
    OUTPUT(gelu_backward, dx, KD_F32, ROWS, COLS);
}

static void set_up_quantize(void) {
    quantize = (kd_quantize_args){0};
    current = (call){.run = run_quantize, .enums = {{"per", &quantize.per}, {"given", &quantize.given}}};
    INPUT(quantize, x, KD_F32, ROWS, COLS);
    OUTPUT(quantize, q, KD_I8, ROWS, COLS);
    OUTPUT(quantize, scale, KD_F32, ROWS, 1);
    OUTPUT(quantize, zero, KD_I32, ROWS, 1);
}

static void set_up_gemm(void) {
    enum { N = 8 };
    gemm_i8 = (kd_gemm_i8_args){0};
    current = (call){.run = run_gemm_i8, .enums = {{"act", &gemm_i8.act}}};
    INPUT(gemm_i8, a, KD_I8, ROWS, COLS);
    INPUT(gemm_i8, b, KD_I8, N, COLS);
    OUTPUT(gemm_i8, c, KD_F32, ROWS, N);
    INPUT(gemm_i8, a_scale, KD_F32, ROWS, 1);
    INPUT(gemm_i8, b_scale, KD_F32, N, 1);
    INPUT(gemm_i8, a_zero, KD_I32, ROWS, 1);
    INPUT(gemm_i8, b_sum, KD_I32, N, 1);
    INPUT(gemm_i8, bias, KD_F32, 1, N);
    INPUT(gemm_i8, residual, KD_F32, ROWS, N);
}

static void (*const set_ups[])(void) = {set_up_softmax, set_up_softmax_backward, set_up_reduce,
                                        set_up_gelu,    set_up_gelu_backward,    set_up_quantize,
                                        set_up_gemm};
enum { OPS = COUNT(set_ups) };

static bool has_word(const char *text, const char *word) {
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
        if ((at == text || at[-1] == ' ') && strchr(" ,;:", at[strlen(word)]))
            return true;
    return false;
}

static bool memory_untouched(void) {
    const uint8_t *bytes = (const uint8_t *)memory;
    return bytes[0] == FILLING && memcmp(bytes, bytes + 1, sizeof memory - 1) == 0;
}

static void assert_refused(const char *name, const char *cause) {
    memset(memory, FILLING, sizeof memory);
    ck_assert_msg(current.run() == KD_INVALID_ARGUMENT, "a bad %s (%s) was not refused", name, cause);
    const char *message = kd_test_api()->last_error();
    ck_assert_msg(has_word(message, name) && strstr(message, cause), "\"%s\" lacks %s or \"%s\"", message,
                  name, cause);
    ck_assert_msg(memory_untouched(), "the refused call wrote to memory: %s", message);
}

static kd_tensor *tensor_of(const kd_tensor *field) {
    return (kd_tensor *)field; /* it points into `current` */
}

START_TEST(the_unspoilt_calls_run) {
    set_ups[_i]();
    ck_assert_ok(current.run());
}
END_TEST

/* Returns what the message must say, or NULL after the last way to spoil a tensor. */
static const char *spoil(kd_tensor *tensor, int way) {
    switch (way) {
    case 0: tensor->data = NULL; return "NULL";
    case 1: tensor->dtype = 99; return "dtype";
    case 2: tensor->dtype = tensor->dtype == KD_I64 ? KD_F32 : KD_I64; return "dtype";
    case 3: tensor->rank = KD_MAX_RANK + 1; return "rank";
    case 4: tensor->rank = -1; return "rank";
    case 5: tensor->shape[0] = -ROWS; return "negative";
    case 6: tensor->strides[0] = tensor->strides[1] = -1; return "negative";
    case 7: tensor->shape[0] = tensor->shape[1] = INT64_C(1) << 32; return "overflow";
    case 8: tensor->strides[0] = tensor->strides[1] = INT64_MAX / 2; return "overflow";
    default: return NULL;
    }
}

START_TEST(malformed_tensors) {
    set_ups[_i]();
    for (struct argument *argument = current.tensors; argument < current.tensors + current.count;
         argument++) {
        kd_tensor good = argument->tensor;
        const char *cause;
        for (int way = 0; (cause = spoil(&argument->tensor, way)); way++) {
            assert_refused(argument->name, cause);
            argument->tensor = good;
        }
        argument->tensor.data = (char *)good.data + 1;
        if (kd_dtype_bits(good.dtype) > 8)
            assert_refused(argument->name, "aligned");
        argument->tensor = good;
    }
}
END_TEST

START_TEST(missing_tensors) {
    set_ups[_i]();
    for (int i = 0; i < 2; i++) {
        *current.tensors[i].field = NULL;
        assert_refused(current.tensors[i].name, "NULL");
        *current.tensors[i].field = &current.tensors[i].tensor;
    }
}
END_TEST

START_TEST(mismatched_shapes) {
    set_ups[_i]();
    for (struct argument *argument = current.tensors + 1; argument < current.tensors + current.count;
         argument++) {
        kd_tensor good = argument->tensor;
        argument->tensor = kd_dense(good.data, good.dtype, 2, (int64_t[]){good.shape[0], good.shape[1] + 2});
        assert_refused(argument->name, "shape");
        argument->tensor = good;
    }
}
END_TEST

START_TEST(overlapping_outputs) {
    set_ups[_i]();
    for (struct argument *out = current.tensors; out < current.tensors + current.count; out++) {
        if (!out->output)
            continue;
        kd_tensor good = out->tensor;
        out->tensor.strides[0] = 0;
        assert_refused(out->name, "overlaps itself");
        for (const struct argument *other = current.tensors; other < current.tensors + current.count;
             other++) {
            if (other == out)
                continue;
            out->tensor = good;
            out->tensor.data = other->tensor.data;
            out->tensor.strides[0] *= 2; /* so that it is not the very same view */
            assert_refused(other->name, "overlaps");
        }
        out->tensor = good;
    }
}
END_TEST

START_TEST(unknown_options) {
    set_ups[_i]();
    for (int i = 0; i < 2 && current.enums[i].name; i++) {
        int32_t good = *current.enums[i].field;
        *current.enums[i].field = -1;
        assert_refused(current.enums[i].name, "unknown");
        *current.enums[i].field = KD_REDUCE_LOGSUMEXP + 1; /* past the longest enumeration */
        assert_refused(current.enums[i].name, "unknown");
        *current.enums[i].field = good;
    }
    if (current.axes) {
        *current.axes = KD_AXIS(2);
        assert_refused("axes", "");
    }
}
END_TEST

START_TEST(sums_that_could_overflow) {
    set_up_gemm();
    kd_tensor *a = tensor_of(gemm_i8.a), *b = tensor_of(gemm_i8.b);
    a->strides[1] = b->strides[1] = 0;
    a->shape[1] = b->shape[1] = 65794;
    assert_refused("K", "65793");
    gemm_i8.a_zero = NULL;
    a->dtype = KD_U8;
    assert_refused("K", "65793");
    a->dtype = KD_I8;
    a->shape[1] = b->shape[1] = 131072;
    assert_refused("K", "131071");
    a->shape[1] = b->shape[1] = (INT64_C(1) << 32) + COLS;
    assert_refused("K", "131071");
}
END_TEST

START_TEST(options_that_cannot_apply) {
    set_up_reduce();
    reduce.op = KD_REDUCE_SUM;
    assert_refused("indices", "sum");

    set_up_quantize();
    quantize.per = KD_PER_32;
    tensor_of(quantize.x)->shape[1] = tensor_of(quantize.q)->shape[1] = 48;
    assert_refused("x", "32");

    set_up_gemm();
    tensor_of(gemm_i8.c)->dtype = KD_I32;
    assert_refused("a_scale", "i32");

    set_up_gemm();
    tensor_of(gemm_i8.b)->dtype = KD_I4;
    tensor_of(gemm_i8.b)->strides[0] = COLS + 1;
    assert_refused("b", "byte");
}
END_TEST

static void open_context(void) {
    context = kd_test_context("cpu", NULL);
}

static void close_context(void) {
    kd_test_api()->context_destroy(context);
}

Suite *kd_suite(void) {
    TCase *tests = tcase_create("refusals");
    tcase_add_checked_fixture(tests, open_context, close_context);
    tcase_add_loop_test(tests, the_unspoilt_calls_run, 0, OPS);
    tcase_add_loop_test(tests, malformed_tensors, 0, OPS);
    tcase_add_loop_test(tests, missing_tensors, 0, OPS);
    tcase_add_loop_test(tests, mismatched_shapes, 0, OPS);
    tcase_add_loop_test(tests, overlapping_outputs, 0, OPS);
    tcase_add_loop_test(tests, unknown_options, 0, OPS);
    tcase_add_test(tests, sums_that_could_overflow);
    tcase_add_test(tests, options_that_cannot_apply);
    Suite *suite = suite_create("refusals");
    suite_add_tcase(suite, tests);
    return suite;
}
