/* What the operator asks for behind the host's back: KERNDIAL_WATCH and KERNDIAL_TRACE. */
#ifndef KD_SELECT_UPKEEP_H
#define KD_SELECT_UPKEEP_H

#include "report.h"
#include "selector.h"
#include "ticker.h"

#include <stdatomic.h>

typedef struct kd_upkeep {
    bool watches, traces;
    kd_logger logger;
    kd_ticker ticker;
    atomic_bool lost_to_fork;

    uint64_t last_seen; /* the hash of the config file at the previous tick */
    bool judged;        /* those bytes have had their reload */
    int trace_seconds, trace_ticks;
    bool trace_failing;
} kd_upkeep;

/* Starts a thread only if the environment asks for one. */
kd_status kd_upkeep_start(kd_selector *selector);
void kd_upkeep_stop(kd_selector *selector);

/* A forked child has no thread. It gets one at its first call, because most children only go on to exec. */
void kd_upkeep_note_fork(kd_selector *selector);
void kd_upkeep_resume(kd_selector *selector);

#endif
