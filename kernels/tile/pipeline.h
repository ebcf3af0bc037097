/* A producer-consumer pipeline on sm_90: a circle of stages in shared memory, each with a "full" and an
 * "empty" mbarrier. */
#ifndef KD_TILE_PIPELINE_H
#define KD_TILE_PIPELINE_H

#include "arch/nvidia_matrix.h"

/* A consumer starts in phase 0. A producer starts in phase 1, in which new barriers say "empty". */
typedef struct kd_pipeline_state {
    uint32_t stage, phase;
} kd_pipeline_state;

KD_INLINE void kd_pipeline_advance(kd_pipeline_state *state, uint32_t stages) {
    if (++state->stage == stages)
        *state = (kd_pipeline_state){0, state->phase ^ 1};
}

/* `barriers` is their offset in dynamic shared memory. A stage's two take 16 bytes. */
KD_INLINE uint32_t kd_full_barrier(uint32_t barriers, uint32_t stage) {
    return kd_address_of(kd_dynamic_shared) + barriers + 16 * stage;
}

KD_INLINE uint32_t kd_empty_barrier(uint32_t barriers, uint32_t stage) {
    return kd_full_barrier(barriers, stage) + 8;
}

/* The counts are of the arrivals that complete a phase. */
KD_INLINE void kd_pipeline_init(uint32_t barriers, uint32_t stage, uint32_t producers, uint32_t consumers) {
    kd_mbarrier_init(kd_full_barrier(barriers, stage), producers);
    kd_mbarrier_init(kd_empty_barrier(barriers, stage), consumers);
    kd_mbarrier_publish();
}

#endif
