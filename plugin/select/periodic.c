#include "periodic.h"

#include <signal.h>
#include <string.h>
#include <time.h>

enum { NS_PER_SECOND = 1000000000 };

/* False once it is time to stop. */
static bool wait_for_tick(kd_periodic *periodic) {
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    due.tv_nsec += NS_PER_SECOND / KD_TICKS_PER_SECOND;
    due.tv_sec += due.tv_nsec / NS_PER_SECOND;
    due.tv_nsec %= NS_PER_SECOND;

    pthread_mutex_lock(&periodic->lock);
    while (!periodic->stopping && !pthread_cond_timedwait(&periodic->wake, &periodic->lock, &due))
        continue;
    bool going_on = !periodic->stopping;
    pthread_mutex_unlock(&periodic->lock);
    return going_on;
}

static void *run(void *user) {
    kd_periodic *periodic = user;
    pthread_setname_np(pthread_self(), "kerndial-watch");
    while (wait_for_tick(periodic))
        periodic->tick(periodic->user);
    return NULL;
}

kd_status kd_periodic_start(kd_periodic *periodic, void (*tick)(void *user), void *user) {
    *periodic = (kd_periodic){.tick = tick, .user = user, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&periodic->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);

    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    int error = pthread_create(&periodic->thread, NULL, run, periodic);
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    if (error) {
        char buffer[128];
        pthread_cond_destroy(&periodic->wake);
        return kd_fail(KD_OUT_OF_MEMORY, "cannot start a thread: %s",
                       strerror_r(error, buffer, sizeof buffer));
    }
    periodic->running = true;
    return KD_OK;
}

void kd_periodic_stop(kd_periodic *periodic) {
    if (!periodic->running)
        return;
    pthread_mutex_lock(&periodic->lock);
    periodic->stopping = true;
    pthread_cond_signal(&periodic->wake);
    pthread_mutex_unlock(&periodic->lock);
    pthread_join(periodic->thread, NULL);
    pthread_cond_destroy(&periodic->wake);
    pthread_mutex_destroy(&periodic->lock);
    periodic->running = false;
}
