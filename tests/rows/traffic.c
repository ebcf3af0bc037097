/* The memory traffic of the kernels that the shipped configs choose. */
#include "rows/suite.h"

static const int32_t dtypes[] = {KD_F32, KD_F16};

enum { WORKSPACE_BYTES = 64 << 20 };
enum op { SOFTMAX, MASKED_SOFTMAX, GELU, MEAN, ARGMAX, QUANTIZE_ROWS, QUANTIZE_BLOCKS };

typedef struct problem {
    enum op op;
    int64_t rows, cols;
    int axis;
} problem;

typedef struct counted {
    char label[512];
    uint64_t input_bytes;
    kdsim_counts first; /* launch */
    kdsim_traffic input;
} counted;

static kd_context *context;
static void *workspace;

/* Traffic does not depend on the data, so it stays the garbage that new memory holds. */
static kd_tensor matrix(int32_t dtype, int64_t rows, int64_t cols) {
    return kd_dense(kd_test_allocate(context, rows * cols * kd_dtype_bits(dtype) / 8), dtype, 2,
                    (int64_t[]){rows, cols});
}

static kd_status call_reduce(problem of, const kd_tensor *x, const kd_call *call) {
    int64_t rows = of.axis ? of.rows : 1, cols = of.axis ? 1 : of.cols;
    kd_tensor y = matrix(KD_F32, rows, cols), indices = matrix(KD_I64, rows, cols);
    kd_reduce_args args = {sizeof args,
                           x,
                           &y,
                           of.op == ARGMAX ? &indices : NULL,
                           .axes = KD_AXIS(of.axis),
                           .op = of.op == ARGMAX ? KD_REDUCE_MAX : KD_REDUCE_MEAN};
    return kd_test_api()->reduce(context, &args, call);
}

static kd_status call_quantize(problem of, const kd_tensor *x, const kd_call *call) {
    bool blocks = of.op == QUANTIZE_BLOCKS;
    kd_tensor q = matrix(KD_I8, of.rows, of.cols), scale = matrix(KD_F32, of.rows, blocks ? of.cols / 32 : 1);
    kd_quantize_args args = {sizeof args, x, &q, &scale, .per = blocks ? KD_PER_32 : KD_PER_ROW};
    return kd_test_api()->quantize(context, &args, call);
}

static kd_status call_op(problem of, const kd_tensor *x, const kd_call *call) {
    if (of.op == MEAN || of.op == ARGMAX)
        return call_reduce(of, x, call);
    if (of.op == QUANTIZE_ROWS || of.op == QUANTIZE_BLOCKS)
        return call_quantize(of, x, call);
    kd_tensor y = matrix(x->dtype, of.rows, of.cols), mask = matrix(KD_F16, 1, of.cols);
    if (of.op == GELU)
        return kd_test_api()->gelu(context, &(kd_gelu_args){sizeof(kd_gelu_args), x, &y}, call);
    kd_softmax_args args = {sizeof args, x, &y, of.op == MASKED_SOFTMAX ? &mask : NULL,
                            .axes = KD_AXIS(of.axis)};
    return kd_test_api()->softmax(context, &args, call);
}

static void open_case(int index) {
    context = open_simulated(amd_targets[index / COUNT(dtypes)]);
    workspace = kd_test_allocate(context, WORKSPACE_BYTES);
}

/* With `sample` above 0 only so many workgroups run, and their counts are scaled up. */
static counted count(int index, problem of, uint32_t sample) {
    kd_tensor x = matrix(dtypes[index % COUNT(dtypes)], of.rows, of.cols);
    counted result = {.input_bytes = of.rows * of.cols * kd_dtype_bits(x.dtype) / 8};
    kd_choice choice = {sizeof choice};
    kd_call call = {sizeof call, .workspace = workspace, .workspace_bytes = WORKSPACE_BYTES,
                    .choice = &choice};

    const kdsim_api *sim = kdsim_get_api();
    sim->start_counting(sample);
    sim->watch(0, x.data, result.input_bytes);
    ck_assert_ok(call_op(of, &x, &call));
    ck_assert_ok(kd_test_api()->stream_synchronize(context, NULL));
    sim->stop_counting();

    kdsim_counts all;
    sim->summed_counts(&all);
    ck_assert(sim->launch_counts(0, &result.first));
    result.input = all.watched[0];
    snprintf(result.label, sizeof result.label, "%s, %s, %s", amd_targets[index / COUNT(dtypes)],
             choice.kernel, choice.problem);
    return result;
}

static void assert_read_once(int index, problem of) {
    counted counts = count(index, of, 0);
    ck_assert_count(counts, counts.input.bytes_read, ==, counts.input_bytes);
    ck_assert_count(counts, counts.first.total.lds_bank_conflicts, ==, 0);
}

