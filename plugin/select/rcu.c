#include "rcu.h"

#include <time.h>

enum { LINES = 1 << KD_RCU_LINE_BITS };

void kd_rcu_synchronize(kd_rcu *rcu) {
    for (unsigned closed = 0; closed < 2; closed++) {
        atomic_store(&rcu->phase, !closed);
        for (int line = 0; line < LINES; line++)
            while (atomic_load(&rcu->lines[line].in_phase[closed]))
                nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

void kd_rcu_reset(kd_rcu *rcu) {
    atomic_store(&rcu->phase, 0);
    for (int line = 0; line < LINES; line++)
        for (int phase = 0; phase < 2; phase++)
            atomic_store(&rcu->lines[line].in_phase[phase], 0);
}
