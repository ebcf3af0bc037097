#include "gemm.h"

#include <math.h>

struct gemm_memory {
    int8_t a[GEMM_M][GEMM_K], b[GEMM_N][GEMM_K];
    float c[GEMM_M][GEMM_N], b_scale[GEMM_N], bias[GEMM_N];
    char workspace[1 << 16];
};

static void draw_inputs(struct gemm_memory *host, unsigned seed) {
    for (int k = 0; k < GEMM_K; k++) {
        for (int m = 0; m < GEMM_M; m++)
            host->a[m][k] = (int8_t)rand_r(&seed);
        for (int n = 0; n < GEMM_N; n++)
            host->b[n][k] = (int8_t)rand_r(&seed);
    }
    for (int n = 0; n < GEMM_N; n++) {
        host->b_scale[n] = 1.0f / (float)(n + 3);
        host->bias[n] = 0.1f * (float)n;
    }
}

gemm gemm_create(kd_context *context, unsigned seed) {
    static struct gemm_memory host;
    draw_inputs(&host, seed);
    gemm work = {context};
    for (int m = 0; m < GEMM_M; m++) {
        for (int n = 0; n < GEMM_N; n++) {
            int32_t sum = 0;
            for (int k = 0; k < GEMM_K; k++)
                sum += host.a[m][k] * host.b[n][k];
            work.expected[m][n] = fmaf((float)sum, host.b_scale[n], host.bias[n]);
        }
    }
    ck_assert_ok(api->stream_create(context, &work.stream));
    ck_assert_ok(api->allocate(context, sizeof host, (void **)&work.memory));
    ck_assert_ok(api->copy(context, work.memory, &host, sizeof host, work.stream));
    ck_assert_ok(api->stream_synchronize(context, work.stream));
    return work;
}

void gemm_destroy(gemm *work) {
    ck_assert_ok(api->stream_synchronize(work->context, work->stream));
    ck_assert_ok(api->release(work->context, work->memory));
    ck_assert_ok(api->stream_destroy(work->context, work->stream));
}

kd_status gemm_issue(gemm *work, int rows, kd_call call) {
    struct gemm_memory *memory = work->memory;
    kd_tensor a = kd_dense(memory->a, KD_I8, 2, (int64_t[]){rows, GEMM_K});
    kd_tensor b = kd_dense(memory->b, KD_I8, 2, (int64_t[]){GEMM_N, GEMM_K});
    kd_tensor c = kd_dense(memory->c, KD_F32, 2, (int64_t[]){rows, GEMM_N});
    kd_tensor b_scale = kd_dense(memory->b_scale, KD_F32, 1, (int64_t[]){GEMM_N});
    kd_tensor bias = kd_dense(memory->bias, KD_F32, 1, (int64_t[]){GEMM_N});
    call.size = sizeof call;
    call.stream = work->stream;
    call.workspace = memory->workspace;
    call.workspace_bytes = sizeof memory->workspace;
    kd_status status = api->fill(work->context, memory->c, 0xff, sizeof memory->c, work->stream);
    kd_gemm_i8_args args = {sizeof args, &a, &b, &c, .b_scale = &b_scale, .bias = &bias};
    return status == KD_OK ? api->gemm_i8(work->context, &args, &call) : status;
}

bool gemm_result_is_right(gemm *work) {
    unsigned char bits[sizeof work->expected];
    return api->copy(work->context, bits, work->memory->c, sizeof bits, work->stream) == KD_OK &&
           api->stream_synchronize(work->context, work->stream) == KD_OK &&
           !memcmp(bits, (const unsigned char *)work->expected, sizeof bits);
}

bool gemm_run(gemm *work, kd_choice *choice) {
    if (choice)
        choice->size = sizeof *choice;
    return gemm_issue(work, GEMM_M, (kd_call){.choice = choice}) == KD_OK && gemm_result_is_right(work);
}

bool next_gemm_kernel(kd_context *context, const char *prefix, int *index, const char **name) {
    kd_kernel_info info = {.size = sizeof info};
    while (api->kernel_info(context, "gemm_i8", (*index)++, &info) == KD_OK) {
        *name = info.name;
        if (!strncmp(info.name, prefix, strlen(prefix)) &&
            try_explain(context, GEMM_PROBLEM, info.name, NULL) == KD_OK)
            return true;
    }
    return false;
}
