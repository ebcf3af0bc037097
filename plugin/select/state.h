/* The inside of a selector. */
#ifndef KD_SELECT_STATE_H
#define KD_SELECT_STATE_H

#include "config.h"
#include "readers.h"

struct kd_selector {
    const kd_target *target;
    uint32_t features;
    int compute_units;
    kd_logger logger;

    /* Calls load these as readers. They change under `lock`, each by one store, so a fork finds them whole.
     */
    _Atomic(kd_config *) config;
    _Atomic(uint64_t) generation;
    kd_readers readers;
    pthread_mutex_t lock;
};

/* The config in force, for longer than a reader should stay. Release it. */
kd_config *kd_selector_hold_config(kd_selector *selector);

#endif
