/* After every call, the host's thread and process are as it left them. */
#include "cards.h"
#include "visit.h"

#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

typedef struct host_state {
    int device, pending_error, rounding, traps;
    unsigned vector_mode; /* on x86, fenv.h reads the other two from the x87 unit alone */
    locale_t thread_locale;
    char locale[256], folder[512];
    void (*handlers[SIGSYS + 1])(int);
    bool blocked[SIGSYS + 1];
} host_state;

static host_state expected;

static void read_state(host_state *state) {
    memset(state, 0, sizeof *state);
    state->pending_error = hipPeekAtLastError();
    ck_assert(hipGetDevice(&state->device) == hipSuccess && getcwd(state->folder, sizeof state->folder));
    state->rounding = fegetround();
    state->traps = fegetexcept();
#ifdef __x86_64__
    state->vector_mode = _mm_getcsr() & ~_MM_EXCEPT_MASK;
#endif
    state->thread_locale = uselocale(NULL);
    snprintf(state->locale, sizeof state->locale, "%s", setlocale(LC_ALL, NULL));
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int signal = 1; signal <= SIGSYS; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        state->handlers[signal] = action.sa_handler;
        state->blocked[signal] = sigismember(&mask, signal);
    }
}

static void compare_state(const char *function, kd_status status) {
    host_state now;
    read_state(&now);
    ck_assert_ok(status);
    for (size_t at = 0; at < sizeof now; at++)
        if (((char *)&now)[at] != ((char *)&expected)[at])
            ck_abort_msg("%s changed byte %zu of host_state", function, at);
    ck_assert_msg(!dlerror(), "%s left an error in dlerror", function);
}

static void ignore(int signal) {
    (void)signal;
}

static void settle_in(void) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &mask, NULL);
    signal(SIGPIPE, ignore);
    signal(SIGXFSZ, ignore);
    setlocale(LC_CTYPE, "C.UTF-8");
    uselocale(newlocale(LC_ALL_MASK, "C", NULL));
    fesetround(FE_DOWNWARD);
    ck_assert(hipSetDevice(-1) != hipSuccess); /* the host's own error, which it has yet to read */
}

START_TEST(no_call_changes_the_hosts_state_or_prints) {
    settle_in();
    int output = open("output", O_WRONLY | O_CREAT, 0600);
    ck_assert(output >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
    read_state(&expected);
    compare_state("device_info", api->device_info(0, &(kd_device_info){.size = sizeof(kd_device_info)}));
    visit(&(itinerary){api, _i ? CARD : "cpu", .with_files = true, .after = compare_state});
    fflush(NULL);
    ck_assert_str_eq(read_text("output"), "");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    tcase_add_loop_test(new_simulated_suite("guest-manners", &suite),
                        no_call_changes_the_hosts_state_or_prints, 0, 2);
    return suite;
}
