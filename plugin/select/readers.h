/* Lets a writer learn when no reader can still hold a pointer that it has replaced, while readers never wait.
 *
 * A reader counts itself in, loads the pointer, and counts itself out. Counters are spread over cache lines
 * by thread. They come in two phases, so that the writer waits for one that no new reader joins. */
#ifndef KD_SELECT_READERS_H
#define KD_SELECT_READERS_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum { KD_READER_LINE_BITS = 5 };

typedef struct kd_readers {
    atomic_uint phase;
    struct {
        alignas(64) atomic_uint in_phase[2];
    } lines[1 << KD_READER_LINE_BITS];
} kd_readers;

/* Returns what kd_reader_leave takes. */
static inline atomic_uint *kd_reader_enter(kd_readers *readers) {
    uint64_t line = (uint64_t)pthread_self() * UINT64_C(0x9e3779b97f4a7c15) >> (64 - KD_READER_LINE_BITS);
    atomic_uint *count = &readers->lines[line].in_phase[atomic_load(&readers->phase)];
    atomic_fetch_add(count, 1);
    return count;
}

static inline void kd_reader_leave(atomic_uint *count) {
    atomic_fetch_sub_explicit(count, 1, memory_order_release);
}

/* Returns once every reader that had entered has left. */
void kd_readers_wait(kd_readers *readers);

/* For a forked child, in which the readers of other threads will never leave. */
void kd_readers_reset(kd_readers *readers);

#endif
