#include "gemm/cpu/experts.h"
#include "gemm/glu.h"
#include "rows/codes.h"

enum { MOST_ROWS = 64, HALF = KD_EXPERT_TASK_COLS / 2 };

/* Some pairs of one expert, and their products. With a gate, those of up start at HALF. */
typedef struct batch {
    const kd_experts_plan *plan;
    uint32_t expert, n;
    int rows, cols;
    kd_pair pairs[MOST_ROWS];
    float products[MOST_ROWS][KD_EXPERT_TASK_COLS];
} batch;

static kd_matrix matrix_of(const char *data, int32_t dtype, int64_t row_bytes, int64_t col_bytes) {
    const int32_t bytes = kd_dtype_bits(dtype) / 8;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no operand here is narrower than a byte
    return (kd_matrix){{(char *)data, dtype, bytes}, row_bytes / bytes, col_bytes / bytes};
}

static int32_t weight_dtype(int32_t format) {
    return format >= KD_FLOAT_FORMATS ? format - KD_FLOAT_FORMATS : format == KD_I8_ROWS ? KD_I8 : KD_U8;
}

static void scale_rows(batch *b, bool up) {
    const kd_experts_work *work = &b->plan->work;
    float scales[KD_EXPERT_TASK_COLS];
    for (int col = 0; col < b->cols; col++)
        scales[col] = kd_row_scale(work, b->expert, up, b->n + col);
    for (int row = 0; row < b->rows; row++) {
        const float a_scale = kd_pair_scale(work, b->pairs[row]);
        float *sums = &b->products[row][up * HALF];
        for (int col = 0; col < b->cols; col++)
            sums[col] = sums[col] * a_scale * scales[col];
    }
}

static void multiply(batch *b, bool up, void *scratch) {
    static const enum kd_gemm_operand of_plane[] = {KD_GEMM_B, KD_GEMM_B_EXTRA, KD_GEMM_B_SCALE};
    const kd_experts_work *work = &b->plan->work;
    const bool rows = work->format == KD_I8_ROWS; /* scale_rows applies their scales */
    const kd_gemm_work product = {.k = (int32_t)work->k,
                                  .blocked = !rows,
                                  .blend.alpha = 1,
                                  .format = work->format,
                                  .codebook = work->codebook};
    int64_t a_rows[MOST_ROWS], a_scale_rows[MOST_ROWS];
    kd_gemm_task task = {&product, .rows = b->rows, .cols = b->cols, a_rows, a_scale_rows};
    task.operand[KD_GEMM_A] = matrix_of(work->a.data, work->a_type, 0, work->a.col);
    if (!rows)
        task.operand[KD_GEMM_A_SCALE] = matrix_of(work->a_scale.data, KD_F32, 0, work->a_scale.col);
    task.operand[KD_GEMM_C] = matrix_of((char *)&b->products[0][up * HALF], KD_F32, sizeof *b->products, 4);
    for (int which = 0; which < (rows ? 1 : KD_PLANES); which++) {
        const kd_expert_rows plane = work->plane[which];
        if (plane.data)
            task.operand[of_plane[which]] =
                matrix_of(kd_rows_of_expert(plane, b->expert, up) + b->n * plane.row,
                          weight_dtype(work->format), plane.row, work->weight_col);
    }
    for (int i = 0; i < b->rows; i++) {
        a_rows[i] = kd_offset_of_pair(work->a, b->pairs[i]) / task.operand[KD_GEMM_A].view.element_bytes;
        a_scale_rows[i] = kd_offset_of_pair(work->a_scale, b->pairs[i]) / 4;
    }
    b->plan->kernel->multiply(&task, scratch);
    if (rows)
        scale_rows(b, up);
}

static void add_bias(batch *b, bool up) {
    for (int col = 0; col < b->cols; col++) {
        const float bias = kd_expert_bias(&b->plan->work, b->expert, up, b->n + col);
        for (int row = 0; row < b->rows; row++)
            b->products[row][up * HALF + col] += bias;
    }
}

