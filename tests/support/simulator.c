#include "support/simulator.h"

const char *const amd_targets[] = {KD_AMD_TARGETS NULL};
const int amd_target_count = COUNT(amd_targets) - 1;

const char *matrix_prefix_of(const char *target) {
    static const char *const rows[][2] = {
#define KD_TARGET(name, driver, lanes, compute_units, features, ...) {#name, #features},
#include "arch/targets.def"
    };
    int row = 0;
    while (strcmp(rows[row][0], target) != 0)
        if (++row == COUNT(rows))
            return NULL;
    return strstr(rows[row][1], "MFMA") ? "mfma_" : strstr(rows[row][1], "WMMA") ? "wmma_" : NULL;
}

bool has_dot4(const char *target) {
    return strcmp(target, "gfx900") != 0 && strcmp(target, "gfx1010") != 0;
}

kd_context *open_simulated(const char *target) {
    char device[32];
    snprintf(device, sizeof device, "sim:%s", target);
    return kd_test_context(device, NULL);
}

int use_target(const char *target) {
    for (int device = 0;; device++) {
        hipDeviceProp_t properties;
        ck_assert_hip(hipGetDeviceProperties(&properties, device));
        if (strcmp(strtok(properties.gcnArchName, ":"), target) == 0) {
            ck_assert_hip(hipSetDevice(device));
            return device;
        }
    }
}

void *read_code_object(const char *path) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    const long bytes = ftell(file);
    ck_assert(bytes > 0 && fseek(file, 0, SEEK_SET) == 0);
    void *contents = malloc(bytes);
    ck_assert(contents && fread(contents, bytes, 1, file) == 1);
    fclose(file);
    return contents;
}

hipFunction_t load_kernel(const char *path, const char *name) {
    void *image = read_code_object(path);
    hipModule_t module;
    hipFunction_t kernel;
    ck_assert_hip(hipModuleLoadData(&module, image));
    free(image);
    ck_assert_hip(hipModuleGetFunction(&kernel, module, name));
    return kernel;
}

void expect_no_live_objects(void) {
    kdsim_live live;
    kdsim_get_api()->live_objects(&live);
    ck_assert_mem_eq(&live, &(kdsim_live){0}, sizeof live);
}
