#include "process.h"

#include "state.h"

#include <time.h>

enum { EXIT_PATIENCE_SECONDS = 5 };

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static kd_selector *live;

static void lock_list(void) {
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void) {
    pthread_mutex_unlock(&list_lock);
}

void kd_process_add(kd_selector *selector) {
    lock_list();
    selector->next_live = live;
    live = selector;
    unlock_list();
}

void kd_process_remove(kd_selector *selector) {
    lock_list();
    kd_selector **link = &live;
    while (*link != selector)
        link = &(*link)->next_live;
    *link = selector->next_live;
    unlock_list();
}

/* The selectors' locks are made anew rather than taken before the fork: their holder may be in the host's
 * log, waiting for a lock of the forking thread's, such as Python's. */
static void recover_in_child(void) {
    for (kd_selector *selector = live; selector; selector = selector->next_live) {
        pthread_mutex_init(&selector->config_lock, NULL);
        pthread_mutex_init(&selector->trace_lock, NULL);
        kd_readers_reset(&selector->readers);
        kd_upkeep_note_fork(selector);
        if (selector->trace)
            kd_trace_disown(selector->trace);
    }
    unlock_list();
}

/* The C library forgets the handlers when the plugin is closed. */
__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(lock_list, unlock_list, recover_in_child);
}

/* A signal handler may call exit on the very thread that holds the lock. */
static bool lock_unless_stuck(pthread_mutex_t *lock) {
    struct timespec limit = {.tv_sec = time(NULL) + EXIT_PATIENCE_SECONDS};
    return !pthread_mutex_timedlock(lock, &limit);
}

/* For hosts that never destroy their contexts. Their log may be gone by now, so a failure goes untold. */
__attribute__((destructor)) static void write_traces_at_exit(void) {
    if (!lock_unless_stuck(&list_lock))
        return;
    for (kd_selector *selector = live; selector; selector = selector->next_live) {
        if (!lock_unless_stuck(&selector->trace_lock))
            continue;
        kd_trace *trace = atomic_load(&selector->trace);
        if (trace && kd_trace_has_news(trace))
            kd_trace_write(trace);
        pthread_mutex_unlock(&selector->trace_lock);
    }
    unlock_list();
}
