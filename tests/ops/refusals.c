/* A bad call of any op is refused with a message that names the argument, and writes nothing. */
#include "ops/description.h"
#include "support/suite.h"

enum { ROWS = 4, COLS = 64, TENSOR_BYTES = 8192, FILLING = 1 };

static kd_context *context;
static _Alignas(16) uint8_t memory[KD_MOST_TENSORS][TENSOR_BYTES];

/* A valid call with every tensor, to be spoilt. */
static const kd_op *op;
static kd_any_args args;
static kd_tensor tensors[KD_MOST_TENSORS];
static int tensor_count;

/* The inputs that are not [ROWS, COLS]. Planes are those of IQ2_XS, which has them all and a codebook. */
static const struct {
    const char *name;
    int rank;
    int64_t shape[KD_MAX_RANK];
} other_shapes[] = {
    {"gemm_i8.a_scale", 2, {ROWS, 1}},
    {"gemm_i8.b_scale", 2, {ROWS, 1}},
    {"gemm_i8.a_zero", 2, {ROWS, 1}},
    {"gemm_i8.b_sum", 2, {ROWS, 1}},
    {"gemm_i8.bias", 2, {1, ROWS}},
    {"gemm_i8.residual", 2, {ROWS, ROWS}},
    {"softmax.slopes", 2, {ROWS, 1}},
    {"softmax.sinks", 2, {ROWS, 1}},
    {"norm.weight", 1, {COLS}},
    {"norm.bias", 1, {COLS}},
    {"rope.positions", 1, {ROWS}},
    {"rope.divisors", 1, {COLS / 2}},
    {"gemm_quant.a", 2, {ROWS, 256}},
    {"gemm_quant.a_scale", 2, {ROWS, 8}},
    {"gemm_quant.bias", 2, {1, ROWS}},
    {"gemm_quant.residual", 2, {ROWS, ROWS}},
    {"extra", 2, {ROWS, 8}},
    {"scales", 2, {ROWS, 2}},
    {"codebook", 1, {4096}},
    {"indices", 1, {ROWS}},
    {"query", 3, {2, ROWS, COLS}},
    {"key", 3, {2, ROWS, COLS}},
    {"value", 3, {2, ROWS, COLS}},
    {"attention.mask", 2, {ROWS, ROWS}},
    {"attention.sinks", 1, {2}},
    {"attention.rows", 1, {ROWS}},
    {"causal_conv.x", 3, {2, 2, 8}},
    {"causal_conv.y", 3, {2, 2, 8}},
    {"causal_conv.weight", 2, {8, 4}},
    {"causal_conv.state", 3, {2, 8, 3}},
    {"causal_conv.bias", 1, {8}},
    {"slots", 1, {2}},
    {"recurrence.beta", 3, {2, 2, 2}},
    {"recurrence.dt", 3, {2, 2, 2}},
    {"dt_bias", 3, {2, 2, 2}},
    {"route.bias", 1, {COLS}},
    {"selection_bias", 1, {COLS}},
    {"ids", 2, {ROWS, 2}},
    {"mix", 2, {ROWS, 2}},
    {"gemm_experts.a", 3, {ROWS, 2, 256}},
    {"gemm_experts.a_scale", 3, {ROWS, 2, 8}},
    {"gemm_experts.codes", 3, {2, ROWS, 64}},
    {"gemm_experts.extra", 3, {2, ROWS, 8}},
    {"gemm_experts.scales", 3, {2, ROWS, 2}},
    {"gemm_experts.bias", 2, {2, ROWS}},
    {"gemm_experts.residual", 2, {ROWS, ROWS}},
    {"gemm_glu.a", 3, {ROWS, 2, 256}},
    {"gemm_glu.a_scale", 3, {ROWS, 2, 8}},
    {"gemm_glu.codes", 4, {2, 1, 32, 64}},
    {"gemm_glu.extra", 4, {2, 1, 32, 8}},
    {"gemm_glu.scales", 4, {2, 1, 32, 2}},
    {"gemm_glu.bias", 3, {2, 1, 32}},
    {"key_cache", 3, {2, ROWS, COLS}},
    {"value_cache", 3, {2, ROWS, COLS}},
    {"rope_append.y", 3, {2, ROWS, COLS}},
    {"key_indices", 1, {2}},
    {"value_indices", 1, {2}},
    {"cos_sin", 2, {2, COLS}},
    {"query_weight", 1, {COLS}},
    {"key_weight", 1, {COLS}},
};

