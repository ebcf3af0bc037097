/* Reductions over a team: lanes first, then waves through shared memory. Every thread of the workgroup must
 * take part. All of a team get the same bits, since the order of the steps is fixed. */
#ifndef KD_ROWS_GPU_TEAM_H
#define KD_ROWS_GPU_TEAM_H

#include "arch/gpu.h"
#include "rows/plan.h"

/* The threads whose indices differ only in the bits of `mask`, which are adjacent. */
typedef struct kd_team {
    uint32_t mask, stride_log2;
    uint32_t turn; /* which of two buffers is free, so that a reduction needs one barrier only */
} kd_team;

enum kd_team_op { KD_TEAM_ADD, KD_TEAM_MULTIPLY, KD_TEAM_MAX, KD_TEAM_ADD_BITS, KD_TEAM_MAX_BITS };

KD_INLINE kd_team kd_team_of(uint32_t size_log2, uint32_t stride_log2) {
    return (kd_team){((1u << size_log2) - 1) << stride_log2, stride_log2, 0};
}

KD_INLINE uint32_t kd_team_size(const kd_team *team) {
    return (team->mask >> team->stride_log2) + 1;
}

/* This thread's place in its team. */
KD_INLINE uint32_t kd_team_member(const kd_team *team) {
    return (kd_thread() & team->mask) >> team->stride_log2;
}

KD_INLINE uint32_t kd_team_combine(enum kd_team_op op, uint32_t a, uint32_t b) {
    switch (op) {
    case KD_TEAM_ADD: return kd_bits_of(kd_float_of(a) + kd_float_of(b));
    case KD_TEAM_MULTIPLY: return kd_bits_of(kd_float_of(a) * kd_float_of(b));
    case KD_TEAM_MAX: return kd_bits_of(__builtin_fmaxf(kd_float_of(a), kd_float_of(b)));
    case KD_TEAM_ADD_BITS: return a + b;
    default: return a > b ? a : b;
    }
}

KD_INLINE uint32_t kd_lanes_reduce(uint32_t mask, enum kd_team_op op, uint32_t bits) {
    KD_UNROLL
    for (uint32_t distance = 1; distance < KD_WAVE; distance *= 2) {
#if KD_WAVE == 64 /* four scalar reads are quicker than two exchanges through the LDS crossbar */
        if (distance == 16 && mask % KD_WAVE == KD_WAVE - 1)
            return kd_team_combine(op, kd_team_combine(op, kd_readlane(bits, 0), kd_readlane(bits, 16)),
                                   kd_team_combine(op, kd_readlane(bits, 32), kd_readlane(bits, 48)));
#endif
        if (mask & distance)
            bits = kd_team_combine(op, bits, kd_lane_xor(bits, distance));
    }
    return bits;
}

/* A team's stride is at most a wave, and above 1 only with up to KD_SWEEP_THREADS threads. */
KD_INLINE uint32_t kd_team_reduce(kd_team *team, enum kd_team_op op, uint32_t bits) {
    KD_SHARED uint32_t buffers[2][KD_SWEEP_THREADS];
    bits = kd_lanes_reduce(team->mask, op, bits);
    if (team->mask < KD_WAVE)
        return bits;

    KD_LOCAL uint32_t *slots = buffers[team->turn ^= 1];
    if (!(kd_lane() & team->mask))
        slots[(kd_wave() << team->stride_log2) + kd_lane()] = bits;
    kd_barrier();

    uint32_t other_waves = team->mask / KD_WAVE, count = (other_waves + 1) << team->stride_log2;
    slots += (kd_wave() & ~other_waves) << team->stride_log2;
    bits = slots[kd_lane() & (count - 1)];
    KD_ROLLED
    for (uint32_t done = KD_WAVE; done < count; done += KD_WAVE)
        bits = kd_team_combine(op, bits, slots[done + kd_lane()]);
    return kd_lanes_reduce(team->mask & (count - 1), op, bits);
}

KD_INLINE float kd_team_sum(kd_team *team, float value) {
    return kd_float_of(kd_team_reduce(team, KD_TEAM_ADD, kd_bits_of(value)));
}

KD_INLINE float kd_team_product(kd_team *team, float value) {
    return kd_float_of(kd_team_reduce(team, KD_TEAM_MULTIPLY, kd_bits_of(value)));
}

/* Passes over NaN. */
KD_INLINE float kd_team_max(kd_team *team, float value) {
    return kd_float_of(kd_team_reduce(team, KD_TEAM_MAX, kd_bits_of(value)));
}

KD_INLINE uint32_t kd_team_max_bits(kd_team *team, uint32_t bits) {
    return kd_team_reduce(team, KD_TEAM_MAX_BITS, bits);
}

/* Exact for magnitudes below 2^44. */
KD_INLINE int64_t kd_team_tally(kd_team *team, int64_t value) {
    enum { LOW_BITS = 23 }; /* leaves room for the carries of KD_MAX_THREADS terms */
    uint32_t low = kd_team_reduce(team, KD_TEAM_ADD_BITS, value & ((1 << LOW_BITS) - 1));
    int32_t high = (int32_t)kd_team_reduce(team, KD_TEAM_ADD_BITS, (uint32_t)(value >> LOW_BITS));
    return (int64_t)high * (1 << LOW_BITS) + low;
}

#endif
