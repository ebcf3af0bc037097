#include "live.h"

kd_config *kd_live_hold_config(kd_live *live) {
    atomic_uint *reader = kd_rcu_read_lock(&live->rcu);
    kd_config *config = atomic_load(&live->config);
    atomic_fetch_add(&config->owners, 1);
    kd_rcu_read_unlock(reader);
    return config;
}

kd_status kd_live_reload(kd_live *live, const char *path, kd_logger logger) {
    pthread_mutex_lock(&live->config_lock);
    kd_config *old = atomic_load(&live->config), *fresh;
    kd_status status = kd_config_load(path ? path : old->path, live->target, logger, &fresh);
    if (status == KD_OK) {
        atomic_store(&live->config, fresh);
        atomic_fetch_add(&live->generation, 1);
        kd_rcu_synchronize(&live->rcu);
        kd_config_release(old);
    }
    pthread_mutex_unlock(&live->config_lock);
    return status;
}

kd_status kd_live_start_trace(kd_live *live, const char *path) {
    pthread_mutex_lock(&live->trace_lock);
    kd_trace *trace = atomic_load(&live->trace);
    kd_status status =
        trace ? kd_fail(KD_INVALID_ARGUMENT, "the context is already traced to %s", kd_trace_path(trace))
              : kd_trace_create(path, live->device_id, live->target, live->compute_units, &trace);
    atomic_store(&live->trace, trace);
    pthread_mutex_unlock(&live->trace_lock);
    return status;
}

kd_status kd_live_stop_trace(kd_live *live) {
    pthread_mutex_lock(&live->trace_lock);
    kd_trace *trace = atomic_exchange(&live->trace, NULL);
    kd_rcu_synchronize(&live->rcu);
    kd_status status =
        trace ? kd_trace_write(trace) : kd_fail(KD_INVALID_ARGUMENT, "the context is not traced");
    if (status == KD_OK)
        kd_trace_destroy(trace);
    else
        atomic_store(&live->trace, trace); /* so that the host can mend the cause and stop again */
    pthread_mutex_unlock(&live->trace_lock);
    return status;
}
