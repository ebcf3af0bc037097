#include "shell.h"

#include <ftw.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

char out[1 << 17], err[1 << 17];
static char folder[64];

static void enter_folder(void) {
    snprintf(folder, sizeof folder, "/tmp/kerndial-cli-XXXXXX");
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    char path[8192];
    snprintf(path, sizeof path, "%s:%s", KD_BUILD_DIR, getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    setenv("PATH", path, 1);
    setenv("CONFIGS", KD_SOURCE_DIR "/configs", 1);
    setenv("KERNDIAL_DEVICES", "cpu", 1);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TCase *shell_case(Suite *suite) {
    /* Some tests ask for too much memory, which a sanitizer would otherwise take for a fault. */
    setenv("ASAN_OPTIONS", "allocator_may_return_null=1", 0);
    setenv("TSAN_OPTIONS", "allocator_may_return_null=1", 0);
    TCase *tests = tcase_create("shell");
    tcase_add_checked_fixture(tests, enter_folder, remove_folder);
    suite_add_tcase(suite, tests);
    return tests;
}

static void read_and_close(FILE *file, char *text) {
    ck_assert_int_eq(fseek(file, 0, SEEK_SET), 0);
    text[fread(text, 1, sizeof out - 1, file)] = '\0';
    fclose(file);
}

void expect_status(int status, const char *format, ...) {
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);

    FILE *output = tmpfile(), *errors = tmpfile();
    ck_assert(output && errors);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(errors), STDERR_FILENO);
        execlp("bash", "bash", "-e", "-o", "pipefail", "-c", command, (char *)NULL);
        _exit(127);
    }
    int ended = 0;
    ck_assert_int_eq(waitpid(child, &ended, 0), child);
    read_and_close(output, out);
    read_and_close(errors, err);
    ck_assert_msg(WIFEXITED(ended) && WEXITSTATUS(ended) == status,
                  "%.800s\ngave %d, not %d:\n%.1000s%.2000s", command,
                  WIFEXITED(ended) ? WEXITSTATUS(ended) : -WTERMSIG(ended), status, out, err);
}

void expect_refusal(const refusal *bad) {
    static const char fingerprint[] = "find . -type f -exec cksum {} + | sort";
    static char before[sizeof out];
    succeed(fingerprint);
    memcpy(before, out, sizeof out);
    expect_status(bad->status, "%s", bad->command);
    ck_assert_msg(strstr(err, bad->message), "%s\nsaid: %.2000s", bad->command, err);
    succeed(fingerprint);
    ck_assert_str_eq(out, before);
}

void expect_only_added_lines(const char *before, const char *after) {
    expect_status(1, "diff --minimal \"%s\" \"%s\"", before, after); /* 2 is diff's own failure */
    ck_assert_has(out, "\n> ");
    ck_assert_lacks(out, "\n< ");
}

void require_a_choice_of_gemm(void) {
    const kd_api *api = kd_test_api();
    kd_context_options options = {.size = sizeof options, .device = "cpu"};
    kd_context *context = NULL;
    if (api->context_create(&options, &context) != KD_OK)
        return; /* for the tests to fail */
    int count = 0;
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; api->kernel_info(context, "gemm_i8", i, &kernel) == KD_OK; i++)
        count += kernel.available;
    api->context_destroy(context);
    if (count == 1)
        kd_skip_suite("this processor has the generic GEMM alone, so there is nothing to choose");
}

void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}
