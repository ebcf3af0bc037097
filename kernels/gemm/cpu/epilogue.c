/* The one epilogue of every CPU GEMM, with the steps of the GPUs' in the same order. */
#include "gemm/activation.h"
#include "gemm/cpu/weights.h"

typedef float row_floats[KD_GEMM_TASK_COLS];

static void gather_row(const kd_matrix *matrix, int64_t at, int64_t stride, int cols, float absent,
                       row_floats to) {
    kd_store_floats(to + (cols - 1) / KD_LANES * KD_LANES,
                    kd_floats_of(0)); /* the last vector's spare lanes */
    kd_gather_or(matrix, at, stride, cols, absent, to);
}

/* Corrects a row for its zero point. Returns whether that made floats of the integers. */
static bool correct_row(const kd_gemm_task *task, int m, const uint32_t *b_sums, bool raw, uint32_t *sums) {
    const int64_t zero = kd_zero_at(task, m, 0);
    if (kd_fits_i8(zero)) {
        for (int n = 0; n < task->cols; n += KD_LANES)
            kd_store_words(sums + n, kd_load_words(sums + n) - (uint32_t)zero * kd_load_words(b_sums + n));
        return false;
    }
    for (int n = 0; n < task->cols; n++)
        sums[n] = kd_correct_in_64_bits((int32_t)sums[n], zero, (int32_t)b_sums[n], raw);
    return !raw;
}

static bool has_wide_zero_point(const kd_gemm_task *task, int m) {
    const int blocks = task->operand[KD_GEMM_A_ZERO].col ? task->work->k / KD_GEMM_BLOCK : 1;
    for (int block = 0; block < blocks; block++)
        if (!kd_fits_i8(kd_zero_at(task, m, block)))
            return true;
    return false;
}

static float corrected_block(const char *a, const char *b, int64_t zero) {
    int32_t dot = 0, b_sum = 0;
    for (int k = 0; k < KD_GEMM_BLOCK; k++) {
        dot += (int8_t)a[k] * (int8_t)b[k];
        b_sum += (int8_t)b[k];
    }
    return kd_float_of(kd_correct_in_64_bits(dot, zero, b_sum, false));
}

/* With block scales the mainloops subtract zero points in 16 bits. This redoes a row that needs more. */
static void recompute_row(const kd_gemm_task *task, int m, uint32_t *sums) {
    const kd_matrix *scale = &task->operand[KD_GEMM_B_SCALE];
    double totals[KD_GEMM_TASK_COLS] = {0};
    for (int k = 0; k < task->work->k; k += KD_PIECE) {
        const int first = k / KD_GEMM_BLOCK, blocks = kd_piece_blocks(task, k);
        kd_packed_row a;
        kd_pack_values(task, KD_AS_I8, m, k, &a);
        for (int n = 0; n < task->cols; n++) {
            char b[KD_PIECE];
            float b_scale[KD_PIECE_BLOCKS];
            kd_unpack_weights(task, n, k, blocks * KD_GEMM_BLOCK, b);
            kd_gather_or(scale, n * scale->row + first * scale->col, scale->col, blocks, 1, b_scale);
            for (int i = 0, at = 0; i < blocks; i++, at += KD_GEMM_BLOCK)
                totals[n] += (double)corrected_block(a.values + at, b + at, kd_zero_at(task, m, first + i)) *
                             a.scale[i] * b_scale[i];
        }
    }
    for (int n = 0; n < task->cols; n++)
        sums[n] = kd_bits_of((float)totals[n]);
}

static void store_integers(const kd_gemm_task *task, int m, const uint32_t *sums) {
    const kd_matrix *c = &task->operand[KD_GEMM_C];
    uint32_t *to = (uint32_t *)c->view.data + m * c->row;
    if (c->col == 1)
        memcpy(to, sums, task->cols * sizeof *to);
    else
        for (int n = 0; n < task->cols; n++)
            to[n * c->col] = sums[n];
}

/* What is applied to a row of sums. */
typedef struct row_terms {
    const uint32_t *sums;
    bool floats;
    float a_scale;
    const float *b_scale, *bias;
    const float *residual, *old; /* NULL where the call has none */
    const char *next_c;          /* a later row of c, to prefetch */
    int c_bytes;                 /* of an element */
} row_terms;

