/* A background thread that calls a function ten times a second, and takes none of the host's signals. */
#ifndef KD_SELECT_PERIODIC_H
#define KD_SELECT_PERIODIC_H

#include "error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

enum { KD_TICKS_PER_SECOND = 10 };

/* All zeros is one that is not running. */
typedef struct kd_periodic {
    void (*tick)(void *user);
    void *user;
    bool running;
    pthread_t thread;
    sem_t stop;
} kd_periodic;

kd_status kd_periodic_start(kd_periodic *periodic, void (*tick)(void *user), void *user);

/* Returns when the thread has ended. */
void kd_periodic_stop(kd_periodic *periodic);

#endif
