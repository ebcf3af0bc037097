/* What a result must be, and how far from it an output is. */
#ifndef KD_CONFORMANCE_EXPECT_H
#define KD_CONFORMANCE_EXPECT_H

#include "error.h"
#include "lanes.h"

/* The bound of results that are sums of terms, as a fraction of the terms' magnitudes. */
#define KD_TERM_ERROR 1e-5
/* No relative accuracy is promised below this. */
#define KD_NEGLIGIBLE 1e-30

typedef enum kd_rule {
    KD_UNSAMPLED,
    KD_WITHIN,     /* a NaN needs a NaN, and an infinity the same infinity */
    KD_SIGNED,     /* and a zero needs the same sign */
    KD_NOT_FINITE, /* the order of operations decides between NaN and an infinity */
    KD_UNPROMISED
} kd_rule;

typedef struct kd_truth {
    double value;
    double bound; /* in f32; a narrower output gets one unit in its last place on top */
    kd_rule rule;
} kd_truth;

typedef struct kd_expectation {
    int64_t offset;
    kd_truth truth;
} kd_expectation;

static inline kd_truth kd_within(double value, double bound) {
    return (kd_truth){value, isfinite(value) ? bound : 0, KD_WITHIN};
}

static inline kd_truth kd_exactly(double value) {
    return kd_within(value, 0);
}

/* States one lane of an output. */
void kd_expect(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const kd_truth *truths);

/* The same for an output that is alpha * truth + beta * its old value. */
void kd_expect_blended(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const kd_truth *truths);

/* Holds the reference itself to known results, which repeat in the order that it states its own. */
void kd_pin(kd_case *c, int slot, const double *values, int64_t count);

/* The error as a fraction of the bound. */
double kd_error(int32_t dtype, kd_truth truth, double got);

typedef struct kd_verdict {
    double worst;
    uint64_t digest; /* of the results, with all NaNs alike */
    int64_t wrong;
    char first_wrong[512];
} kd_verdict;

/* A verdict starts zeroed. This counts a fault, and keeps the words for the first. */
KD_PRINTF(2) void kd_fault(kd_verdict *verdict, const char *format, ...);

/* Runs the reference, which is at fault if it disagrees with a pinned result. */
void kd_compute_expectations(kd_case *c, kd_verdict *verdict);

/* Adds one result to a verdict. */
void kd_judge(kd_verdict *verdict, const kd_case *c, int slot, const kd_expectation *expected, double got);

#endif
