/* The inside of a selector. */
#ifndef KD_SELECT_STATE_H
#define KD_SELECT_STATE_H

#include "config.h"
#include "readers.h"
#include "trace.h"
#include "upkeep.h"

struct kd_selector {
    const kd_target *target;
    uint32_t features;
    int compute_units;
    char device_id[32]; /* empty for an absent architecture */
    kd_logger logger;

    /* Calls load these as readers. Each changes under its lock by one store, so a fork finds it whole. */
    _Atomic(kd_config *) config;
    _Atomic(kd_trace *) trace;
    _Atomic(uint64_t) generation;
    kd_readers readers;
    pthread_mutex_t config_lock, trace_lock;

    kd_upkeep upkeep;
    kd_selector *next_live;
};

/* The config in force, for longer than a reader should stay. Release it. */
kd_config *kd_selector_hold_config(kd_selector *selector);

/* kd_selector_reload, with the messages going to `logger`. */
kd_status kd_selector_swap_config(kd_selector *selector, const char *path, const kd_logger *logger);

#endif
