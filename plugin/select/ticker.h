/* A background thread that calls a function ten times a second, and takes none of the host's signals. */
#ifndef KD_SELECT_TICKER_H
#define KD_SELECT_TICKER_H

#include "error.h"

#include <pthread.h>
#include <stdbool.h>

enum { KD_TICKS_PER_SECOND = 10 };

/* All zeros is a ticker that is not running. */
typedef struct kd_ticker {
    void (*tick)(void *user);
    void *user;
    bool running, stopping;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} kd_ticker;

kd_status kd_ticker_start(kd_ticker *ticker, void (*tick)(void *user), void *user);

/* Returns when the thread has ended. */
void kd_ticker_stop(kd_ticker *ticker);

#endif
