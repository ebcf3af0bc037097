#include "support.h"

#include <dirent.h>
#include <ftw.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

const kd_api *api;

static char suite_folder[] = KD_BUILD_DIR "/tests/scratch-XXXXXX";
static char messages[1 << 18], reasons[1 << 12];
static pthread_mutex_t messages_lock = PTHREAD_MUTEX_INITIALIZER;

static void make_suite_folder(void) {
    ck_assert(mkdtemp(suite_folder));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_suite_folder(void) {
    nftw(suite_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void enter_test_folder(void) {
    char folder[] = "XXXXXX";
    ck_assert(!chdir(suite_folder) && mkdtemp(folder) && !chdir(folder));
}

TCase *new_suite(const char *name, Suite **suite) {
    api = kd_test_api();
    TCase *tests = tcase_create(name);
    tcase_add_unchecked_fixture(tests, make_suite_folder, remove_suite_folder);
    tcase_add_checked_fixture(tests, enter_test_folder, NULL);
    *suite = suite_create(name);
    suite_add_tcase(*suite, tests);
    return tests;
}

void write_bytes(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file);
    size_t written = fwrite(bytes, 1, size, file);
    ck_assert(!fclose(file) && written == size);
}

void write_text(const char *path, const char *format, ...) {
    char text[1 << 12];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ck_assert_int_lt(length, sizeof text);
    write_bytes(path, text, (size_t)length);
}

const char *read_text(const char *path) {
    static char *text;
    static size_t room;
    FILE *file = fopen(path, "rb");
    bool read = file && getdelim(&text, &room, '\0', file) > 0;
    if (file)
        fclose(file);
    return read ? text : "";
}

const char *formatted(const char *format, ...) {
    static char text[1 << 12];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return text;
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

int count_entries(const char *folder) {
    DIR *entries = opendir(folder);
    ck_assert(entries);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(entries));)
        count += entry->d_name[0] != '.';
    closedir(entries);
    return count;
}

static void keep_message(void *user, int32_t level, const char *message) {
    static const char *const levels[] = {"error", "warning", "info"};
    (void)user;
    pthread_mutex_lock(&messages_lock);
    size_t length = strlen(messages);
    snprintf(messages + length, sizeof messages - length, "%s: %s\n", levels[level], message);
    pthread_mutex_unlock(&messages_lock);
}

const char *logged(void) {
    static char copy[sizeof messages];
    pthread_mutex_lock(&messages_lock);
    memcpy(copy, messages, strlen(messages) + 1);
    pthread_mutex_unlock(&messages_lock);
    return copy;
}

void clear_log(void) {
    pthread_mutex_lock(&messages_lock);
    messages[0] = '\0';
    pthread_mutex_unlock(&messages_lock);
}

kd_status check(const char *path) {
    clear_log();
    return api->config_check(path, keep_message, NULL);
}

kd_status try_open(const char *where, const char *config, kd_context **context) {
    kd_context_options options = {
        .size = sizeof options, .config = config, .log = keep_message, .threads = 1};
    *(!strcmp(where, "cpu") || strchr(where, ':') ? &options.device : &options.arch) = where;
    return api->context_create(&options, context);
}

kd_context *open_context(const char *where, const char *config) {
    kd_context *context = NULL;
    ck_assert_ok(try_open(where, config, &context));
    return context;
}

const char *config_path(kd_context *context) {
    static kd_config_info info = {.size = sizeof info};
    ck_assert_ok(api->config_info(context, &info));
    return info.path;
}

static void keep_reason(void *user, int32_t rule, int32_t line, const char *kernel, const char *reason) {
    (void)user;
    size_t length = strlen(reasons);
    snprintf(reasons + length, sizeof reasons - length, "%d:%d %s: %s\n", rule, line, kernel, reason);
}

kd_status try_explain(kd_context *context, const char *problem, const char *kernel, const char *params) {
    kd_choice choice = {.size = sizeof choice};
    return api->explain(context,
                        &(kd_explain_args){sizeof(kd_explain_args), problem, kernel, params, &choice});
}

kd_choice explain(kd_context *context, const char *problem) {
    kd_choice choice = {.size = sizeof choice};
    kd_explain_args args = {sizeof args, problem, .choice = &choice, .lost_rule = keep_reason};
    reasons[0] = '\0';
    ck_assert_ok(api->explain(context, &args));
    return choice;
}

const char *lost_rules(void) {
    return reasons;
}

kd_kernel_info tunable_kernel(kd_context *context) {
    kd_kernel_info info = {.size = sizeof info};
    for (int index = 0; !info.param_count; index++)
        ck_assert_ok(api->kernel_info(context, "gemm_i8", index, &info));
    return info;
}

void expect_success(pid_t child) {
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

void pause_ms(int milliseconds) {
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}
