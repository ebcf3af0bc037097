/* Runs shell commands in a folder of the test's own, with the built programs first on the PATH. */
#ifndef KD_TEST_SHELL_H
#define KD_TEST_SHELL_H

#include "support/suite.h"

#include <stdbool.h>

/* Put before a command; rigged_plugin.c says what the rig does. */
#define RIGGED(costs) \
    "KERNDIAL_LIBRARY='" KD_BUILD_DIR "/tests/libkerndial-rigged.so' RIGGED_COSTS='" costs "' "

/* What the latest command wrote. */
extern char out[1 << 17], err[1 << 17];

/* A test case whose tests each start in an empty folder, with KERNDIAL_DEVICES=cpu. */
TCase *shell_case(Suite *suite);

/* Fails the test, showing the command and its output, unless it exits with `status`. The first step that
 * fails, in a pipe too, ends the command. */
__attribute__((format(printf, 2, 3))) void expect_status(int status, const char *format, ...);
#define succeed(...) expect_status(0, __VA_ARGS__)

/* A command that must fail with a message, and leave every file as it was. */
typedef struct refusal {
    int status;
    const char *command, *message;
} refusal;

void expect_refusal(const refusal *bad);

/* The second file must be the first with more lines. */
void expect_only_added_lines(const char *before, const char *after);

/* For kd_suite: skips the suite unless the CPU has several GEMM kernels. */
void require_a_choice_of_gemm(void);

void write_text(const char *path, const char *text);
int occurrences(const char *text, const char *part);

#define ck_assert_has(text, part) ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.3000s", part, text)
#define ck_assert_lacks(text, part) ck_assert_msg(!strstr(text, part), "\"%s\" in:\n%.3000s", part, text)
#define ck_assert_starts(text, part) \
    ck_assert_msg(!strncmp(text, part, strlen(part)), "no \"%s\" at the start of:\n%.3000s", part, text)

#endif
