/* A selector's life, and the swapping of its config and its trace. */
#include "process.h"
#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void free_selector(kd_selector *selector) {
    kd_trace_destroy(selector->trace);
    kd_config_release(selector->config);
    pthread_mutex_destroy(&selector->config_lock);
    pthread_mutex_destroy(&selector->trace_lock);
    free(selector);
}

kd_status kd_selector_create(const kd_selector_options *options, kd_selector **result) {
    kd_selector *selector = aligned_alloc(alignof(kd_selector), sizeof *selector);
    if (!selector)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a context's rules");
    *selector = (kd_selector){.target = options->target,
                              .features = options->features,
                              .compute_units = options->compute_units,
                              .logger = {options->log, options->log_user},
                              .generation = 1,
                              .config_lock = PTHREAD_MUTEX_INITIALIZER,
                              .trace_lock = PTHREAD_MUTEX_INITIALIZER};
    kd_config *config;
    kd_status status = kd_config_load(options->config, options->target, &selector->logger, &config);
    selector->config = config;
    if (status == KD_OK && options->device_id) {
        snprintf(selector->device_id, sizeof selector->device_id, "%s", options->device_id);
        status = kd_upkeep_start(selector);
    }
    if (status != KD_OK) {
        free_selector(selector);
        return status;
    }
    kd_process_add(selector);
    *result = selector;
    return KD_OK;
}

void kd_selector_destroy(kd_selector *selector) {
    if (!selector)
        return;
    kd_upkeep_stop(selector);
    if (selector->trace && kd_selector_trace_stop(selector) != KD_OK)
        kd_log(selector->upkeep.traces ? &selector->upkeep.logger : &selector->logger, KD_LOG_ERROR, "%s",
               kd_last_error());
    kd_process_remove(selector);
    free_selector(selector);
}

kd_config *kd_selector_hold_config(kd_selector *selector) {
    atomic_uint *reader = kd_reader_enter(&selector->readers);
    kd_config *config = atomic_load(&selector->config);
    atomic_fetch_add(&config->owners, 1);
    kd_reader_leave(reader);
    return config;
}

kd_status kd_selector_swap_config(kd_selector *selector, const char *path, const kd_logger *logger) {
    pthread_mutex_lock(&selector->config_lock);
    kd_config *old = atomic_load(&selector->config), *fresh;
    kd_status status = path ? kd_config_load(path, selector->target, logger, &fresh)
                            : kd_config_load_again(old, selector->target, logger, &fresh);
    if (status == KD_OK) {
        atomic_store(&selector->config, fresh);
        atomic_fetch_add(&selector->generation, 1);
        kd_readers_wait(&selector->readers);
        kd_config_release(old);
    }
    pthread_mutex_unlock(&selector->config_lock);
    return status;
}

kd_status kd_selector_reload(kd_selector *selector, const char *path) {
    return kd_selector_swap_config(selector, path, &selector->logger);
}

uint64_t kd_selector_generation(const kd_selector *selector) {
    return atomic_load(&selector->generation);
}

void kd_selector_config_info(kd_selector *selector, kd_config_info *info) {
    kd_config *config = kd_selector_hold_config(selector);
    snprintf(info->path, sizeof info->path, "%s", config->path);
    kd_config_release(config);
}

kd_status kd_selector_config_text(kd_selector *selector, char *text, uint64_t capacity) {
    kd_config *config = kd_selector_hold_config(selector);
    size_t size = strlen(config->text) + 1;
    if (size <= capacity)
        memcpy(text, config->text, size);
    kd_config_release(config);
    if (size > capacity)
        return kd_fail(KD_INVALID_ARGUMENT, "capacity is too small: the text takes %zu bytes", size);
    return KD_OK;
}

kd_status kd_selector_trace_start(kd_selector *selector, const char *path) {
    pthread_mutex_lock(&selector->trace_lock);
    kd_trace *trace = atomic_load(&selector->trace);
    kd_status status =
        trace ? kd_fail(KD_INVALID_ARGUMENT, "the context is already traced to %s", kd_trace_path(trace))
              : kd_trace_create(path, selector->device_id, selector->target, selector->compute_units, &trace);
    atomic_store(&selector->trace, trace);
    pthread_mutex_unlock(&selector->trace_lock);
    return status;
}

kd_status kd_selector_trace_stop(kd_selector *selector) {
    pthread_mutex_lock(&selector->trace_lock);
    kd_trace *trace = atomic_exchange(&selector->trace, NULL);
    kd_readers_wait(&selector->readers);
    kd_status status =
        trace ? kd_trace_write(trace) : kd_fail(KD_INVALID_ARGUMENT, "the context is not traced");
    if (status == KD_OK)
        kd_trace_destroy(trace);
    else
        atomic_store(&selector->trace, trace); /* so that the host can mend the cause and stop again */
    pthread_mutex_unlock(&selector->trace_lock);
    return status;
}
