/* A selector's life, and the table's functions on its config and its trace. */
#include "selector.h"

#include "process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void free_selector(kd_selector *selector) {
    kd_trace_destroy(selector->live.trace);
    kd_config_release(selector->live.config);
    pthread_mutex_destroy(&selector->live.config_lock);
    pthread_mutex_destroy(&selector->live.trace_lock);
    free(selector);
}

kd_status kd_selector_create(const kd_selector_options *options, kd_selector **result) {
    kd_selector *selector = aligned_alloc(alignof(kd_selector), sizeof *selector);
    if (!selector)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a context's rules");
    *selector = (kd_selector){.live = {.target = options->target,
                                       .compute_units = options->compute_units,
                                       .generation = 1,
                                       .config_lock = PTHREAD_MUTEX_INITIALIZER,
                                       .trace_lock = PTHREAD_MUTEX_INITIALIZER},
                              .features = options->features,
                              .logger = {options->log, options->log_user}};
    kd_live *live = &selector->live;
    kd_config *config = NULL;
    kd_status status = kd_config_load(options->config, options->target, selector->logger, &config);
    live->config = config;
    if (status == KD_OK && options->device_id) {
        snprintf(live->device_id, sizeof live->device_id, "%s", options->device_id);
        status = kd_watcher_start(&selector->watcher, live, selector->logger);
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
    kd_watcher_stop(&selector->watcher);
    if (selector->live.trace && kd_live_stop_trace(&selector->live) != KD_OK)
        kd_log(selector->watcher.traces ? selector->watcher.logger : selector->logger, KD_LOG_ERROR, "%s",
               kd_last_error());
    kd_process_remove(selector);
    free_selector(selector);
}

kd_status kd_selector_reload(kd_selector *selector, const char *path) {
    return kd_live_reload(&selector->live, path, selector->logger);
}

uint64_t kd_selector_generation(const kd_selector *selector) {
    return atomic_load(&selector->live.generation);
}

void kd_selector_config_info(kd_selector *selector, kd_config_info *info) {
    kd_config *config = kd_live_hold_config(&selector->live);
    snprintf(info->path, sizeof info->path, "%s", config->path);
    kd_config_release(config);
}

kd_status kd_selector_config_text(kd_selector *selector, char *text, uint64_t capacity) {
    kd_config *config = kd_live_hold_config(&selector->live);
    size_t size = strlen(config->text) + 1;
    if (size <= capacity)
        memcpy(text, config->text, size);
    kd_config_release(config);
    if (size > capacity)
        return kd_fail(KD_INVALID_ARGUMENT, "capacity is too small: the text takes %zu bytes", size);
    return KD_OK;
}

kd_status kd_selector_trace_start(kd_selector *selector, const char *path) {
    return kd_live_start_trace(&selector->live, path);
}

kd_status kd_selector_trace_stop(kd_selector *selector) {
    return kd_live_stop_trace(&selector->live);
}

kd_status kd_config_check(const char *path, kd_log_fn *log, void *user) {
    return kd_config_check_file(path, (kd_logger){log, user});
}
