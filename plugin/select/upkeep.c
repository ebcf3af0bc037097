#include "upkeep.h"

#include "names.h"
#include "state.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_TRACE_SECONDS = 8 };

/* Compares content, not times or inodes: that sees every way to replace a file, on any file system. */
static void watch_config(kd_selector *selector, kd_upkeep *upkeep) {
    kd_config *config = kd_selector_hold_config(selector);
    uint64_t seen = kd_config_hash_on_disk(config);
    if (seen != upkeep->last_seen || seen == config->hash) {
        upkeep->last_seen = seen; /* an editor may still be writing, so act only if it stays */
        upkeep->judged = false;
    } else if (!upkeep->judged) {
        upkeep->judged = true;
        if (!seen)
            kd_log(&upkeep->logger, KD_LOG_WARNING, "%s cannot be read; the old rules stay in force",
                   config->path);
        else if (kd_selector_swap_config(selector, NULL, &upkeep->logger) == KD_OK)
            kd_log(&upkeep->logger, KD_LOG_INFO, "reloaded %s", config->path);
        else
            kd_log(&upkeep->logger, KD_LOG_WARNING, "%s was refused; the old rules stay in force",
                   config->path);
    }
    kd_config_release(config);
}

/* Writes soon after calls begin, so that a killed server leaves a trace, and less often while they go on. */
static void save_trace(kd_selector *selector, kd_upkeep *upkeep) {
    if (++upkeep->trace_ticks < upkeep->trace_seconds * KD_TICKS_PER_SECOND)
        return;
    upkeep->trace_ticks = 0;
    pthread_mutex_lock(&selector->trace_lock);
    kd_trace *trace = atomic_load(&selector->trace);
    bool busy = trace && kd_trace_has_news(trace), failed = busy && kd_trace_write(trace) != KD_OK;
    pthread_mutex_unlock(&selector->trace_lock);

    if (failed && !upkeep->trace_failing)
        kd_log(&upkeep->logger, KD_LOG_ERROR, "%s", kd_last_error());
    upkeep->trace_failing = failed;
    if (!busy)
        upkeep->trace_seconds = 1;
    else if (upkeep->trace_seconds < LONGEST_TRACE_SECONDS)
        upkeep->trace_seconds *= 2;
}

static void tick(void *user) {
    kd_selector *selector = user;
    if (selector->upkeep.watches)
        watch_config(selector, &selector->upkeep);
    if (selector->upkeep.traces)
        save_trace(selector, &selector->upkeep);
}

/* Setting the variable asked for these messages, and a host without a log offers no other way to them. */
static void print(void *user, int32_t level, const char *message) {
    (void)user, (void)level;
    fprintf(stderr, "kerndial: %s\n", message);
}

static kd_status read_switch(const char *name, bool *on) {
    static const char *const words[] = {"0", "1", NULL};
    const char *setting = getenv(name);
    kd_text why = KD_MESSAGE();
    int64_t value = 0;
    if (setting && *setting && !kd_read_value(&(kd_key){name, words}, kd_word_of(setting), &value, &why))
        return kd_fail(KD_INVALID_ARGUMENT, "%s", why.data);
    *on = value;
    return KD_OK;
}

kd_status kd_upkeep_start(kd_selector *selector) {
    kd_upkeep *upkeep = &selector->upkeep;
    const char *trace_path = getenv("KERNDIAL_TRACE");
    KD_TRY(read_switch("KERNDIAL_WATCH", &upkeep->watches));
    upkeep->traces = trace_path && *trace_path;
    upkeep->trace_seconds = 1;
    if (!upkeep->watches && !upkeep->traces)
        return KD_OK;
    upkeep->logger = selector->logger.log ? selector->logger : (kd_logger){print};
    kd_status status = upkeep->traces ? kd_selector_trace_start(selector, trace_path) : KD_OK;
    if (status != KD_OK)
        return kd_fail(status, "KERNDIAL_TRACE: %s", kd_last_error());
    return kd_ticker_start(&upkeep->ticker, tick, selector);
}

void kd_upkeep_stop(kd_selector *selector) {
    kd_ticker_stop(&selector->upkeep.ticker);
}

void kd_upkeep_note_fork(kd_selector *selector) {
    kd_upkeep *upkeep = &selector->upkeep;
    upkeep->ticker.running = false;
    upkeep->judged = false;
    atomic_store(&upkeep->lost_to_fork, upkeep->watches || upkeep->traces);
}

void kd_upkeep_resume(kd_selector *selector) {
    kd_upkeep *upkeep = &selector->upkeep;
    if (atomic_exchange(&upkeep->lost_to_fork, false) &&
        kd_ticker_start(&upkeep->ticker, tick, selector) != KD_OK)
        kd_log(&upkeep->logger, KD_LOG_ERROR, "no watching or periodic trace after fork: %s",
               kd_last_error());
}
