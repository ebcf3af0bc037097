/* What the config suites share. Each test runs in its own process, inside an empty folder. */
#ifndef KD_TEST_CONFIG_SUPPORT_H
#define KD_TEST_CONFIG_SUPPORT_H

#include "support/suite.h"

#include <stdbool.h>
#include <sys/types.h>

#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* The first four lines of a config; rules follow from line 5. */
#define GEMM_RULES(arch) "schema: 1\narch: " arch "\nops:\n  gemm_i8:\n"

#define ck_assert_has(text, part) ck_assert_msg(strstr(text, part), "\"%.1500s\" lacks \"%s\"", text, part)

extern const kd_api *api;

/* Adds a case with the scratch folder to a new suite. */
TCase *new_suite(const char *name, Suite **suite);

void write_bytes(const char *path, const void *bytes, size_t size);
PRINTF(2) void write_text(const char *path, const char *format, ...);

/* These two live until their next call. A missing file reads as empty. */
const char *read_text(const char *path);
PRINTF(1) const char *formatted(const char *format, ...);

int occurrences(const char *text, const char *part);
int count_entries(const char *folder);

/* The log of the contexts made here, and of check(): a line per message, as "error: ...". */
const char *logged(void);
void clear_log(void);

kd_status check(const char *path);

/* `where` is an architecture, which makes an absent context, or else a device: "cpu" or "sim:...". */
kd_status try_open(const char *where, const char *config, kd_context **context);
kd_context *open_context(const char *where, const char *config);

const char *config_path(kd_context *context);
kd_status try_explain(kd_context *context, const char *problem, const char *kernel, const char *params);
kd_choice explain(kd_context *context, const char *problem);

/* Why each rule lost in the latest explain(): a line each, as "RULE:LINE KERNEL: REASON". */
const char *lost_rules(void);

/* The first GEMM kernel of the context that has a parameter. */
kd_kernel_info tunable_kernel(kd_context *context);

/* The child ends with _exit(0) on success; waits for that. */
void expect_success(pid_t child);

void pause_ms(int milliseconds);

/* Waits as long as it takes; the suite's timeout catches a hang. */
#define AWAIT(condition) \
    while (!(condition)) \
    pause_ms(10)

#endif
