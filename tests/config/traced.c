#include "traced.h"

gemm open_gemm(void) {
    write_text("c.yaml", GEMM_RULES("cpu") "    - {when: {m: {max: 2}}, use: generic}\n");
    return gemm_create(open_context("cpu", "c.yaml"), 1);
}

gemm open_traced(const char *path) {
    setenv("KERNDIAL_TRACE", path, 1);
    return open_gemm();
}

void close_gemm(gemm *work) {
    gemm_destroy(work);
    api->context_destroy(work->context);
}

bool issue(gemm *work, int rows, int calls) {
    bool issued = true;
    while (calls--)
        issued &= gemm_issue(work, rows, (kd_call){0}) == KD_OK;
    return issued;
}

bool issue_empty_gelu(kd_context *context, int64_t cols, int calls) {
    kd_tensor empty = kd_dense(NULL, KD_F32, 2, (int64_t[]){0, cols});
    bool issued = true;
    while (calls--)
        issued &= api->gelu(context, &(kd_gelu_args){sizeof(kd_gelu_args), &empty, &empty}, NULL) == KD_OK;
    return issued;
}

void trace_gemms(int calls) {
    gemm work = open_gemm();
    ck_assert_ok(api->trace_start(work.context, "t"));
    ck_assert(issue(&work, GEMM_M, calls));
    ck_assert_ok(api->trace_stop(work.context));
    close_gemm(&work);
}

long count_of(const char *problem) {
    const char *line = strstr(read_text("t"), formatted("\n%s ", problem));
    return line ? strtol(strstr(line, "count=") + strlen("count="), NULL, 10) : 0;
}

long total_of(const char *label) {
    long total = 0;
    for (const char *at = read_text("t"); *at; at++)
        if (*at == *label && !strncmp(at, label, strlen(label)))
            total += strtol(at + strlen(label), NULL, 10);
    return total;
}
