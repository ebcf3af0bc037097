#include "expect.h"

#include <float.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static kd_truth blend(const kd_case *c, kd_truth truth, double old) {
    if (truth.rule == KD_UNPROMISED || truth.rule == KD_NOT_FINITE)
        return truth;
    double scaled = c->alpha * truth.value, kept = c->beta == 0 ? 0 : c->beta * old;
    double terms = fabs(scaled) + fabs(kept);
    bool overflows = isfinite(truth.value) && fmax(fabs(truth.value) + truth.bound, fabs(scaled)) > FLT_MAX;
    if (overflows || (isfinite(kept) && fabs(kept) > FLT_MAX))
        return (kd_truth){.rule = KD_UNPROMISED};
    double rounding = c->beta == 0 ? FLT_EPSILON / 2 : KD_TERM_ERROR;
    double underflow = truth.value == 0 ? 0 : FLT_TRUE_MIN;
    return kd_within(scaled + kept, fabsf(c->alpha) * (truth.bound + underflow) + rounding * terms);
}

static void record(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const kd_truth *truths,
                   bool blended) {
    kd_buffer *out = c->tensor[slot];
    kd_elements(c, out);
    if (out->expected_count + lanes->length > out->expected_capacity) {
        out->expected_capacity = 2 * out->expected_count + lanes->length;
        out->expected = kd_resize(out->expected, out->expected_capacity * (int64_t)sizeof *out->expected);
    }
    for (kd_walk walk = kd_walk_lane(out, lanes, lane); walk.index < lanes->length; kd_step(&walk)) {
        kd_truth truth = truths[walk.index];
        if (truth.rule == KD_UNSAMPLED)
            continue;
        if (blended)
            truth = blend(c, truth, kd_value_at(out, walk.offset));
        truth.bound = truth.bound < c->error_cap ? truth.bound : c->error_cap;
        out->expected[out->expected_count++] = (kd_expectation){walk.offset, truth};
    }
}

void kd_expect(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const kd_truth *truths) {
    record(c, slot, lanes, lane, truths, false);
}

void kd_expect_blended(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const kd_truth *truths) {
    record(c, slot, lanes, lane, truths, c->alpha != 1 || c->beta != 0);
}

void kd_pin(kd_case *c, int slot, const double *values, int64_t count) {
    c->tensor[slot]->pinned = memcpy(KD_SCRATCH(c, double, count), values, (size_t)count * sizeof *values);
    c->tensor[slot]->pinned_count = count;
}

/* Pinned floating values are written to about seven digits. */
static bool matches_pin(int32_t dtype, kd_truth truth, double pin) {
    if (truth.rule == KD_UNPROMISED || isnan(pin))
        return truth.rule != KD_UNPROMISED && isnan(truth.value);
    if (!kd_is_floating(dtype))
        return kd_error(dtype, truth, pin) == 0;
    return truth.value == pin || (isfinite(pin) && fabs(truth.value - pin) <= 1e-7 * fabs(pin));
}

void kd_fault(kd_verdict *verdict, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (verdict->wrong++ == 0)
        vsnprintf(verdict->first_wrong, sizeof verdict->first_wrong, format, values);
    va_end(values);
}

void kd_compute_expectations(kd_case *c, kd_verdict *verdict) {
    c->spec->expect(c);
    for (int slot = 0; slot < KD_SLOTS; slot++) {
        const kd_buffer *out = c->tensor[slot];
        for (int64_t i = 0; out && out->pinned && i < out->expected_count; i++) {
            double pin = out->pinned[i % out->pinned_count];
            if (!matches_pin(out->dtype, out->expected[i].truth, pin))
                kd_fault(verdict,
                         "the reference gives %.9g for result %" PRId64 " of %s, which is known to be %.9g",
                         out->expected[i].truth.value, i, c->op->fields[slot].name, pin);
        }
    }
}

static double integer_error(int32_t dtype, kd_truth truth, double got) {
    if (got == truth.value || truth.rule == KD_NOT_FINITE || isnan(truth.value))
        return 0;
    double low = fmin(rint(truth.value - truth.bound), kd_largest(dtype));
    double high = fmax(rint(truth.value + truth.bound), kd_lowest(dtype));
    return low <= got && got <= high ? 0 : INFINITY;
}

static double full_bound(int32_t dtype, kd_truth truth) {
    if (truth.bound == 0 && (truth.value == 0 || (dtype == KD_F32 && truth.value == (float)truth.value)))
        return 0;
    return truth.bound + (dtype == KD_F32 ? FLT_TRUE_MIN : kd_spacing(dtype, truth.value));
}

double kd_error(int32_t dtype, kd_truth truth, double got) {
    if (truth.rule == KD_UNPROMISED)
        return 0;
    if (!kd_is_floating(dtype))
        return integer_error(dtype, truth, got);
    bool same_sign = !signbit(got) == !signbit(truth.value), right;
    if (truth.rule == KD_NOT_FINITE)
        right = !isfinite(got);
    else if (isnan(truth.value) || isnan(got))
        right = isnan(truth.value) && isnan(got);
    else if (got == truth.value)
        right = same_sign || truth.rule != KD_SIGNED;
    else if (isinf(got))
        right = (same_sign ? 1 : -1) * fabs(truth.value) + full_bound(dtype, truth) > kd_largest(dtype);
    else
        return isinf(truth.value) ? INFINITY : fabs(got - truth.value) / full_bound(dtype, truth);
    return right ? 0 : INFINITY;
}

static void describe_wrong(const kd_case *c, int slot, const kd_expectation *expected, double got, FILE *to) {
    const kd_buffer *out = c->tensor[slot];
    kd_lanes all = kd_whole(out->shape);
    kd_walk walk = kd_walk_lane(out, &all, 0);
    while (walk.offset != expected->offset)
        kd_step(&walk);
    fprintf(to, "%s[", c->op->fields[slot].name);
    int64_t inside = all.length;
    for (int axis = 0; axis < out->shape.rank; axis++) {
        inside /= out->shape.size[axis];
        fprintf(to, "%s%" PRId64, axis ? "," : "", walk.index / inside % out->shape.size[axis]);
    }
    kd_truth truth = expected->truth;
    if (truth.rule == KD_NOT_FINITE)
        fprintf(to, "] is %.9g, but must be NaN or infinite", got);
    else
        fprintf(to, "] is %.10g, not %.10g within %.3g", got, truth.value,
                kd_is_floating(out->dtype) ? full_bound(out->dtype, truth) : truth.bound);
}

void kd_judge(kd_verdict *verdict, const kd_case *c, int slot, const kd_expectation *expected, double got) {
    double error = kd_error(c->tensor[slot]->dtype, expected->truth, got);
    if (error > verdict->worst)
        verdict->worst = error;
    if (!(error <= 1) && verdict->wrong++ == 0) {
        FILE *to = kd_or_exit(fmemopen(verdict->first_wrong, sizeof verdict->first_wrong, "w"));
        describe_wrong(c, slot, expected, got, to);
        fclose(to);
    }
    uint64_t bits = 1;
    if (!isnan(got))
        memcpy(&bits, &got, sizeof bits);
    verdict->digest = (verdict->digest ^ verdict->digest >> 29 ^ bits) * 0x9e3779b97f4a7c15;
}
