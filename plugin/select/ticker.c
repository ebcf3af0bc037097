#include "ticker.h"

#include <signal.h>
#include <string.h>
#include <time.h>

enum { NS_PER_SECOND = 1000000000 };

/* False once it is time to stop. */
static bool wait_for_tick(kd_ticker *ticker) {
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    due.tv_nsec += NS_PER_SECOND / KD_TICKS_PER_SECOND;
    due.tv_sec += due.tv_nsec / NS_PER_SECOND;
    due.tv_nsec %= NS_PER_SECOND;

    pthread_mutex_lock(&ticker->lock);
    while (!ticker->stopping && !pthread_cond_timedwait(&ticker->wake, &ticker->lock, &due))
        continue;
    bool going_on = !ticker->stopping;
    pthread_mutex_unlock(&ticker->lock);
    return going_on;
}

static void *run(void *user) {
    kd_ticker *ticker = user;
    pthread_setname_np(pthread_self(), "kerndial-upkeep");
    while (wait_for_tick(ticker))
        ticker->tick(ticker->user);
    return NULL;
}

kd_status kd_ticker_start(kd_ticker *ticker, void (*tick)(void *user), void *user) {
    *ticker = (kd_ticker){.tick = tick, .user = user, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ticker->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);

    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    int error = pthread_create(&ticker->thread, NULL, run, ticker);
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    if (error) {
        char buffer[128];
        pthread_cond_destroy(&ticker->wake);
        return kd_fail(KD_OUT_OF_MEMORY, "cannot start a thread: %s",
                       strerror_r(error, buffer, sizeof buffer));
    }
    ticker->running = true;
    return KD_OK;
}

void kd_ticker_stop(kd_ticker *ticker) {
    if (!ticker->running)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->stopping = true;
    pthread_cond_signal(&ticker->wake);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
    pthread_cond_destroy(&ticker->wake);
    pthread_mutex_destroy(&ticker->lock);
    ticker->running = false;
}
