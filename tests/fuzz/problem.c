/* Any bytes as a problem, then optionally a kernel and its parameters, a line each. What explain prints about
 * a problem that it accepts must read back to the same choice. */
#include "fuzz.h"

static subject kd;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    open_subject(&kd);
    return 0;
}

static void explain_and_read_back(kd_context *context, kd_explain_args args) {
    kd_choice first = {.size = sizeof first}, second = first;
    args.choice = &first;
    if (kd.api->explain(context, &args) != KD_OK) {
        REQUIRE(*kd.api->last_error());
        return;
    }
    args = (kd_explain_args){sizeof args, first.problem, first.kernel, first.params, &second};
    REQUIRE(kd.api->explain(context, &args) == KD_OK);
    REQUIRE(!strcmp(first.problem, second.problem) && !strcmp(first.params, second.params));
    REQUIRE(!strcmp(first.kernel, second.kernel) && first.workspace_bytes == second.workspace_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup(size ? (const char *)data : "", size), *rest = text;
    REQUIRE(text);
    kd_explain_args args = {.size = sizeof args, .lost_rule = require_reason};
    args.problem = strsep(&rest, "\n");
    args.kernel = strsep(&rest, "\n");
    args.params = rest;
    for (int i = 0; i < kd.count; i++)
        explain_and_read_back(kd.contexts[i], args);
    free(text);
    return 0;
}
