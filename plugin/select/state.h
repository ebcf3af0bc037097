/* The inside of a selector. */
#ifndef KD_SELECT_STATE_H
#define KD_SELECT_STATE_H

#include "live.h"
#include "watcher.h"

struct kd_selector {
    kd_live live;
    uint32_t features;
    kd_logger logger;
    kd_watcher watcher;
    struct kd_selector *next_in_process;
};

#endif
