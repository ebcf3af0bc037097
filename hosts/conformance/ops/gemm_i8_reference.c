#include "ops/gelu.h"
#include "ops/gemm_i8.h"

#include <string.h>

/* Sampled rows of a or b, in whole blocks that are padded with zeros. */
typedef struct side {
    int integers, scales, zeros; /* slots; zeros is -1 for b */
    kd_lanes rows, blocks;       /* over all batches */
    kd_sample sample;            /* of one batch's rows */
    int16_t *values;
    double *scale, *zero, *sum; /* of each block */
    double *row;
} side;

typedef struct reference {
    kd_gemm_reference gemm;
    side a, b;
    bool blocked;
} reference;

static side side_of(kd_case *c, int integers, int scales, int zeros) {
    kd_shape frame = c->tensor[C]->shape, own = c->tensor[integers]->shape;
    int64_t count = frame.size[frame.rank - 2] = own.size[own.rank - 2], k = kd_columns(own);
    int64_t blocks = kd_max((k + BLOCK - 1) / BLOCK, 1);
    side s = {integers,
              scales,
              zeros,
              kd_rows_of(kd_with_columns(frame, k)),
              kd_rows_of(kd_with_columns(frame, blocks)),
              kd_sample_of(c, count, integers == A ? 24 : 160)};
    s.values = KD_SCRATCH(c, int16_t, s.sample.count * blocks * BLOCK);
    s.scale = KD_SCRATCH(c, double, (s.sample.count * blocks));
    s.zero = KD_SCRATCH(c, double, (s.sample.count * blocks));
    s.sum = KD_SCRATCH(c, double, (s.sample.count * blocks));
    s.row = KD_SCRATCH(c, double, k);
    return s;
}

static void load_batch(kd_case *c, const side *s, int64_t batch) {
    for (int64_t i = 0; i < s->sample.count; i++) {
        int64_t lane = batch * s->sample.total + kd_sample_at(s->sample, i);
        kd_read(c, s->integers, &s->rows, lane, s->row);
        kd_read_or(c, s->scales, &s->blocks, lane, s->scale + i * s->blocks.length, 1);
        if (s->zeros >= 0)
            kd_read_or(c, s->zeros, &s->blocks, lane, s->zero + i * s->blocks.length, 0);
        int16_t *values = s->values + i * s->blocks.length * BLOCK;
        double *sum = memset(s->sum + i * s->blocks.length, 0, (size_t)s->blocks.length * sizeof *sum);
        for (int64_t k = 0; k < s->rows.length; k++) {
            values[k] = (int16_t)s->row[k];
            sum[k / BLOCK] += s->row[k];
        }
    }
}

static int32_t block_dot(const int16_t *a, const int16_t *b) {
    int32_t sum = 0;
    for (int k = 0; k < BLOCK; k++)
        sum += a[k] * b[k];
    return sum;
}

static void load(kd_case *c, const kd_gemm_reference *gemm, int64_t batch) {
    load_batch(c, &((const reference *)gemm)->a, batch);
    load_batch(c, &((const reference *)gemm)->b, batch);
}

static kd_product multiply(const kd_gemm_reference *gemm, int64_t m, int64_t n) {
    const side *a = &((const reference *)gemm)->a, *b = &((const reference *)gemm)->b;
    const bool blocked = ((const reference *)gemm)->blocked;
    int64_t blocks = a->blocks.length, exact = 0;
    kd_product sum = {0};
    for (int64_t i = m * blocks, j = n * blocks; i < (m + 1) * blocks; i++, j++) {
        int64_t dot =
            block_dot(a->values + i * BLOCK, b->values + j * BLOCK) - (int64_t)(a->zero[i] * b->sum[j]);
        exact += dot;
        if (blocked) {
            double term = (double)dot * a->scale[i] * b->scale[j];
            sum = (kd_product){sum.value + term, sum.magnitude + fabs(term)};
        }
    }
    double scaled = (double)exact * a->scale[m * blocks] * b->scale[n * blocks];
    return blocked ? sum : (kd_product){scaled, fabs(scaled)};
}

