/* The one epilogue of every CPU GEMM, with the steps of the GPUs' in the same order. */
#include "gelu/formula.h"
#include "gemm/cpu/operands.h"

typedef float line[KD_GEMM_PATCH_COLS];

static void gather_line(const kd_matrix *matrix, int64_t at, int64_t stride, int cols, float absent,
                        line to) {
    kd_store_floats(to + (cols - 1) / KD_LANES * KD_LANES,
                    kd_floats_of(0)); /* the last vector's spare lanes */
    kd_gather_or(matrix, at, stride, cols, absent, to);
}

/* See kd_packed_rows. */
static void remove_shift(const kd_gemm_patch *patch, kd_sums_row *sums) {
    const kd_matrix *given = &patch->operand[KD_GEMM_B_SUM];
    uint32_t *b_sums = sums[patch->rows];
    for (int n = 0; given->view.data && n < patch->cols; n++)
        b_sums[n] = ((const uint32_t *)given->view.data)[n * given->row];
    for (int m = 0; m < patch->rows; m++) {
        uint32_t missing =
            (patch->operand[KD_GEMM_A].view.dtype == KD_U8 ? 128u : 0) - kd_zero_at(patch, m, 0);
        for (int n = 0; n < patch->cols; n += KD_LANES)
            kd_store_words(sums[m] + n, kd_load_words(sums[m] + n) + missing * kd_load_words(b_sums + n));
    }
}

static void store_integers(const kd_gemm_patch *patch, kd_sums_row *sums) {
    const kd_matrix *c = &patch->operand[KD_GEMM_C];
    for (int m = 0; m < patch->rows; m++) {
        uint32_t *to = (uint32_t *)c->view.data + m * c->row;
        if (c->col == 1)
            memcpy(to, sums[m], patch->cols * sizeof *to);
        else
            for (int n = 0; n < patch->cols; n++)
                to[n * c->col] = sums[m][n];
    }
}

KD_INLINE kd_floats activate(int32_t act, kd_floats value) {
    switch (act) {
    case KD_ACT_RELU: return kd_at_least(value, 0);
    case KD_ACT_SILU: return kd_silu(value);
    case KD_ACT_GELU_ERF: return kd_gelu_erf(value);
    case KD_ACT_GELU_TANH: return kd_gelu_tanh(value);
    default: return value;
    }
}

static void finish_row(const kd_gemm_patch *patch, int m, const uint32_t *sums, const line b_scale,
                       const line bias) {
    const kd_matrix *c = &patch->operand[KD_GEMM_C], *residual = &patch->operand[KD_GEMM_RESIDUAL];
    const kd_matrix *scale = &patch->operand[KD_GEMM_A_SCALE];
    const bool blocked = patch->work->blocked, has_residual = residual->view.data;
    const kd_blend blend = patch->work->blend;
    const int act = patch->work->act, cols = patch->cols;
    const float a_scale = scale->view.data && !blocked ? kd_load(scale->view, m * scale->row) : 1;

    line added, old, values;
    if (has_residual)
        gather_line(residual, m * residual->row, residual->col, cols, 0, added);
    if (blend.beta != 0)
        gather_line(c, m * c->row, c->col, cols, 0, old);
    for (int n = 0; n < cols; n += KD_LANES) {
        kd_words sum = kd_load_words(sums + n);
        kd_floats value = blocked ? (kd_floats)sum + kd_load_floats(bias + n)
                                  : kd_fma(kd_floats_from_words(sum) * a_scale, kd_load_floats(b_scale + n),
                                           kd_load_floats(bias + n));
        value = blend.alpha * activate(act, value);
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

void kd_finish_patch(const kd_gemm_patch *patch, enum kd_form form, kd_sums_row *sums) {
    if (form != KD_SHORTS && kd_is_shifted(patch))
        remove_shift(patch, sums);
    if (patch->operand[KD_GEMM_C].view.dtype == KD_I32) {
        store_integers(patch, sums);
        return;
    }
    const kd_matrix *scale = &patch->operand[KD_GEMM_B_SCALE], *offset = &patch->operand[KD_GEMM_BIAS];
    line b_scale, bias;
    if (!patch->work->blocked)
        gather_line(scale, 0, scale->row, patch->cols, 1, b_scale);
    gather_line(offset, 0, offset->row, patch->cols, -0.0f, bias); /* adding -0 changes no value */
    for (int m = 0; m < patch->rows; m++)
        finish_row(patch, m, sums[m], b_scale, bias);
}