static void add_tensor(const kd_field *field) {
    kd_tensor *tensor = &tensors[tensor_count];
    char name[64];
    snprintf(name, sizeof name, "%s.%s", op->name, field->name);
    *tensor = kd_dense(memory[tensor_count++], __builtin_ctz(field->dtypes), 2, (int64_t[]){ROWS, COLS});
    if (op == &kd_op_gemm_experts || op == &kd_op_gemm_glu) /* u8, for a block format */
        tensor->dtype = 31 - __builtin_clz(field->dtypes);
    if (op == &kd_op_recurrence) /* which suits its states too */
        *tensor = kd_dense(tensor->data, tensor->dtype, 4, (int64_t[]){2, 2, 2, 2});
    for (int i = 0; i < COUNT(other_shapes); i++)
        if (!strcmp(other_shapes[i].name, name) || !strcmp(other_shapes[i].name, field->name))
            *tensor = kd_dense(tensor->data, tensor->dtype, other_shapes[i].rank, other_shapes[i].shape);
    KD_MEMBER(const kd_tensor *, &args, field) = tensor;
}

static void set_up(const kd_op *chosen) {
    op = chosen;
    kd_args_init(op, &args);
    if (op == &kd_op_reduce)
        args.reduce.op = KD_REDUCE_MAX;
    if (op == &kd_op_rope_append)
        args.rope_append.norm = KD_HEAD_NORM_QK;
    if (op == &kd_op_elementwise)
        args.elementwise.op = KD_ELEMENTWISE_SWIGLU;
    for (int i = 0; i < op->field_count; i++)
        if (!strcmp(op->fields[i].name, "format"))
            KD_MEMBER(int32_t, &args, &op->fields[i]) = KD_IQ2_XS;
    for (tensor_count = 0;
         tensor_count < op->field_count && op->fields[tensor_count].kind == KD_FIELD_TENSOR;)
        add_tensor(&op->fields[tensor_count]);
    for (int i = 0; i < tensor_count; i++) {
        kd_tensor shaped = tensors[0];
        if (!op->fields[i].shape)
            continue;
        op->fields[i].shape(&args, &shaped);
        tensors[i] = kd_dense(memory[i], tensors[i].dtype, shaped.rank, shaped.shape);
    }
}

static kd_status run(void) {
    return op->call(kd_test_api(), context, &args, NULL);
}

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
    ck_assert_msg(run() == KD_INVALID_ARGUMENT, "a bad %s (%s) was not refused", name, cause);
    const char *message = kd_test_api()->last_error();
    ck_assert_msg(has_word(message, name) && strstr(message, cause), "\"%s\" lacks %s or \"%s\"", message,
                  name, cause);
    ck_assert_msg(memory_untouched(), "the refused call wrote to memory: %s", message);
}

static kd_tensor *tensor_of(const kd_tensor *field) {
    return &tensors[field - tensors];
}

/* A member that the description leaves out would go unchecked. */
START_TEST(a_description_covers_its_struct) {
    set_up(kd_ops[_i]);
    char covered[sizeof args] = "........";
    for (const kd_field *field = op->fields; field < op->fields + op->field_count; field++) {
        bool is_tensor = field->kind == KD_FIELD_TENSOR;
        ck_assert_msg(field->name && !covered[field->offset], "%s has a hole or a repeat", op->name);
        ck_assert_msg(is_tensor == (field < op->fields + tensor_count), "%s is out of place", field->name);
        memset(covered + field->offset, '.',
               is_tensor || field->kind == KD_FIELD_FACTOR ? sizeof(void *) : 4);
        if (field->kind == KD_FIELD_WORD && field->key)
            ck_assert(op->keys[field->key].words == field->words &&
                      !strcmp(op->keys[field->key].name, field->name));
    }
    ck_assert_uint_eq(strnlen(covered, sizeof covered), op->args_size);
}
END_TEST

START_TEST(the_unspoilt_calls_run) {
    set_up(kd_ops[_i]);
    memset(memory, 0, sizeof memory);
    ck_assert_ok(run());
}
END_TEST

/* Returns what the message must say, or NULL after the last way to spoil a tensor. */
static const char *spoil(kd_tensor *tensor, int way) {
    switch (way) {
    case 0: tensor->data = NULL; return "NULL";
    case 1: tensor->dtype = 99; return "dtype";
    case 2: tensor->dtype = tensor->dtype == KD_I8 ? KD_F32 : KD_I8; return "dtype";
    case 3: tensor->rank = KD_MAX_RANK + 1; return "rank";
    case 4: tensor->rank = -1; return "rank";
    case 5: tensor->shape[0] = -ROWS; return "negative";
    case 6: tensor->strides[0] = tensor->strides[1] = -1; return "negative";
    case 7: tensor->shape[0] = tensor->shape[tensor->rank++] = INT64_C(1) << 32; return "overflow";
    case 8: tensor->strides[0] = tensor->strides[1] = INT64_MAX / 2; return "overflow";
    default: return NULL;
    }
}

START_TEST(malformed_tensors) {
    set_up(kd_ops[_i]);
    for (int i = 0; i < tensor_count; i++) {
        kd_tensor good = tensors[i];
        const char *cause;
        for (int way = 0; (cause = spoil(&tensors[i], way)); way++) {
            if (!(way == 2 && op->fields[i].dtypes & KD_TYPE(tensors[i].dtype)))
                assert_refused(op->fields[i].name, cause);
            tensors[i] = good;
        }
        tensors[i].data = (char *)good.data + 1;
        if (kd_dtype_bits(good.dtype) > 8)
            assert_refused(op->fields[i].name, "aligned");
        tensors[i] = good;
    }
}
END_TEST

