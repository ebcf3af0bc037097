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

static void finish_row(const kd_gemm_task *task, int m, const uint32_t *sums, bool floats,
                       const row_floats b_scale, const row_floats bias) {
    const kd_matrix *c = &task->operand[KD_GEMM_C], *residual = &task->operand[KD_GEMM_RESIDUAL];
    const kd_matrix *scale = &task->operand[KD_GEMM_A_SCALE];
    const bool blocked = task->work->blocked, has_residual = residual->view.data;
    const kd_blend blend = task->work->blend;
    const int act = task->work->act, cols = task->cols;
    const float a_scale = scale->view.data && !blocked ? kd_load(scale->view, m * scale->row) : 1;

    row_floats added, old, values;
    if (has_residual)
        gather_row(residual, m * residual->row, residual->col, cols, 0, added);
    if (blend.beta != 0)
        gather_row(c, m * c->row, c->col, cols, 0, old);
    for (int n = 0; n < cols; n += KD_LANES) {
        kd_floats value = floats ? kd_load_floats(sums + n) : kd_floats_from_words(kd_load_words(sums + n));
        value = blocked ? value + kd_load_floats(bias + n)
                        : kd_fma(value * a_scale, kd_load_floats(b_scale + n), kd_load_floats(bias + n));
        value = kd_act_has_factor(act) ? kd_gemm_activate_times(act, value, task->work->act_factor)
                                       : kd_gemm_activate(act, value);
        value *= blend.alpha;
        if (has_residual)
            value += kd_load_floats(added + n);
        if (blend.beta != 0)
            value = kd_fma(blend.beta, kd_load_floats(old + n), value);
        /* Which NaN an instruction passes on depends on the order that the compiler gave its operands. */
        kd_store_floats(values + n, kd_select(kd_is_nan(value), kd_floats_of(NAN), value));
    }
    kd_run run = kd_run_at(c->view, m * c->row, c->col, cols);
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
