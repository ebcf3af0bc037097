#include "rig.h"

const char *const rig_targets[] = {SIM_BUILT_TARGETS NULL};
const int rig_target_count = COUNT_OF(rig_targets) - 1;

static const char *current_target;

int rig_use(const char *target) {
    current_target = target;
    for (int device = 0;; device++) {
        hipDeviceProp_t properties;
        ck_assert_hip(hipGetDeviceProperties(&properties, device));
        if (strncmp(properties.gcnArchName, target, strlen(target)) == 0) {
            ck_assert_hip(hipSetDevice(device));
            return device;
        }
    }
}

int rig_wave_size(void) {
    int size;
    ck_assert_hip(hipDeviceGetAttribute(&size, hipDeviceAttributeWarpSize, rig_use(current_target)));
    return size;
}

void *rig_read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    const long bytes = ftell(file);
    ck_assert(bytes > 0 && fseek(file, 0, SEEK_SET) == 0);
    void *contents = malloc(bytes);
    ck_assert(contents && fread(contents, bytes, 1, file) == 1);
    fclose(file);
    return contents;
}

void *rig_read_module(const char *target, const char *module) {
    char path[1024];
    snprintf(path, sizeof path, "%s/%s/%s.co", SIM_PROOF_MODULES, target, module);
    return rig_read_file(path);
}

hipFunction_t rig_kernel(const char *module, const char *name) {
    void *image = rig_read_module(current_target, module);
    hipModule_t loaded;
    hipFunction_t kernel;
    ck_assert_hip(hipModuleLoadData(&loaded, image));
    free(image);
    ck_assert_hip(hipModuleGetFunction(&kernel, loaded, name));
    return kernel;
}

uint32_t *rig_buffer(const void *contents, size_t bytes) {
    void *buffer;
    ck_assert_hip(hipMalloc(&buffer, bytes));
    if (contents)
        ck_assert_hip(hipMemcpy(buffer, contents, bytes, hipMemcpyDefault));
    return buffer;
}

void rig_download(void *to, const void *from, size_t bytes) {
    ck_assert_hip(hipMemcpy(to, from, bytes, hipMemcpyDefault));
}

hipError_t rig_launch(hipFunction_t kernel, unsigned workgroups, probe_args args, hipStream_t stream) {
    return hipModuleLaunchKernel(kernel, workgroups, 1, 1, PROBE_THREADS, 1, 1, 0, stream, (void *[]){&args},
                                 NULL);
}

void rig_expect_finding(const char *text) {
    static char finding[1024];
    char latest[sizeof finding];
    if (kdsim_get_api()->take_fault(latest, sizeof latest))
        memcpy(finding, latest, sizeof finding);
    ck_assert_msg(strstr(finding, text), "\"%s\" lacks \"%s\"", finding, text);
}

uint64_t rig_random(void) {
    static uint64_t state = 0x2545f4914f6cdd1d;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

void rig_add_matrix_test(TCase *tests, const TTest *test) {
    for (int target = 0; target < rig_target_count; target++)
        if (strcmp(rig_targets[target], "gfx906") != 0)
            tcase_add_loop_test(tests, test, target, target + 1);
}

Suite *kd_suite(void) {
    if (!rig_target_count)
        kd_skip_suite("this build has no AMD kernels");
    unsetenv("KERNDIAL_SIM_DEVICES");
    Suite *suite = suite_create("sim");
    suite_add_tcase(suite, findings_case());
    suite_add_tcase(suite, semantics_case());
    suite_add_tcase(suite, counts_case());
    suite_add_tcase(suite, runtime_case());
    return suite;
}
