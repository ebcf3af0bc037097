/* What every Check suite shares: main(), and the plugin as a host would open it. */
#ifndef KD_TEST_SUITE_H
#define KD_TEST_SUITE_H

#include <check.h>
#include <kerndial/loader.h>
#include <stdbool.h>

#define KD_PLUGIN_PATH KD_BUILD_DIR "/libkerndial.so"
#define KD_CLI_PATH KD_BUILD_DIR "/kerndial"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Each suite defines this. */
Suite *kd_suite(void);

/* The table, opened on first use. */
const kd_api *kd_test_api(void);

/* A context on `device`, with `config` if it is not NULL; fails the test otherwise. */
kd_context *kd_test_context(const char *device, const char *config);

/* Device memory; fails the test if there is none. */
void *kd_test_allocate(kd_context *context, uint64_t bytes);

/* Whether this build has kernels for a GPU architecture. */
bool kd_is_built(const char *arch);

/* Ends the whole suite as skipped. For kd_suite(), when what the suite tests is not on this machine. */
_Noreturn void kd_skip_suite(const char *reason);

#define ck_assert_ok(call) ck_assert_msg((call) == KD_OK, "%s: %s", #call, kd_test_api()->last_error())

/* The call must give `status`, with a message that contains `text`. */
#define ck_assert_fails(call, status, text)                                             \
    do {                                                                                \
        ck_assert_int_eq(call, status);                                                 \
        const char *message_ = kd_test_api()->last_error();                             \
        ck_assert_msg(strstr(message_, text), "\"%s\" lacks \"%s\"", message_, (text)); \
    } while (0)

#endif
