/* Seeded choices. C leaves the order of a call's arguments open, so draw once per statement: a case must
 * replay the same under any compiler. */
#ifndef KD_CONFORMANCE_RANDOM_H
#define KD_CONFORMANCE_RANDOM_H

#include "case.h"

/* SplitMix64. */
static inline uint64_t kd_next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline double kd_uniform(kd_case *c, double low, double high) {
    return low + (high - low) * 0x1p-53 * (double)(int64_t)(kd_next_random(&c->random) >> 11);
}

/* From 0 to limit - 1. */
static inline int64_t kd_below(kd_case *c, int64_t limit) {
    return (int64_t)kd_uniform(c, 0, (double)limit);
}

static inline bool kd_one_in(kd_case *c, int odds) {
    return kd_below(c, odds) == 0;
}

#define KD_PICK(c, ...) ((const double[]){__VA_ARGS__})[kd_below(c, KD_COUNT(((double[]){__VA_ARGS__})))]

#endif
