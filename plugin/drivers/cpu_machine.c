#include "cpu_machine.h"

#include "launch.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 512, CPU_SETS = 8 /* of 1024 cores each, which is Linux's limit */ };

uint32_t kd_cpu_features(void) {
    uint32_t features = KD_ON_CPU;
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("f16c"))
        return features;
    features |= KD_ON_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= KD_ON_AVX512 | (__builtin_cpu_supports("avx512vnni") ? KD_ON_VNNI : 0);
#endif
    return features;
}

/* What follows `key` on the first line that has it, kept in `line`; or NULL. */
static const char *find_in_file(const char *path, const char *key, char line[LINE_BYTES]) {
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    const char *found = NULL;
    while (!found && fgets(line, LINE_BYTES, file)) {
        *strchrnul(line, '\n') = '\0';
        found = strstr(line, key);
    }
    fclose(file);
    return found ? found + strlen(key) : NULL;
}

/* The number at `position` in a file's first line; 0 or less if there is none. */
static int64_t read_number(const char *folder, const char *name, int position) {
    char path[2 * LINE_BYTES], line[LINE_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!find_in_file(path, "", line))
        return 0;
    char *next = line;
    int64_t number = 0;
    for (int i = 0; i <= position; i++)
        number = strtoll(next, &next, 10);
    return number;
}

typedef struct cgroup_version {
    const char *marker; /* precedes our group in /proc/self/cgroup */
    const char *mount, *quota, *period;
    int period_position;
} cgroup_version;

/* A quota binds every group below it, so the least one on the way to the root counts. */
static int64_t quota_in_cores(const cgroup_version *version) {
    char line[LINE_BYTES], folder[LINE_BYTES + 32];
    const char *group = find_in_file("/proc/self/cgroup", version->marker, line);
    snprintf(folder, sizeof folder, "%s/%s", version->mount, group ? group : "");
    int64_t cores = INT_MAX;
    for (;;) {
        int64_t quota = read_number(folder, version->quota, 0);
        int64_t period = read_number(folder, version->period, version->period_position);
        if (quota > 0 && period > 0)
            cores = kd_min(cores, kd_ceil_div(quota, period));
        char *slash = strrchr(folder + strlen(version->mount), '/');
        if (!slash)
            return cores;
        *slash = '\0';
    }
}

int kd_cpu_cores(void) {
    static const cgroup_version versions[] = {
        {"0::/", "/sys/fs/cgroup", "cpu.max", "cpu.max", 1},
        {"cpuacct:/", "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", 0}};
    cpu_set_t allowed[CPU_SETS];
    int64_t cores = sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed)
                                                                       : sysconf(_SC_NPROCESSORS_ONLN);
    for (int i = 0; i < 2; i++)
        cores = kd_min(cores, quota_in_cores(&versions[i]));
    return (int)kd_max(cores, 1);
}

uint64_t kd_cpu_free_bytes(void) {
    char line[LINE_BYTES];
    const char *kibibytes = find_in_file("/proc/meminfo", "MemAvailable:", line);
    return kibibytes ? strtoull(kibibytes, NULL, 10) << 10
                     : (uint64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

void kd_cpu_identify(kd_device_info *info) {
    char line[LINE_BYTES];
    const char *model = find_in_file("/proc/cpuinfo", "model name\t: ", line);
    snprintf(info->name, sizeof info->name, "%s", model ? model : "CPU");
    info->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

    static const char *const levels[] = {"index3/size", "index2/size"};
    for (int i = 0; i < 2 && !info->cache_bytes; i++)
        info->cache_bytes = (uint64_t)read_number("/sys/devices/system/cpu/cpu0/cache", levels[i], 0) << 10;
}