START_TEST(softmax_reads_a_row_of_up_to_32768_once) {
    static const int64_t lengths[] = {1, 2, 7, 128, 777, 4096, 4097, 5120, 16384, 16392, 32767, 32768};
    open_case(_i);
    for (int i = 0; i < COUNT(lengths); i++) {
        assert_read_once(_i, (problem){SOFTMAX, 3, lengths[i], 1});
        assert_read_once(_i, (problem){MASKED_SOFTMAX, 2, lengths[i], 1});
    }
    assert_read_once(_i, (problem){SOFTMAX, 300, 129, 1});
}
END_TEST

START_TEST(gelu_reduce_and_quantize_read_their_input_once) {
    static const problem problems[] = {
        {GELU, 3, 14336},      {GELU, 5, 1001},           {MEAN, 9, 4096, 1},        {MEAN, 5, 1001, 1},
        {MEAN, 200, 256, 0},   {MEAN, 20001, 2, 0},       {MEAN, 77, 131, 0},        {ARGMAX, 1, 128256, 1},
        {ARGMAX, 2, 50257, 1}, {QUANTIZE_ROWS, 2, 14336}, {QUANTIZE_BLOCKS, 3, 4096}};
    open_case(_i);
    for (int i = 0; i < COUNT(problems); i++)
        assert_read_once(_i, problems[i]);
}
END_TEST

START_TEST(large_rows_stream_whole_lines_16_bytes_at_a_time) {
    static const problem problems[] = {{SOFTMAX, 32768, 128, 1},  {SOFTMAX, 8192, 4096, 1},
                                       {SOFTMAX, 2048, 32768, 1}, {GELU, 4096, 14336},
                                       {MEAN, 16384, 4096, 1},    {QUANTIZE_ROWS, 4096, 4096}};
    open_case(_i);
    for (int i = 0; i < COUNT(problems); i++) {
        counted counts = count(_i, problems[i], 2);
        ck_assert_count(counts, counts.input.line_bytes_read, ==, counts.input_bytes);
        ck_assert_count(counts, counts.input.loads[KDSIM_WIDTH_16] * 16 * counts.first.wave_size, ==,
                        counts.input_bytes);
        ck_assert_count(counts, counts.first.max_loads_in_flight, >=, 2);
    }
}
END_TEST

START_TEST(an_outer_axis_is_read_in_whole_lines) {
    static const problem problems[] = {
        {MEAN, 16384, 4096, 0}, {ARGMAX, 16384, 4096, 0}, {MEAN, 1 << 21, 2, 0}, {SOFTMAX, 1024, 4096, 0}};
    open_case(_i);
    for (int i = 0; i < COUNT(problems); i++) {
        counted counts = count(_i, problems[i], 2);
        ck_assert_count(counts, counts.input.bytes_read, >, 0);
        ck_assert_count(counts, counts.input.line_bytes_read, ==, counts.input.bytes_read);
        ck_assert_count(counts, counts.first.max_loads_in_flight, >=, 8);
    }
}
END_TEST

START_TEST(many_short_rows_arrive_16_bytes_at_a_time) {
    static const problem problems[] = {{SOFTMAX, 1 << 20, 3, 1}, {SOFTMAX, 1 << 18, 33, 1},
                                       {SOFTMAX, 3, 1 << 20, 0}, {MEAN, 1 << 20, 3, 1},
                                       {ARGMAX, 1 << 18, 33, 1}, {MEAN, 3, (1 << 20) + 1, 0}};
    open_case(_i);
    for (int i = 0; i < COUNT(problems); i++) {
        counted counts = count(_i, problems[i], 2);
        ck_assert_count(counts, counts.input.bytes_read, >, 0);
        ck_assert_count(counts, counts.input.loads[KDSIM_WIDTH_16] * 16 * counts.first.wave_size, >=,
                        counts.input.bytes_read);
        ck_assert_count(counts, counts.input.line_bytes_read * 9, <=, counts.input.bytes_read * 10);
    }
}
END_TEST

START_TEST(one_long_row_occupies_every_compute_unit) {
    static const problem problems[] = {{SOFTMAX, 1, 1 << 23, 1},
                                       {ARGMAX, 1, 1 << 23, 1},
                                       {MEAN, 2080769, 2, 0},
                                       {QUANTIZE_ROWS, 1, 1 << 23}};
    open_case(_i);
    for (int i = 0; i < COUNT(problems); i++) {
        counted counts = count(_i, problems[i], 1);
        ck_assert_count(counts, counts.first.workgroups, >=, counts.first.compute_units);
    }
}
END_TEST

void add_traffic_tests(Suite *suite) {
    const TTest *tests[] = {
        softmax_reads_a_row_of_up_to_32768_once,          gelu_reduce_and_quantize_read_their_input_once,
        large_rows_stream_whole_lines_16_bytes_at_a_time, an_outer_axis_is_read_in_whole_lines,
        many_short_rows_arrive_16_bytes_at_a_time,        one_long_row_occupies_every_compute_unit};
    TCase *traffic = tcase_create("traffic");
    for (int i = 0; i < COUNT(tests); i++)
        tcase_add_loop_test(traffic, tests[i], 0, amd_target_count * COUNT(dtypes));
    suite_add_tcase(suite, traffic);
}
