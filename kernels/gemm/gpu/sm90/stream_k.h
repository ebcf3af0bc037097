/* Stream-K for the last, partial wave of a persistent grid. Each unit of that wave has an owner, which runs
 * the head of its K. The rest of K is cut into tails, which the clusters that would idle take in turn: these
 * helpers leave partial sums for the owners. Unlike in plain stream-K, the owners stay in step, and so do the
 * helpers, so they still share their loads in the L2.
 *
 * The helpers are the first clusters, so an owner only waits for workgroups that started before it. */
#ifndef KD_GEMM_GPU_SM90_STREAM_K_H
#define KD_GEMM_GPU_SM90_STREAM_K_H

#include <stdbool.h>
#include <stdint.h>

/* All zeros where there is no such wave. Each helper has a tail at least, and each tail a step. */
typedef struct kd_stream_k {
    uint32_t owners, helpers;
    uint32_t tails; /* of each unit */
    uint32_t head_steps, tail_steps;
} kd_stream_k;

/* What a cluster multiplies between two visits to its accumulators. */
typedef struct kd_piece {
    uint32_t unit, first_step, steps;
    bool is_last, is_tail;
} kd_piece;

/* Units are counted from the wave's first. */
static inline kd_piece kd_head_piece(kd_stream_k wave, uint32_t unit) {
    return (kd_piece){unit, 0, wave.head_steps, .is_last = true};
}

/* Tails are numbered across the units first. A helper starts with the one of its own number. */
static inline kd_piece kd_tail_piece(kd_stream_k wave, uint32_t tail) {
    return (kd_piece){tail % wave.owners, wave.head_steps + tail / wave.owners * wave.tail_steps,
                      wave.tail_steps, tail + wave.helpers >= wave.owners * wave.tails, .is_tail = true};
}

#endif
