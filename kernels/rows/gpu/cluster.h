/* KD_CLUSTER: the waves of a cluster tell each other what they found, through shared memory. */
#ifndef KD_ROWS_GPU_CLUSTER_H
#define KD_ROWS_GPU_CLUSTER_H

#include "rows/gpu/row.h"

#if KD_HAS_CLUSTERS

#include "arch/nvidia_matrix.h"

/* A barrier that counts bytes, and a pair of values from each wave of the cluster. */
typedef struct kd_mailbox {
    uint64_t delivered;
    kd_f32x2 pairs[KD_MAX_CLUSTER * KD_MAX_THREADS / KD_WAVE];
} kd_mailbox;

KD_INLINE KD_LOCAL kd_mailbox *kd_own_mailbox(void) {
    KD_SHARED kd_mailbox mailbox;
    return &mailbox;
}

KD_INLINE uint32_t kd_waves_of_cluster(const kd_row *row) {
    return row->plan->partial_count * (kd_team_size(&row->team) / KD_WAVE);
}

/* Well before kd_cluster_share, so that the others have heard of it by then. */
KD_INLINE void kd_mailbox_open(const kd_row *row) {
    uint32_t delivered = kd_address_of(&kd_own_mailbox()->delivered);
    if (kd_thread() == 0) {
        kd_mbarrier_init(delivered, 1);
        kd_mbarrier_expect(delivered, kd_waves_of_cluster(row) * sizeof(kd_f32x2));
        kd_mbarrier_publish_to_peers();
    }
    kd_cluster_arrive();
}

/* Passes this wave's pair to every workgroup, and returns those of all kd_waves_of_cluster. Once a kernel.
 * Stores that count on a barrier need no fence, which would wait for all of the thread's memory traffic. */
KD_INLINE KD_LOCAL const kd_f32x2 *kd_cluster_share(const kd_row *row, kd_f32x2 pair) {
    KD_LOCAL kd_mailbox *mailbox = kd_own_mailbox();
    KD_LOCAL kd_f32x2 *slot =
        &mailbox->pairs[kd_group_x() * (kd_team_size(&row->team) / KD_WAVE) + kd_wave()];
    uint32_t parts = row->plan->partial_count, delivered = kd_address_of(&mailbox->delivered);
    kd_cluster_wait();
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
