#include "readers.h"

#include <time.h>

enum { LINES = 1 << KD_READER_LINE_BITS };

void kd_readers_wait(kd_readers *readers) {
    for (unsigned closed = 0; closed < 2; closed++) {
        atomic_store(&readers->phase, !closed);
        for (int line = 0; line < LINES; line++)
            while (atomic_load(&readers->lines[line].in_phase[closed]))
                nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

void kd_readers_reset(kd_readers *readers) {
    atomic_store(&readers->phase, 0);
    for (int line = 0; line < LINES; line++)
        for (int phase = 0; phase < 2; phase++)
            atomic_store(&readers->lines[line].in_phase[phase], 0);
}
