/* Read-copy-update: a writer learns when no reader still holds a pointer that it replaced. Readers never
 * wait.
 *
 * A reader counts itself in, loads the pointer, and counts itself out. Counters are spread over cache lines
 * by thread. They come in two phases, so that the writer waits for one that no new reader joins. */
#ifndef KD_SELECT_RCU_H
#define KD_SELECT_RCU_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum { KD_RCU_LINE_BITS = 5 };

typedef struct kd_rcu {
    atomic_uint phase;
    struct {
        alignas(64) atomic_uint in_phase[2];
    } lines[1 << KD_RCU_LINE_BITS];
} kd_rcu;

/* Returns what kd_rcu_read_unlock takes. */
static inline atomic_uint *kd_rcu_read_lock(kd_rcu *rcu) {
    uint64_t line = (uint64_t)pthread_self() * UINT64_C(0x9e3779b97f4a7c15) >> (64 - KD_RCU_LINE_BITS);
    atomic_uint *count = &rcu->lines[line].in_phase[atomic_load(&rcu->phase)];
    atomic_fetch_add(count, 1);
    return count;
}

static inline void kd_rcu_read_unlock(atomic_uint *count) {
    atomic_fetch_sub_explicit(count, 1, memory_order_release);
}

/* Returns once every reader that had entered has left. */
void kd_rcu_synchronize(kd_rcu *rcu);

/* For a forked child, in which the readers of other threads will never leave. */
void kd_rcu_reset(kd_rcu *rcu);

#endif
