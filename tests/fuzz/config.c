/* Any bytes as a config: refused with a position, or else loaded, and then fit to choose by. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static subject kd;
static int file;
static char path[32];

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    open_subject(&kd);
    file = memfd_create("config", 0);
    REQUIRE(file >= 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return 0;
}

static void count_error(void *errors, int32_t level, const char *message) {
    char *rest = strchr(message, ':');
    REQUIRE(rest && !strncmp(message, path, strlen(path)) && !strchr(message, '\n'));
    for (int number = 0; number < 2; number++)
        REQUIRE(strtol(rest + 1, &rest, 10) > 0 && *rest == ':');
    *(int *)errors += level == KD_LOG_ERROR;
}

static void choose_by_it(kd_context *context) {
    static const char *const problems[] = {"gemm_i8 m=1 n=4096 k=4096",    "gemm_i8 m=64 n=33 k=96 scales=32",
                                           "softmax rows=8 cols=4096",     "reduce rows=1 cols=9 inner=2",
                                           "gelu rows=0 cols=0 dtype=f16", "quantize rows=7 cols=64 per=32"};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        kd_choice choice = {.size = sizeof choice};
        kd_explain_args args = {sizeof args, problems[i], .choice = &choice, .lost_rule = require_reason};
        REQUIRE(kd.api->explain(context, &args) == KD_OK && choice.kernel[0]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(!ftruncate(file, 0) && pwrite(file, data, size, 0) == (ssize_t)size);
    int errors = 0, takers = 0;
    kd_status status = kd.api->config_check(path, count_error, &errors);
    REQUIRE(status == (errors ? KD_BAD_CONFIG : KD_OK));
    for (int i = 0; i < kd.count && !errors && !takers; i++) {
        if (kd.api->config_reload(kd.contexts[i], path) == KD_OK) {
            choose_by_it(kd.contexts[i]);
            takers++;
        }
    }
    REQUIRE(errors || takers);
    return 0;
}
