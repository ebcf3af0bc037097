#include "gemm/suite.h"

enum { MOST_DEVICES = 256, WORKSPACE_BYTES = 4 << 20, STALE = 0x5a };

static kd_device_info devices[MOST_DEVICES];

static uint64_t bytes_of(const kd_tensor *tensor) {
    uint64_t bits = kd_dtype_bits(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        bits *= tensor->shape[axis];
    return bits / 8;
}

static bool splits_k(const kd_kernel_info *kernel) {
    return kernel->param_count && strcmp(kernel->params[0].name, "split_k") == 0;
}

/* Returns whether the kernel took the call. */
static bool run(kd_context *context, const kd_gemm_i8_args *args, const kd_call *call, void *c) {
    const kd_api *api = kd_test_api();
    ck_assert_ok(api->fill(context, args->c->data, STALE, bytes_of(args->c), NULL));
    ck_assert_ok(api->fill(context, call->workspace, STALE, call->workspace_bytes, NULL));
    kd_status status = api->gemm_i8(context, args, call);
    if (status == KD_UNSUPPORTED && strcmp(call->kernel, "generic") != 0)
        return false;
    ck_assert_ok(status);
    ck_assert_ok(api->copy(context, c, args->c->data, bytes_of(args->c), NULL));
    ck_assert_ok(api->stream_synchronize(context, NULL));
    return true;
}

/* With exactly the workspace that it asks for, so that the simulator catches a write past that. */
static void run_kernel(kd_context *context, const kd_gemm_i8_args *args, kd_call call, void *c,
                       check_fn *check, const void *problem) {
    kd_choice choice = {sizeof choice};
    call.choice = &choice;
    call.workspace_bytes = WORKSPACE_BYTES;
    call.workspace = kd_test_allocate(context, call.workspace_bytes);
    bool accepted = run(context, args, &call, c);
    ck_assert_ok(kd_test_api()->release(context, call.workspace));
    if (accepted && choice.workspace_bytes) {
        call.workspace_bytes = choice.workspace_bytes;
        call.workspace = kd_test_allocate(context, call.workspace_bytes);
        ck_assert(run(context, args, &call, c));
        ck_assert_ok(kd_test_api()->release(context, call.workspace));
    }
    char label[128];
    snprintf(label, sizeof label, "%s %s", call.kernel, call.params ? call.params : "");
    if (accepted)
        check(problem, c, label);
}

void run_every_kernel(int device, kd_gemm_i8_args args, check_fn *check, const void *problem) {
    const kd_api *api = kd_test_api();
    kd_context *context = kd_test_context(devices[device].id, NULL);
    void *c = args.c->data;
    const kd_tensor **operands[] = {&args.a,      &args.b,     &args.c,    &args.a_scale, &args.b_scale,
                                    &args.a_zero, &args.b_sum, &args.bias, &args.residual};
    kd_tensor uploaded[COUNT(operands)] = {0};
    for (int i = 0; i < COUNT(operands); i++) {
        const kd_tensor *host = *operands[i];
        if (!host)
            continue;
        uploaded[i] = *host;
        uploaded[i].data = kd_test_allocate(context, bytes_of(host));
        ck_assert_ok(api->copy(context, uploaded[i].data, host->data, bytes_of(host), NULL));
        *operands[i] = &uploaded[i];
    }

    kd_kernel_info kernel = {sizeof kernel};
    for (int i = 0; api->kernel_info(context, "gemm_i8", i, &kernel) == KD_OK; i++) {
        kd_call call = {sizeof call, .kernel = kernel.name};
        run_kernel(context, &args, call, c, check, problem);
        call.params = "split_k=3";
        if (splits_k(&kernel))
            run_kernel(context, &args, call, c, check, problem);
    }
    for (int i = 0; i < COUNT(uploaded); i++)
        ck_assert_ok(api->release(context, uploaded[i].data));
    api->context_destroy(context);
}

/* The real GPUs and the CPU, and then the simulated targets. */
static int find_devices(void) {
    int count = 0;
    for (; count < MOST_DEVICES - amd_target_count; count++) {
        devices[count].size = sizeof *devices;
        if (kd_test_api()->device_info(count, &devices[count]) != KD_OK)
            break;
    }
    if (count > 1)
        setenv("CK_FORK", "no", 1); /* a GPU runtime that has started does not survive a fork */
    for (int i = 0; i < amd_target_count; i++)
        snprintf(devices[count++].id, sizeof devices->id, "sim:%s", amd_targets[i]);
    return count;
}

Suite *kd_suite(void) {
    int count = find_devices();
    Suite *suite = suite_create("gemm");
    suite_add_tcase(suite, activation_tests(count));
    suite_add_tcase(suite, zero_point_tests(count));
    return suite;
}