static void store_codes(const kd_experts_work *work, kd_pair pair, uint32_t n, const float *block) {
    uint32_t peak = 0; /* as an integer, NaN is above all else */
    for (int i = 0; i < KD_GROUP_WEIGHTS; i++)
        if (kd_bits_of(fabsf(block[i])) > peak)
            peak = kd_bits_of(fabsf(block[i]));
    const float scale = kd_symmetric_scale(kd_float_of(peak));
    *kd_float_of_pair(work->q_scale, pair, n / KD_GROUP_WEIGHTS) = scale;
    for (int i = 0; i < KD_GROUP_WEIGHTS; i++)
        kd_row_of_pair(work->q, pair)[n + i] = kd_code(block[i], 1 / scale, 0);
}

static void store_row(const batch *b, kd_pair pair, float *values) {
    const kd_experts_work *work = &b->plan->work;
    for (int col = 0; work->gated && col < b->cols; col += KD_LANES)
        kd_store_floats(values + col, kd_glu_value(work->glu, work->limit, kd_load_floats(values + col),
                                                   kd_load_floats(values + HALF + col)));
    for (int col = 0; col < b->cols; col++) {
        float *c = kd_float_of_pair(work->c, pair, b->n + col);
        *c = work->mix.data ? *c + *kd_float_of_pair(work->mix, pair, 0) * values[col] : values[col];
    }
    for (int col = 0; work->q.data && col < b->cols; col += KD_GROUP_WEIGHTS)
        store_codes(work, pair, b->n + col, values + col);
}

static void flush(batch *b, void *scratch) {
    const kd_experts_work *work = &b->plan->work;
    memset(b->products, 0, b->rows * sizeof *b->products);
    for (int half = 0; half <= work->gated; half++) {
        if (b->expert < work->experts && work->k)
            multiply(b, half, scratch);
        add_bias(b, half);
    }
    for (int row = 0; row < b->rows; row++)
        store_row(b, b->pairs[row], b->products[row]);
    b->rows = 0;
}

/* Takes the pairs of the batch's expert. Returns the next of this task's experts that has any, or UINT32_MAX.
 */
static uint32_t run_expert(batch *b, void *scratch) {
    const kd_experts_work *work = &b->plan->work;
    const int most_rows = b->plan->most_rows < MOST_ROWS ? b->plan->most_rows : MOST_ROWS;
    uint32_t next = UINT32_MAX;
    for (kd_pair pair = {0}; pair.token < work->m; pair = kd_next_pair(work, pair)) {
        const uint32_t expert = kd_expert_of(work, pair);
        if (expert > b->expert && expert < next && (expert - b->expert) % b->plan->parts == 0)
            next = expert;
        if (expert == b->expert)
            b->pairs[b->rows++] = pair;
        if (b->rows == most_rows)
            flush(b, scratch);
    }
    if (b->rows)
        flush(b, scratch);
    return next;
}

static void start_from_residual(const batch *b) {
    const kd_experts_work *work = &b->plan->work;
    for (kd_pair pair = {0}; pair.token < work->m; pair.token++)
        for (uint32_t n = b->n; n < b->n + b->cols; n++)
            *kd_float_of_pair(work->c, pair, n) =
                work->residual.data ? *kd_float_of_pair(work->residual, pair, n) : 0;
}

void kd_run_experts_task(const void *untyped, int64_t index, void *scratch) {
    const kd_experts_plan *plan = untyped;
    batch b;
    b.plan = plan;
    b.expert = (uint32_t)(index % plan->parts);
    b.n = (uint32_t)(index / plan->parts * plan->cols);
    b.rows = 0;
    b.cols = plan->work.n - b.n < (uint32_t)plan->cols ? (int)(plan->work.n - b.n) : plan->cols;
    if (plan->work.mix.data)
        start_from_residual(&b);
    while (b.expert != UINT32_MAX)
        b.expert = run_expert(&b, scratch);
}
