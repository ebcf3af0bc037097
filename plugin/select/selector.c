/* A selector's life, and the swapping of its config. */
#include "state.h"

#include <stdio.h>
#include <stdlib.h>

kd_status kd_selector_create(const kd_selector_options *options, kd_selector **result) {
    kd_logger logger = {options->log, options->log_user};
    kd_config *config;
    KD_TRY(kd_config_load(options->config, options->target, &logger, &config));
    kd_selector *selector = aligned_alloc(alignof(kd_selector), sizeof *selector);
    if (!selector) {
        kd_config_release(config);
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a context's rules");
    }
    *selector = (kd_selector){.target = options->target,
                              .features = options->features,
                              .compute_units = options->compute_units,
                              .logger = logger,
                              .config = config,
                              .generation = 1,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    *result = selector;
    return KD_OK;
}

void kd_selector_destroy(kd_selector *selector) {
    if (!selector)
        return;
    kd_config_release(selector->config);
    pthread_mutex_destroy(&selector->lock);
    free(selector);
}

kd_config *kd_selector_hold_config(kd_selector *selector) {
    atomic_uint *reader = kd_reader_enter(&selector->readers);
    kd_config *config = atomic_load(&selector->config);
    atomic_fetch_add(&config->owners, 1);
    kd_reader_leave(reader);
    return config;
}

kd_status kd_selector_reload(kd_selector *selector, const char *path) {
    pthread_mutex_lock(&selector->lock);
    kd_config *old = atomic_load(&selector->config), *fresh;
    kd_status status = path ? kd_config_load(path, selector->target, &selector->logger, &fresh)
                            : kd_config_load_again(old, selector->target, &selector->logger, &fresh);
    if (status == KD_OK) {
        atomic_store(&selector->config, fresh);
        atomic_fetch_add(&selector->generation, 1);
        kd_readers_wait(&selector->readers);
        kd_config_release(old);
    }
    pthread_mutex_unlock(&selector->lock);
    return status;
}

uint64_t kd_selector_generation(const kd_selector *selector) {
    return atomic_load(&selector->generation);
}

void kd_selector_config_info(kd_selector *selector, kd_config_info *info) {
    kd_config *config = kd_selector_hold_config(selector);
    snprintf(info->path, sizeof info->path, "%s", config->path);
    kd_config_release(config);
}

kd_status kd_selector_trace_start(kd_selector *selector, const char *path) {
    (void)selector, (void)path;
    return kd_fail(KD_UNSUPPORTED, "tracing is not built yet");
}

kd_status kd_selector_trace_stop(kd_selector *selector) {
    return kd_selector_trace_start(selector, NULL);
}
