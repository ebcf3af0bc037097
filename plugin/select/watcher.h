/* The thread behind KERNDIAL_WATCH and KERNDIAL_TRACE: it reloads the config and saves the trace. */
#ifndef KD_SELECT_WATCHER_H
#define KD_SELECT_WATCHER_H

#include "live.h"
#include "periodic.h"

typedef struct kd_watcher {
    kd_live *live;
    kd_logger logger;
    bool watches, traces;
    kd_periodic thread;
    atomic_bool lost_to_fork;

    uint64_t last_seen; /* the hash of the config file at the previous tick */
    bool judged;        /* those bytes have had their reload */
    int save_debt;      /* in ticks */
    bool save_failing;
} kd_watcher;

/* Starts a thread only if the environment asks for one. */
kd_status kd_watcher_start(kd_watcher *watcher, kd_live *live, kd_logger logger);
void kd_watcher_stop(kd_watcher *watcher);

/* A forked child has no thread. It gets one at its first call, because most children only go on to exec. */
void kd_watcher_note_fork(kd_watcher *watcher);
void kd_watcher_resume(kd_watcher *watcher);

#endif