/* `is_plain` promises integer sums, and no activation, residual or beta. */
KD_INLINE void finish_values(const kd_gemm_work *work, row_terms row, int cols, bool is_plain, void *to) {
    const kd_blend blend = work->blend;
    const bool blocked = !is_plain && work->blocked, floats = !is_plain && row.floats;
    const int act = is_plain ? KD_ACT_NONE : work->act;
    for (int n = 0; n < cols; n += KD_LANES) {
        kd_prefetch(row.next_c, n * row.c_bytes);
        kd_floats value =
            floats ? kd_load_floats(row.sums + n) : kd_floats_from_words(kd_load_words(row.sums + n));
        value = blocked ? value + kd_load_floats(row.bias + n)
                        : kd_fma(value * row.a_scale, kd_load_floats(row.b_scale + n),
                                 kd_load_floats(row.bias + n));
        value = kd_act_has_factor(act) ? kd_gemm_activate_times(act, value, work->act_factor)
                                       : kd_gemm_activate(act, value);
        value *= blend.alpha;
        if (!is_plain && row.residual)
            value += kd_load_floats(row.residual + n);
        if (!is_plain && row.old)
            value = kd_fma(blend.beta, kd_load_floats(row.old + n), value);
        /* Which NaN an instruction passes on depends on the order that the compiler gave its operands. */
        kd_store_floats((float *)to + n, kd_select(kd_is_nan(value), kd_floats_of(NAN), value));
    }
}

static void finish_row(const kd_gemm_task *task, int m, const uint32_t *sums, bool floats,
                       const row_floats b_scale, const row_floats bias) {
    const kd_matrix *c = &task->operand[KD_GEMM_C], *residual = &task->operand[KD_GEMM_RESIDUAL];
    const kd_matrix *scale = &task->operand[KD_GEMM_A_SCALE];
    const kd_gemm_work *work = task->work;
    const int cols = task->cols;
    const float a_scale = scale->view.data && !work->blocked ? kd_load(scale->view, m * scale->row) : 1;
    const kd_run run = kd_run_at(c->view, m * c->row, c->col, cols);
    row_terms row = {sums, floats, a_scale, b_scale, bias, .c_bytes = c->view.element_bytes};
    row.next_c = run.view.data + (m + 1 < task->rows) * c->row * row.c_bytes;

    row_floats added, old, values;
    if (residual->view.data) {
        gather_row(residual, m * residual->row, residual->col, cols, 0, added);
        row.residual = added;
    }
    if (work->blend.beta != 0) {
        gather_row(c, m * c->row, c->col, cols, 0, old);
        row.old = old;
    }
    const bool is_direct = c->view.dtype == KD_F32 && c->col == 1 && cols % KD_LANES == 0;
    void *to = is_direct ? (void *)run.view.data : values;
    if (!floats && work->act == KD_ACT_NONE && !row.residual && !row.old)
        finish_values(work, row, cols, true, to);
    else
        finish_values(work, row, cols, false, to);
    if (!is_direct)
        kd_scatter(&run, values);
}

void kd_gemm_epilogue(const kd_gemm_task *task, kd_sums_row *sums) {
    const kd_matrix *scale = &task->operand[KD_GEMM_B_SCALE], *offset = &task->operand[KD_GEMM_BIAS];
    const kd_matrix *given = &task->operand[KD_GEMM_B_SUM];
    const bool blocked = task->work->blocked, raw = task->operand[KD_GEMM_C].view.dtype == KD_I32;
    uint32_t *b_sums = sums[task->rows]; /* see kd_packed_rows */
    for (int n = 0; !blocked && given->view.data && n < task->cols; n++)
        b_sums[n] = ((const uint32_t *)given->view.data)[n * given->row];
    row_floats b_scale, bias;
    if (!raw && !blocked)
        gather_row(scale, 0, scale->row, task->cols, 1, b_scale);
    if (!raw)
        gather_row(offset, 0, offset->row, task->cols, -0.0f, bias); /* adding -0 changes no value */

    for (int m = 0; m < task->rows; m++) {
        bool floats = blocked;
        if (!blocked && kd_has_zero_point(task->work))
            floats = correct_row(task, m, b_sums, raw, sums[m]);
        else if (has_wide_zero_point(task, m))
            recompute_row(task, m, sums[m]);
        if (raw)
            store_integers(task, m, sums[m]);
        else
            finish_row(task, m, sums[m], floats, b_scale, bias);
    }
}
