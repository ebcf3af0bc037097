#include "draw.h"
#include "expect.h"
#include "problem.h"

enum { A, B, C };

static kd_truth product_of(const double *a, const double *b, int64_t k) {
    double sum = 0, magnitudes = 0;
    for (int64_t i = 0; i < k; i++) {
        sum += a[i] * b[i];
        magnitudes += fabs(a[i] * b[i]);
    }
    return kd_within(sum, KD_TERM_ERROR * magnitudes + (magnitudes > 0 ? KD_NEGLIGIBLE : 0));
}

static void expect(kd_case *c) {
    kd_lanes rows = kd_rows_of(c->tensor[C]->shape);
    int64_t m = rows.frame.size[rows.frame.rank - 2], n = rows.length, k = kd_columns(c->tensor[A]->shape);
    kd_shape b_frame = kd_with_columns(rows.frame, k);
    b_frame.size[b_frame.rank - 2] = n;
    kd_lanes a_rows = kd_rows_of(kd_with_columns(rows.frame, k)), b_rows = kd_rows_of(b_frame);
    kd_sample sample = kd_sample_of(c, rows.count, 32), columns = kd_sample_of(c, n, 512);
    double *a = KD_SCRATCH(c, double, k), *b = KD_SCRATCH(c, double, (columns.count * k));
    kd_truth *truths = KD_SCRATCH(c, kd_truth, n);
    for (int64_t i = 0, batch = -1; i < sample.count; i++) {
        int64_t row = kd_sample_at(sample, i);
        for (int64_t col = 0; batch != row / m && col < columns.count; col++)
            kd_read(c, B, &b_rows, row / m * n + kd_sample_at(columns, col), b + col * k);
        batch = row / m;
        kd_read(c, A, &a_rows, row, a);
        for (int64_t col = 0; col < columns.count; col++)
            truths[kd_sample_at(columns, col)] = product_of(a, b + col * k, k);
        kd_expect(c, C, &rows, row, truths);
    }
}

/* The batch is [outer, inner], and b has the axes of `b_shared` just once. */
static void declare_tensors(kd_case *c, kd_shape sizes, uint32_t b_shared, const int32_t dtypes[3]) {
    int64_t outer = sizes.size[0], inner = sizes.size[1], m = sizes.size[2], n = sizes.size[3],
            k = sizes.size[4];
    kd_input(c, A, dtypes[A], KD_SHAPE(outer, inner, m, k));
    kd_input(c, B, dtypes[B], kd_collapsed(KD_SHAPE(outer, inner, n, k), b_shared));
    kd_output(c, C, dtypes[C], KD_SHAPE(outer, inner, m, n));
}

static void fill(kd_case *c) {
    kd_fill_uniform(c, A, -2, 2);
    kd_fill_uniform(c, B, -2, 2);
}

static void draw(kd_case *c) {
    int32_t dtypes[] = {KD_F32, KD_F16, KD_F32};
    for (int slot = A; slot <= C; slot++)
        if (kd_one_in(c, 3))
            dtypes[slot] = kd_draw_float_type(c);
    if (kd_one_in(c, 6))
        dtypes[A] = dtypes[B];
    int64_t outer = (int64_t)KD_PICK(c, 1, 1, 2, 3), inner = (int64_t)KD_PICK(c, 1, 1, 2, 4);
    int64_t m = kd_draw_length(c, kd_one_in(c, 2) ? 9 : 140), n = kd_draw_length(c, 300);
    int64_t k = kd_draw_length(c, kd_max(8 * c->budget / (outer * inner * m * n), 24));
    k = kd_one_in(c, 40) ? 0 : kd_one_in(c, 4) ? k : kd_round_up(k, 8);
    declare_tensors(c, KD_SHAPE(outer, inner, m, n, k), (uint32_t)kd_below(c, 4), dtypes);
    for (int slot = A; slot <= B; slot++)
        kd_draw_tensor(c, slot, KD_AXIS(3), (kd_taste){1e4, kd_one_in(c, 12)});
}

static void declare(kd_case *c, const char *problem) {
    int32_t dtypes[] = {kd_problem_type(problem, "dtype"), kd_problem_type(problem, "b"),
                        kd_problem_type(problem, "out")};
    int64_t m = kd_problem_number(problem, "m"), n = kd_problem_number(problem, "n");
    int64_t k = kd_problem_number(problem, "k"), batch = kd_problem_number(problem, "batch");
    c->operations = 2 * batch * m * n * k;
    declare_tensors(c, KD_SHAPE(1, batch, m, n, k), 0, dtypes);
}

static const int32_t attention_types[] = {KD_F32, KD_F16, KD_F32};

