/* KD_CLUSTER: each workgroup of a cluster is one team, and keeps its part of operand 0 in shared memory. */
#ifndef KD_COMMON_CLUSTER_H
#define KD_COMMON_CLUSTER_H

#include "common/chunk.h"

#if KD_HAS_CLUSTERS

#include "target/nvidia_matrix.h"

extern KD_LOCAL kd_i32x4 kd_staged_packs[];

/* Two barriers that count bytes, and a pair of values from each wave of the cluster. */
typedef struct kd_mailbox {
    uint64_t staged, delivered;
    kd_f32x2 pairs[KD_MAX_CLUSTER * KD_MAX_THREADS / KD_WAVE];
} kd_mailbox;

KD_INLINE KD_LOCAL kd_mailbox *kd_own_mailbox(void) {
    KD_SHARED kd_mailbox mailbox;
    return &mailbox;
}

KD_INLINE uint32_t kd_waves_of_cluster(const kd_line *line) {
    return line->plan->partial_count * (kd_team_size(&line->team) / KD_WAVE);
}

/* Returns once the part has arrived, and every workgroup of the cluster can take mail. */
KD_INLINE void kd_stage(const kd_line *line) {
    uint32_t staged = kd_address_of(&kd_own_mailbox()->staged),
             delivered = kd_address_of(&kd_own_mailbox()->delivered);
    if (kd_thread() == 0) {
        kd_chunk first = kd_only_chunk(line);
        uint32_t bytes = line->packs ? (uint32_t)(line->end - line->first) * line->form.lead_bytes : 0;
        kd_mbarrier_init(staged, 1);
        kd_mbarrier_init(delivered, 1);
        kd_mbarrier_publish();
        kd_mbarrier_expect(staged, bytes);
        kd_mbarrier_expect(delivered, kd_waves_of_cluster(line) * sizeof(kd_f32x2));
        if (bytes)
            kd_copy_bulk(kd_address_of(kd_staged_packs), kd_place_of(&first, 0, line->form.lead_bytes).at,
                         bytes, staged);
    }
    kd_barrier();
    kd_cluster_leave();
    kd_mbarrier_wait(staged, 0);
}

/* kd_fetch of operand 0 after kd_stage, with a fill of 0. */
KD_INLINE void kd_fetch_staged(const kd_chunk *chunk, uint32_t *words) {
    uint32_t team_size = (1u << chunk->step_log2) / chunk->form.width;
    KD_EACH (pack, chunk->form.packs) {
        kd_i32x4 vector = 0;
        if (pack < chunk->live)
            vector = kd_staged_packs[kd_thread() + (chunk->progress + pack) * team_size];
        KD_EACH (i, 4)
            words[pack * chunk->form.width + i] = vector[i];
    }
}

/* Passes this wave's pair to every workgroup, and returns those of all kd_waves_of_cluster. Once a kernel.
 * Stores that count on a barrier need no fence, which would wait for all of the thread's memory traffic. */
KD_INLINE KD_LOCAL const kd_f32x2 *kd_cluster_share(const kd_line *line, kd_f32x2 pair) {
    KD_LOCAL kd_mailbox *mailbox = kd_own_mailbox();
    KD_LOCAL kd_f32x2 *slot =
        &mailbox->pairs[kd_group_x() * (kd_team_size(&line->team) / KD_WAVE) + kd_wave()];
    uint32_t parts = line->plan->partial_count, delivered = kd_address_of(&mailbox->delivered);
    if (parts == 1) { /* st.async is for clusters of two or more */
        if (kd_lane() == 0)
            *slot = pair;
        kd_barrier();
        return mailbox->pairs;
    }
    if (kd_lane() < parts)
        kd_send_pair(kd_peer_address(kd_address_of(slot), kd_lane()), pair,
                     kd_peer_address(delivered, kd_lane()));
    kd_mbarrier_wait(delivered, 0);
    return mailbox->pairs;
}

#endif

#endif
