#include "watcher.h"

#include "config/names.h"

#include <stdlib.h>

/* A token bucket: a short-lived process saves its trace at every tick, and a server every 8 seconds. */
enum { TICKS_PER_SAVE = 8 * KD_TICKS_PER_SECOND, SAVES_IN_A_BURST = 20 };

/* Compares content, not times or inodes: that sees every way to replace a file, on any file system. */
static void watch_config(kd_watcher *watcher) {
    kd_config *config = kd_live_hold_config(watcher->live);
    uint64_t seen = kd_config_hash_on_disk(config);
    if (seen != watcher->last_seen || seen == config->hash) {
        watcher->last_seen = seen; /* an editor may still be writing, so act only if it stays */
        watcher->judged = false;
    } else if (!watcher->judged) {
        watcher->judged = true;
        if (!seen)
            kd_log(watcher->logger, KD_LOG_WARNING, "%s cannot be read; the old rules stay in force",
                   config->path);
        else if (kd_live_reload(watcher->live, NULL, watcher->logger) == KD_OK)
            kd_log(watcher->logger, KD_LOG_INFO, "reloaded %s", config->path);
        else
            kd_log(watcher->logger, KD_LOG_WARNING, "%s was refused; the old rules stay in force",
                   config->path);
    }
    kd_config_release(config);
}

static void save_trace(kd_watcher *watcher) {
    watcher->save_debt -= watcher->save_debt > 0;
    if (watcher->save_debt > (SAVES_IN_A_BURST - 1) * TICKS_PER_SAVE)
        return;
    pthread_mutex_lock(&watcher->live->trace_lock);
    kd_trace *trace = atomic_load(&watcher->live->trace);
    bool due = trace && kd_trace_has_news(trace);
    bool failed = due && kd_trace_write(trace) != KD_OK;
    pthread_mutex_unlock(&watcher->live->trace_lock);

    if (failed && !watcher->save_failing)
        kd_log(watcher->logger, KD_LOG_ERROR, "%s", kd_last_error());
    watcher->save_failing = failed;
    watcher->save_debt += due ? TICKS_PER_SAVE : 0;
}

static void tick(void *user) {
    kd_watcher *watcher = user;
    if (watcher->watches)
        watch_config(watcher);
    if (watcher->traces)
        save_trace(watcher);
}

kd_status kd_watcher_start(kd_watcher *watcher, kd_live *live, kd_logger logger) {
    static const char *const off_and_on[] = {"0", "1", NULL};
    static const kd_key watch_key = {"KERNDIAL_WATCH", off_and_on};
    const char *setting = getenv(watch_key.name), *trace_path = getenv("KERNDIAL_TRACE");
    int watches = setting && *setting ? kd_find_key_word(&watch_key, kd_word_of(setting)) : 0;
    if (watches < 0)
        return KD_INVALID_ARGUMENT;
    *watcher = (kd_watcher){live, kd_logger_or_stderr(logger), watches, trace_path && *trace_path};
    kd_status status = watcher->traces ? kd_live_start_trace(live, trace_path) : KD_OK;
    if (status != KD_OK)
        return kd_fail(status, "KERNDIAL_TRACE: %s", kd_last_error());
    return watcher->watches || watcher->traces ? kd_periodic_start(&watcher->thread, tick, watcher) : KD_OK;
}

void kd_watcher_stop(kd_watcher *watcher) {
    kd_periodic_stop(&watcher->thread);
}

void kd_watcher_note_fork(kd_watcher *watcher) {
    watcher->thread.running = false;
    watcher->judged = false;
    atomic_store(&watcher->lost_to_fork, watcher->watches || watcher->traces);
}

void kd_watcher_resume(kd_watcher *watcher) {
    if (atomic_exchange(&watcher->lost_to_fork, false) &&
        kd_periodic_start(&watcher->thread, tick, watcher) != KD_OK)
        kd_log(watcher->logger, KD_LOG_ERROR, "no watching or periodic trace after fork: %s",
               kd_last_error());
}
