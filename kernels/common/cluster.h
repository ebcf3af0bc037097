/* KD_CLUSTER: each workgroup of a cluster is one team, and keeps its part of operand 0 in shared memory. A
 * thread reads back only the packs that it copied there itself, so they need no barrier. */
#ifndef KD_COMMON_CLUSTER_H
#define KD_COMMON_CLUSTER_H

#include "common/chunk.h"

#if KD_HAS_CLUSTERS

extern KD_LOCAL kd_i32x4 kd_staged_packs[];

KD_INLINE KD_LOCAL kd_i32x4 *kd_staged_at(kd_form form, uint32_t progress) {
    return kd_staged_packs + kd_thread() + progress / form.width;
}

KD_INLINE void kd_stage(const kd_line *line) {
    kd_chunk first = kd_chunk_at(line, line->first);
    kd_place place = kd_place_of(&first, 0, line->form.lead_bytes);
    int32_t length = (int32_t)(line->end - line->first);
    kd_cluster_announce();
    KD_ROLLED
    for (int32_t done = 0; done < length; done += 1 << line->step_log2, place.at += place.step)
        kd_copy_to_shared(kd_staged_at(line->form, done), place.at);
    kd_await_copies();
}

/* kd_fetch of operand 0 after kd_stage, with a fill of 0. */
KD_INLINE void kd_fetch_staged(const kd_chunk *chunk, uint32_t *words) {
    KD_EACH (pack, chunk->form.packs) {
        kd_i32x4 vector = 0;
        if (pack < chunk->live)
            vector = *kd_staged_at(chunk->form, chunk->progress + (pack << chunk->step_log2));
        KD_EACH (i, 4)
            words[pack * chunk->form.width + i] = vector[i];
    }
}

/* Gives lane i what part i % KD_MAX_CLUSTER passed, or `absent`. Once per kernel, after kd_stage. */
KD_INLINE kd_f32x2 kd_cluster_share(const kd_line *line, kd_f32x2 own, kd_f32x2 absent) {
    KD_SHARED kd_f32x2 inbox[KD_MAX_CLUSTER];
    uint32_t parts = line->plan->partial_count, part = kd_thread() % KD_MAX_CLUSTER;
    kd_cluster_wait();
    if (kd_thread() < parts)
        kd_cluster_store(&inbox[kd_group_x()], kd_thread(), own);
    kd_cluster_arrive();
    kd_cluster_wait();
    return part < parts ? inbox[part] : absent;
}

#endif

#endif