START_TEST(missing_tensors) {
    set_up(kd_ops[_i]);
    for (int i = 0; i < tensor_count; i++) {
        KD_MEMBER(const kd_tensor *, &args, &op->fields[i]) = NULL;
        if (i < 2 || !(op->fields[i].role & KD_OPTIONAL))
            assert_refused(op->fields[i].name, "NULL");
        KD_MEMBER(const kd_tensor *, &args, &op->fields[i]) = &tensors[i];
    }
}
END_TEST

START_TEST(mismatched_shapes) {
    set_up(kd_ops[_i]);
    for (int i = 1; i < tensor_count; i++) {
        kd_tensor good = tensors[i], longer = good;
        longer.shape[longer.rank - 1] += 2;
        tensors[i] = kd_dense(good.data, good.dtype, good.rank, longer.shape);
        assert_refused(op->fields[i].name, "shape");
        tensors[i] = good;
    }
}
END_TEST

START_TEST(overlapping_outputs) {
    set_up(kd_ops[_i]);
    for (int out = 0; out < tensor_count; out++) {
        if (!kd_field_is_written(&op->fields[out], &args))
            continue;
        kd_tensor good = tensors[out];
        tensors[out].strides[0] = 0;
        assert_refused(op->fields[out].name, "overlaps itself");
        for (int other = 0; other < tensor_count; other++) {
            if (other == out)
                continue;
            tensors[out] = good;
            tensors[out].data = tensors[other].data;
            tensors[out].strides[0] *= 2; /* so that it is not the very same view */
            assert_refused(op->fields[other].name, "overlaps");
        }
        tensors[out] = good;
    }
}
END_TEST

START_TEST(unknown_options) {
    set_up(kd_ops[_i]);
    kd_any_args good = args;
    for (const kd_field *field = op->fields; field < op->fields + op->field_count; field++, args = good) {
        if (field->kind == KD_FIELD_WORD) {
            KD_MEMBER(int32_t, &args, field) = -1;
            assert_refused(field->name, "unknown");
            KD_MEMBER(int32_t, &args, field) = field->word_count;
            assert_refused(field->name, "unknown");
        } else if (field->kind == KD_FIELD_AXES) {
            KD_MEMBER(uint32_t, &args, field) = KD_AXIS(2);
            assert_refused("axes", "");
        } else if (field->kind == KD_FIELD_RESERVED) {
            KD_MEMBER(int32_t, &args, field) = 1;
            ck_assert_fails(run(), KD_UNSUPPORTED, "reserved");
        }
    }
}
END_TEST

START_TEST(sums_that_could_overflow) {
    set_up(&kd_op_gemm_i8);
    kd_tensor *a = tensor_of(args.gemm_i8.a), *b = tensor_of(args.gemm_i8.b);
    a->strides[1] = b->strides[1] = 0;
    a->shape[1] = b->shape[1] = 65794;
    assert_refused("K", "65793");
    args.gemm_i8.a_zero = NULL;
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
    set_up(&kd_op_reduce);
    args.reduce.op = KD_REDUCE_SUM;
    assert_refused("indices", "sum");

    set_up(&kd_op_quantize);
    args.quantize.per = KD_PER_32;
    tensor_of(args.quantize.x)->shape[1] = tensor_of(args.quantize.q)->shape[1] = 48;
    assert_refused("x", "32");
    args.quantize.zero = NULL;
    *tensor_of(args.quantize.scale) = kd_dense(args.quantize.scale->data, KD_F32, 2, (int64_t[]){ROWS, 1});
    assert_refused("x", "multiple of 32");

    set_up(&kd_op_gemm_i8);
    tensor_of(args.gemm_i8.c)->dtype = KD_I32;
    assert_refused("a_scale", "i32");

    set_up(&kd_op_gemm_i8);
    tensor_of(args.gemm_i8.b)->dtype = KD_I4;
    tensor_of(args.gemm_i8.b)->strides[0] = COLS + 1;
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
    tcase_add_loop_test(tests, a_description_covers_its_struct, 0, KD_OP_COUNT);
    tcase_add_loop_test(tests, the_unspoilt_calls_run, 0, KD_OP_COUNT);
    tcase_add_loop_test(tests, malformed_tensors, 0, KD_OP_COUNT);
    tcase_add_loop_test(tests, missing_tensors, 0, KD_OP_COUNT);
    tcase_add_loop_test(tests, mismatched_shapes, 0, KD_OP_COUNT);
    tcase_add_loop_test(tests, overlapping_outputs, 0, KD_OP_COUNT);
    tcase_add_loop_test(tests, unknown_options, 0, KD_OP_COUNT);
    tcase_add_test(tests, sums_that_could_overflow);
    tcase_add_test(tests, options_that_cannot_apply);
    Suite *suite = suite_create("refusals");
    suite_add_tcase(suite, tests);
    return suite;
}