static void known_results(kd_case *c, int variant) {
    (void)variant;
    declare_tensors(c, KD_SHAPE(1, 1, 2, 3, 2), 0, attention_types);
    kd_set(c, A, KD_VALUES(1, 2, 3, 4));
    kd_set(c, B, KD_VALUES(1, 0, 0, 1, -1, 0.5));
    kd_pin(c, C, KD_VALUES(1, 2, 0, 3, 4, -1));
}

/* Even attention over a long context. A running sum of equal terms, or of equal partial sums, would drift
 * past the bound. */
static void long_context(kd_case *c, int variant) {
    static const int64_t lengths[] = {8192, 32768, 131072, 1 << 20};
    declare_tensors(c, KD_SHAPE(1, 1, 2, 3, lengths[variant]), 0, attention_types);
    kd_set(c, A, KD_VALUES(0.1));
    kd_set(c, B, KD_VALUES(0.7));
}

/* Grouped heads, with whole and partial tiles. */
static void attention(kd_case *c, int variant) {
    declare_tensors(c, variant ? KD_SHAPE(2, 3, 1, 256, 64) : KD_SHAPE(1, 2, 70, 136, 144), KD_AXIS(1),
                    attention_types);
    fill(c);
}

/* Each pair of types, with whole and partial tiles, and K as whole vectors and not. */
static void type_pairs(kd_case *c, int variant) {
    static const int32_t types[] = {KD_F32, KD_F16, KD_BF16};
    declare_tensors(c, variant < 9 ? KD_SHAPE(1, 1, 18, 36, 72) : KD_SHAPE(1, 1, 5, 9, 43), 0,
                    (const int32_t[]){types[variant % 3], types[variant / 3 % 3], KD_F32});
    fill(c);
}

/* What splitting an f32 for matrix cores could lose: its low bits, either end of its range, and an infinity
 * times a piece that is zero. */
static void whole_f32(kd_case *c, int variant) {
    static const double pairs[][2] = {{0x1.003ffep0, 1},   {0x1.234568p-126, 0x1p120},
                                      {0x3p-149, 0x1p127}, {0x1.234568p120, 0x1p-120},
                                      {1, INFINITY},       {-INFINITY, 0.5}};
    declare_tensors(c, KD_SHAPE(1, 1, 2, 4, 16), 0, (const int32_t[]){KD_F32, KD_BF16, KD_F32});
    kd_set(c, A, KD_VALUES(pairs[variant][0]));
    kd_set(c, B, KD_VALUES(pairs[variant][1]));
}

/* Some instructions flush a subnormal, and others keep fewer bits of the terms beside its product. */
static void subnormals(kd_case *c, int variant) {
    static const int32_t types[][3] = {{KD_F32, KD_F16, KD_F32},
                                       {KD_F16, KD_F16, KD_F32},
                                       {KD_F32, KD_BF16, KD_F32},
                                       {KD_BF16, KD_BF16, KD_F32}};
    bool f16 = types[variant][B] == KD_F16;
    double smallest = f16 ? 0x1p-24 : 0x1p-133, large = f16 ? 1 : 0x1p60;
    declare_tensors(c, KD_SHAPE(1, 1, 2, 4, 16), 0, types[variant]);
    double terms[16];
    for (int k = 0; k < 16; k++)
        terms[k] = k ? 0x1.fep-19 * large : large;
    kd_set(c, A, terms, 16);
    kd_set(c, B, KD_VALUES(smallest));
}

/* After one large term come many that an accumulator which truncates would drop. */
static void small_terms(kd_case *c, int variant) {
    enum { K = 1024 };
    double *terms = KD_SCRATCH(c, double, K);
    for (int k = 0; k < K; k++)
        terms[k] = k ? 0x1.fep-26 : 1;
    declare_tensors(c, KD_SHAPE(1, 1, 1, 4, K), 0,
                    (const int32_t[]){variant ? KD_BF16 : KD_F32, KD_BF16, KD_F32});
    kd_set(c, A, terms, K);
    kd_set(c, B, KD_VALUES(1));
}

const kd_op_spec kd_spec_gemm_float = {
    .draw = draw,
    .declare = declare,
    .fill = fill,
    .expect = expect,
    .families =
        (const kd_family[]){
            {"known_results", 1, known_results},
            {"long_context", 1, long_context},
            {"longer_context", 4, long_context, .heavy = true},
            {"attention", 2, attention},
            {"type_pairs", 18, type_pairs},
            {"whole_f32", 6, whole_f32},
            {"subnormals", 4, subnormals},
            {"small_terms", 2, small_terms},
            {0},
        },
    .model_problems =
        (const char *const[]){"gemm_float m=4 n=8192 k=128 batch=8", "gemm_float m=4 n=128 k=8192 batch=8",
                              "gemm_float m=512 n=512 k=128 batch=32", NULL},
};
