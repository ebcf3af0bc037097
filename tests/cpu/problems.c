#include "problems.h"

const char *const kd_cpu_problems[] = {
    "softmax rows=2 cols=200001 layout=dense",
    "softmax rows=301 cols=777 dtype=f16 mask=f16 algo=log layout=dense",
    "softmax rows=33001 cols=128",
    "softmax rows=5 cols=65536 dtype=bf16 mask=f32",
    "softmax rows=1 cols=70001 inner=3 layout=dense",
    "softmax rows=2 cols=40 inner=2100 dtype=bf16",
    "softmax rows=9001 cols=5 layout=dense",
    "softmax_backward rows=3 cols=70001",
    "reduce op=mean rows=1 cols=300001 inner=2 dtype=f16 out=f32 layout=dense",
    "reduce op=sum rows=1 cols=2100 inner=2100 dtype=bf16",
    "reduce op=max rows=2 cols=150001 indices=yes",
    "reduce op=logsumexp rows=3 cols=70001 layout=strided",
    "gelu rows=1030 cols=4096 form=quick",
    "gelu_backward rows=3 cols=50001 dtype=f16",
    "quantize rows=300 cols=1000 per=tensor zero=yes",
    "quantize rows=70 cols=1024 per=32 dtype=bf16",
    "gemm_i8 m=271 n=70 k=1100 act=gelu_erf",
    "gemm_i8 m=5 n=1030 k=517 dtype=u8 a_zero=row layout=dense",
    "gemm_i8 m=19 n=9 k=65536 out=i32",
    "gemm_i8 m=2 n=1100 k=96 scales=32 layout=dense",
    "gemm_i8 m=264 n=65 k=1030 dtype=u8 out=i32",
    "gemm_i8 m=107 n=19 k=5003 a_zero=row layout=dense",
    "gemm_i8 m=61 n=515 k=200 dtype=u8 a_zero=row",
    "gemm_i8 m=256 n=512 k=70 a_zero=row",
    "gemm_i8 m=20 n=64 k=9000 dtype=u8",
    "gemm_i8 m=23 n=530 k=1056 scales=32",
    "gemm_i8 m=9 n=300 k=1568 scales=32 weights=i4 out=f16",
    "gemm_i8 m=7 n=130 k=608 batch=3 scales=32 a_zero=32",
    "gemm_quant m=1 n=1100 k=512 format=q4_k",
    "gemm_quant m=21 n=270 k=1056 format=q4_0 act=silu",
    "gemm_quant m=267 n=19 k=1280 format=q5_k",
    "gemm_quant m=16 n=3 k=24576 format=q6_k",
    "gemm_quant m=9 n=70 k=1056 batch=2 format=q8_0",
    "gemm_experts m=40 n=150 k=512 slots=3 experts=5 format=q4_k mix=yes",
    "gemm_experts m=3 n=70 k=72 slots=2 experts=4 format=bf16 dtype=f32",
    "gemm_glu m=20 n=160 k=288 slots=2 experts=3 format=mxfp4 q=yes glu=oai",
    "sort m=40 n=300 top=20",
    "route m=70 n=128 top=8",
    "gather_quant rows=70 cols=1024 format=q6_k",
    "attention m=2 n=1700 d=96 dv=64 kv_heads=2 group=3 mask=f16 key=q8_0 value=q4_0 q=yes",
    "attention m=70 n=130 d=72 dv=72 group=2 batch=2 causal=bottom_right dtype=f16",
    "causal_conv batch=2 tokens=9 channels=1001 silu=yes layout=dense",
    "recurrence batch=2 tokens=5 heads=6 key_heads=2 v=70 k=44 beta=yes dt=yes normalize=yes",
    "rope_append m=9 d=64 dv=96 heads=3 key=q8_0 value=q4_0 norm=qkv",
    "scatter rows=70 cols=1024 cache_format=q4_0",
    "repack blocks=5000 format=q5_k",
};

const int kd_cpu_problem_count = sizeof kd_cpu_problems / sizeof *kd_cpu_problems;

kd_fixture kd_fixture_open(const kd_api *api, int threads, const char *problem) {
    kd_fixture f = {api, .call = {.size = sizeof f.call, .workspace_bytes = 1 << 20}};
    kd_context_options options = {.size = sizeof options, .device = "cpu", .threads = threads};
    ck_assert_msg(api->context_create(&options, &f.context) == KD_OK, "%s", api->last_error());
    ck_assert_int_eq(api->allocate(f.context, f.call.workspace_bytes, &f.call.workspace), KD_OK);
    ck_assert_msg(kd_workload_create(api, f.context, problem, 0, &f.workload) == KD_OK, "%s: %s", problem,
                  kd_conformance_error());
    snprintf(f.op, sizeof f.op, "%.*s", (int)strcspn(problem, " "), problem);
    return f;
}

void kd_fixture_close(kd_fixture *f) {
    kd_workload_destroy(f->workload);
    f->api->release(f->context, f->call.workspace);
    f->api->context_destroy(f->context);
}

bool kd_fixture_next_kernel(kd_fixture *f, int *index) {
    kd_kernel_info kernel = {.size = sizeof kernel};
    while (f->api->kernel_info(f->context, f->op, (*index)++, &kernel) == KD_OK) {
        f->call.kernel = kernel.name;
        kd_call dry = f->call;
        dry.flags = KD_CALL_DRY_RUN;
        if (kernel.available && kd_workload_run(f->workload, 0, &dry) == KD_OK)
            return true;
    }
    return false;
}

void kd_fixture_verify(kd_fixture *f) {
    double worst = 0;
    kd_status status = kd_workload_verify(f->workload, &f->call, &worst);
    ck_assert_msg(status == KD_OK && worst <= 1, "%s on %s: %s", kd_workload_describe(f->workload).problem,
                  f->call.kernel ? f->call.kernel : "the config's choice", kd_conformance_error());
}

uint64_t kd_workload_digest(const kd_workload *workload) {
    kd_workload_info info = kd_workload_describe(workload);
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (const kd_workload_tensor *t = info.tensors; t < info.tensors + info.tensor_count; t++)
        for (uint64_t at = 0; t->output && at < t->bytes; at++)
            hash = (hash ^ ((const uint8_t *)t->data)[at]) * 0x100000001b3;
    return hash;
}

uint64_t kd_workload_rerun(kd_workload *workload, const kd_call *call) {
    kd_workload_info info = kd_workload_describe(workload);
    for (const kd_workload_tensor *t = info.tensors; t < info.tensors + info.tensor_count; t++)
        if (t->output)
            memset((void *)t->data, 0xff, t->bytes);
    return kd_workload_run(workload, 0, call) == KD_OK ? kd_workload_digest(workload) : 0;
}