static double activate(int32_t act, double x) {
    switch (act) {
    case KD_ACT_RELU: return x < 0 ? 0 : x;
    case KD_ACT_SILU: return x == -INFINITY ? 0 : x * kd_sigmoid(x);
    case KD_ACT_GELU_ERF: return kd_gelu_truth(KD_GELU_ERF, x).value;
    case KD_ACT_GELU_TANH: return kd_gelu_truth(KD_GELU_TANH, x).value;
    default: return x;
    }
}

static kd_truth epilogue(const kd_case *c, int32_t act, kd_product p, double bias, double residual,
                         double old) {
    if (p.has_bad_scale) /* an activation may turn -inf into 0 */
        return (kd_truth){.rule = act == KD_ACT_NONE ? KD_NOT_FINITE : KD_UNPROMISED};
    double x = p.value + bias, error = isinf(x) ? 0 : KD_TERM_ERROR * (p.magnitude + fabs(bias));
    double active = activate(act, x), kept = c->beta == 0 ? 0 : c->beta * old;
    /* The tail falls steadily, so its largest error comes from the upper end of x's own. */
    if (act > KD_ACT_RELU && x + error < -2 && fabs(active) <= KD_GELU_TAIL)
        error = fmin(error, fabs(activate(act, x + error) - active) + KD_GELU_TAIL_ERROR * fabs(active) +
                                KD_NEGLIGIBLE);
    return kd_within(c->alpha * active + residual + kept,
                     fabsf(c->alpha) * error + KD_TERM_ERROR * (fabs(residual) + fabs(kept)));
}

static bool is_blocked(const kd_case *c) {
    for (int slot = A_SCALE; slot <= A_ZERO; slot++)
        if (c->tensor[slot] && kd_columns(c->tensor[slot]->shape) > 1)
            return true;
    return false;
}

void kd_gemm_expect_products(kd_case *c, const kd_gemm_reference *gemm) {
    if (kd_element_count(c->tensor[C]->shape) == 0)
        return;
    kd_lanes rows = kd_rows_of(c->tensor[C]->shape);
    double *bias = KD_SCRATCH(c, double, 3 * rows.length), *residual = bias + rows.length,
           *old = residual + rows.length;
    kd_truth *truths = KD_SCRATCH(c, kd_truth, rows.length);
    bool raw = c->tensor[C]->dtype == KD_I32;
    kd_sample batches = kd_sample_of(c, rows.count / gemm->m.total, 3);
    for (int64_t turn = 0; turn < batches.count; turn++) {
        int64_t batch = kd_sample_at(batches, turn);
        gemm->load(c, gemm, batch);
        for (int64_t m = 0; m < gemm->m.count; m++) {
            int64_t row = batch * gemm->m.total + kd_sample_at(gemm->m, m);
            kd_read_or(c, BIAS, &rows, row, bias, 0);
            kd_read_or(c, RESIDUAL, &rows, row, residual, 0);
            if (c->beta != 0)
                kd_read(c, C, &rows, row, old);
            for (int64_t n = 0; n < gemm->n.count; n++) {
                int64_t at = kd_sample_at(gemm->n, n);
                kd_product p = gemm->multiply(gemm, m, n);
                truths[at] = raw ? kd_exactly(fmin(fmax(p.value, INT32_MIN), INT32_MAX))
                                 : epilogue(c, gemm->act, p, bias[at], residual[at], old[at]);
            }
            kd_expect(c, C, &rows, row, truths);
        }
    }
}

void kd_gemm_expect(kd_case *c) {
    side a = side_of(c, A, A_SCALE, A_ZERO), b = side_of(c, B, B_SCALE, -1);
    reference r = {{a.sample, b.sample, c->args.gemm_i8.act, load, multiply}, a, b, is_blocked(c)};
    c->same_bits = !r.blocked;
    kd_gemm_expect_products(c, &r.gemm);
}

void kd_gemm_sum_weights(kd_case *c) {
    if (!c->tensor[B_SUM])
        return;
    kd_lanes rows = kd_rows_of(c->tensor[B]->shape), sums = kd_rows_of(c->tensor[B_SUM]->shape);
    double *b = KD_SCRATCH(c, double, rows.length);
    for (int64_t row = 0; row < rows.count; row++) {
        kd_read(c, B, &rows, row, b);
        double sum = 0;
        for (int64_t k = 0; k < rows.length; k++)
            sum += b[k];
        kd_write(c, B_SUM, &sums, row, &sum);
    }
}
