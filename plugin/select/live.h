/* The config and the trace in force. Op calls read them under RCU, while other threads swap them. */
#ifndef KD_SELECT_LIVE_H
#define KD_SELECT_LIVE_H

#include "config/config.h"
#include "rcu.h"
#include "trace/trace.h"

typedef struct kd_live {
    const kd_target *target;
    int compute_units;
    char device_id[32]; /* empty for an absent architecture */

    /* Each changes under its lock by one store, so a fork finds it whole. */
    _Atomic(kd_config *) config;
    _Atomic(kd_trace *) trace;
    _Atomic(uint64_t) generation;
    pthread_mutex_t config_lock, trace_lock;
    kd_rcu rcu;
} kd_live;

/* The config in force, for longer than an RCU reader should stay. Release it. */
kd_config *kd_live_hold_config(kd_live *live);

/* A NULL path reads the present source again. */
kd_status kd_live_reload(kd_live *live, const char *path, kd_logger logger);

kd_status kd_live_start_trace(kd_live *live, const char *path);
kd_status kd_live_stop_trace(kd_live *live);

#endif
