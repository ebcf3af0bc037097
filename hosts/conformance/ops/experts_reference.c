#include "ops/experts.h"
#include "ops/gelu.h"

typedef struct reference {
    kd_case *c;
    int64_t slots, experts, n, k;
    kd_shape weight_shape;
    double *a, *a_scale, *row, *bias, *ids, *mix;
    kd_weight *weights;
} reference;

static void load_pair(const reference *r, int64_t token, int64_t slot) {
    kd_case *c = r->c;
    const int64_t m = c->tensor[A]->shape.size[0];
    const kd_lanes rows = kd_rows_of(KD_SHAPE(m, r->slots, r->k));
    const kd_lanes blocks = kd_rows_of(KD_SHAPE(m, r->slots, (r->k + BLOCK - 1) / BLOCK));
    kd_read(c, A, &rows, token * r->slots + slot, r->a);
    kd_read_or(c, A_SCALE, &blocks, token * r->slots + slot, r->a_scale, 1);
    for (int64_t i = 0; i < r->k; i++)
        r->a[i] *= r->a_scale[i / BLOCK];
}

static void load_weights(const reference *r, int64_t row) {
    if (has_blocks(r->c)) {
        kd_read_weights(r->c, weights_of(r->c), r->weight_shape, row, r->weights);
        return;
    }
    const kd_lanes rows = kd_rows_of(r->weight_shape);
    const kd_lanes scales = kd_rows_of(kd_with_columns(r->weight_shape, 1));
    double scale;
    kd_read(r->c, CODES, &rows, row, r->row);
    kd_read_or(r->c, SCALES, &scales, row, &scale, 1);
    for (int64_t i = 0; i < r->k; i++)
        r->weights[i] = (kd_weight){r->row[i], scale};
}

/* Of the loaded pair. */
static kd_truth product(const reference *r, int64_t id, int half, int64_t n) {
    if (id < 0 || id >= r->experts)
        return kd_exactly(id == -1 ? 0 : NAN);
    const int64_t row = (half * r->experts + id) * r->n + n;
    load_weights(r, row);
    double sum = r->bias[row], magnitude = fabs(sum);
    for (int64_t i = 0; i < r->k; i++) {
        const double scaled = r->weights[i].code * r->weights[i].scale;
        sum += r->a[i] * (scaled + r->weights[i].minimum);
        magnitude += fabs(r->a[i]) * (fabs(scaled) + fabs(r->weights[i].minimum));
    }
    return kd_within(sum, (KD_TERM_ERROR + (double)r->k * 0x1p-27 + kd_rounding_error(*precision_of(r->c))) *
                              magnitude);
}

static kd_truth gated(const kd_gemm_glu_args *args, kd_truth gate, kd_truth up) {
    static const int32_t forms[] = {
        [KD_GLU_GELU_TANH] = KD_GELU_TANH, [KD_GLU_GELU_ERF] = KD_GELU_ERF, [KD_GLU_OAI] = KD_GELU_QUICK};
    const double steepest = 1.13;
    if (isnan(gate.value) || isnan(up.value))
        return kd_exactly(NAN);
    if (args->glu == KD_GLU_OAI) {
        gate.value = fmin(gate.value, args->limit);
        up.value = fmax(fmin(up.value, args->limit), -args->limit) + 1;
    }
    const double active = args->glu == KD_GLU_SILU ? gate.value * kd_sigmoid(gate.value)
                                                   : kd_gelu_truth(forms[args->glu], gate.value).value;
    return kd_within(active * up.value, steepest * gate.bound * (fabs(up.value) + up.bound) +
                                            fabs(active) * (up.bound + KD_TERM_ERROR * fabs(up.value)));
}

/* `old` is the sum of the earlier slots. */
static kd_truth result(const reference *r, int64_t slot, int64_t n, kd_truth old) {
    const int64_t id = (int64_t)r->ids[slot];
    if (is_glu(r->c)) {
        const kd_gemm_glu_args *args = &r->c->args.gemm_glu;
        return gated(args, product(r, id, args->up_first, n), product(r, id, !args->up_first, n));
    }
    const kd_truth term = product(r, id, 0, n);
    if (!mixes(r->c))
        return term;
    return kd_within(old.value + r->mix[slot] * term.value, old.bound + fabs(r->mix[slot]) * term.bound);
}

/* The columns are sampled in whole blocks, as q needs them. */
static void expect_token(const reference *r, int64_t token, kd_truth *truths) {
    kd_case *c = r->c;
    const kd_lanes rows = kd_rows_of(c->tensor[C]->shape);
    const kd_lanes pairs = kd_rows_of(KD_SHAPE(c->tensor[A]->shape.size[0], r->slots));
    const kd_sample blocks = kd_sample_of(c, (r->n + BLOCK - 1) / BLOCK, 3);
    const bool has_codes = is_glu(c) && c->tensor[Q];
    kd_read_or(c, IDS, &pairs, token, r->ids, 0);
    if (mixes(c)) {
        kd_read(c, MIX, &pairs, token, r->mix);
        kd_read_or(c, RESIDUAL, &rows, token, r->mix + r->slots, 0);
    }
    for (int64_t n = 0; n < r->n; n++)
        truths[n] = (kd_truth){.rule = has_codes ? KD_UNPROMISED : KD_UNSAMPLED};
    for (int64_t slot = 0; slot < r->slots; slot++) {
        load_pair(r, token, slot);
        for (int64_t i = 0; i < blocks.count; i++) {
            const int64_t first = kd_sample_at(blocks, i) * BLOCK;
            for (int64_t n = first; n < kd_min(first + BLOCK, r->n); n++) {
                const double residual = r->mix[r->slots + n];
                truths[n] = result(r, slot, n,
                                   slot ? truths[n] : kd_within(residual, KD_TERM_ERROR * fabs(residual)));
            }
        }
        if (!mixes(c))
            kd_expect(c, C, &rows, token * r->slots + slot, truths);
        if (has_codes)
            kd_expect_codes(c, Q, token * r->slots + slot, truths, truths + r->n);
    }
    if (mixes(c))
        kd_expect(c, C, &rows, token, truths);
}

void kd_expect_experts(kd_case *c) {
    const kd_shape a = c->tensor[A]->shape, weights = kd_with_columns(c->tensor[CODES]->shape, kd_columns(a));
    reference r = {c,
                   c->tensor[IDS] ? kd_columns(c->tensor[IDS]->shape) : 1,
                   weights.size[weights.rank - 3],
                   weights.size[weights.rank - 2],
                   kd_columns(a),
                   weights};
    r.a = KD_SCRATCH(c, double, r.k);
    r.a_scale = KD_SCRATCH(c, double, r.k / BLOCK + 1);
    r.row = KD_SCRATCH(c, double, r.k);
    r.ids = KD_SCRATCH(c, double, r.slots);
    r.mix = KD_SCRATCH(c, double, r.slots + r.n); /* and then the residual */
    r.weights = KD_SCRATCH(c, kd_weight, r.k);
    r.bias = KD_SCRATCH(c, double, (2 * r.experts * r.n));
    if (c->tensor[BIAS]) {
        const kd_lanes all = kd_whole(c->tensor[BIAS]->shape);
        kd_read(c, BIAS, &all, 0, r.bias);
    }
    kd_truth *truths = KD_SCRATCH(c, kd_truth, 2 * r.n);
    const kd_sample tokens = kd_sample_of(c, a.size[0], 12);
    for (int64_t i = 0; i < tokens.count; i++)
        expect_token(&r, kd_sample_at(tokens, i), truths);
}
