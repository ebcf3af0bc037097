/* Selection: a context's rules, their reloading, and its trace. It knows no op and no vendor. */
#ifndef KD_SELECTOR_H
#define KD_SELECTOR_H

#include "config/selection.h"

typedef struct kd_selector kd_selector;

typedef struct kd_selector_options {
    const kd_target *target;
    uint32_t features; /* of the device: kernels that need more are passed over */
    int compute_units;
    const char *device_id; /* NULL for an absent architecture, which is neither watched nor traced */
    const char *config;    /* as in kd_context_options */
    kd_log_fn *log;
    void *log_user;
} kd_selector_options;

/* Also obeys KERNDIAL_CONFIG, KERNDIAL_WATCH and KERNDIAL_TRACE. */
kd_status kd_selector_create(const kd_selector_options *options, kd_selector **selector);
void kd_selector_destroy(kd_selector *selector);

/* Picks the kernel for a call, which is never NULL, and fills call->choice. Unless it is a dry run, the call
 * is traced. This is the hot path: it neither waits nor allocates. */
kd_status kd_select(kd_selector *selector, const kd_problem *problem, const kd_call *call,
                    kd_selection *selection);

/* The table's functions, with their structs already brought to this build's size. */
kd_status kd_selector_explain(kd_selector *selector, const kd_explain_args *args, uint64_t workspace_bytes);
kd_status kd_selector_reload(kd_selector *selector, const char *path);
uint64_t kd_selector_generation(const kd_selector *selector);
void kd_selector_config_info(kd_selector *selector, kd_config_info *info);
kd_status kd_selector_config_text(kd_selector *selector, char *text, uint64_t capacity);
kd_status kd_selector_trace_start(kd_selector *selector, const char *path);
kd_status kd_selector_trace_stop(kd_selector *selector);
kd_status kd_config_check(const char *path, kd_log_fn *log, void *user);

#endif
