#include "process.h"

#include <time.h>

enum { EXIT_PATIENCE_SECONDS = 5 };

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct kd_selector *selectors;

static void lock_list(void) {
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void) {
    pthread_mutex_unlock(&list_lock);
}

void kd_process_add(struct kd_selector *selector) {
    lock_list();
    selector->next_in_process = selectors;
    selectors = selector;
    unlock_list();
}

void kd_process_remove(struct kd_selector *selector) {
    lock_list();
    struct kd_selector **link = &selectors;
    while (*link != selector)
        link = &(*link)->next_in_process;
    *link = selector->next_in_process;
    unlock_list();
}

/* The selectors' locks are made anew rather than taken before the fork: their holder may be in the host's
 * log, waiting for a lock of the forking thread's, such as Python's. */
static void recover_in_child(void) {
    for (struct kd_selector *selector = selectors; selector; selector = selector->next_in_process) {
        pthread_mutex_init(&selector->live.config_lock, NULL);
        pthread_mutex_init(&selector->live.trace_lock, NULL);
        kd_rcu_reset(&selector->live.rcu);
        kd_watcher_note_fork(&selector->watcher);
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
    for (struct kd_selector *selector = selectors; selector; selector = selector->next_in_process) {
        if (!lock_unless_stuck(&selector->live.trace_lock))
            continue;
        kd_trace *trace = atomic_load(&selector->live.trace);
        if (trace && kd_trace_has_news(trace))
            kd_trace_write(trace);
        pthread_mutex_unlock(&selector->live.trace_lock);
    }
    unlock_list();
}
