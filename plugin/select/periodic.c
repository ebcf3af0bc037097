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

    return sem_clockwait(&periodic->stop, CLOCK_MONOTONIC, &due) != 0;
}

static void *run(void *user) {
    kd_periodic *periodic = user;
    pthread_setname_np(pthread_self(), "kerndial-watch");
    while (wait_for_tick(periodic))
        periodic->tick(periodic->user);
    return NULL;
}

kd_status kd_periodic_start(kd_periodic *periodic, void (*tick)(void *user), void *user) {
    *periodic = (kd_periodic){.tick = tick, .user = user};
    sem_init(&periodic->stop, 0, 0);

    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    int error = pthread_create(&periodic->thread, NULL, run, periodic);
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    if (error) {
        char buffer[128];
        return kd_fail(KD_OUT_OF_MEMORY, "cannot start a thread: %s",
                       strerror_r(error, buffer, sizeof buffer));
    }
    periodic->running = true;
    return KD_OK;
}

void kd_periodic_stop(kd_periodic *periodic) {
    if (!periodic->running)
        return;
    sem_post(&periodic->stop);
    pthread_join(periodic->thread, NULL);
    sem_destroy(&periodic->stop);
    periodic->running = false;
}
