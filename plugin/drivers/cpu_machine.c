#include "cpu_machine.h"

#include "drivers/cgroup.h"
#include "drivers/machine_files.h"
#include "kernel.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { CPU_SETS = 8 /* of 1024 cores each, which is Linux's limit */ };

#ifdef __x86_64__
/* From Linux's Documentation/arch/x86/xstate.rst; headers before 5.16 lack them. */
enum { GET_XCOMP_PERM = 0x1022, REQ_XCOMP_PERM = 0x1023, XCOMP_TILEDATA = 18 };

static bool may_use_amx(void) {
    enum { AMX_INT8 = 1 << 25 }; /* gcc's and clang's headers spell it differently */
    unsigned eax, ebx, ecx, edx;
    uint64_t permitted = 0;
    return syscall(SYS_arch_prctl, GET_XCOMP_PERM, &permitted) == 0 && permitted >> XCOMP_TILEDATA & 1 &&
           __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx & AMX_INT8;
}
#endif

void kd_cpu_request_amx(void) {
#ifdef __x86_64__
    syscall(SYS_arch_prctl, REQ_XCOMP_PERM, XCOMP_TILEDATA);
#endif
}

uint32_t kd_cpu_features(void) {
    uint32_t features = KD_ON_CPU;
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("f16c"))
        return features;
    features |= KD_ON_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= KD_ON_AVX512 | (__builtin_cpu_supports("avx512vnni") ? KD_ON_VNNI : 0);
    if (features & KD_ON_VNNI && may_use_amx())
        features |= KD_ON_AMX;
#endif
    return features;
}

int kd_cpu_cores(void) {
    cpu_set_t allowed[CPU_SETS];
    int64_t cores = sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed)
                                                                       : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)kd_max(kd_min(cores, kd_cgroup_cores("")), 1);
}

uint64_t kd_cpu_free_bytes(void) {
    int64_t available = kd_read_number("/proc", "meminfo", "MemAvailable:") << 10;
    return kd_min(available ? available : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE),
                  kd_cgroup_free_bytes(""));
}

void kd_cpu_identify(kd_device_info *info) {
    char *model = kd_read_field("/proc", "cpuinfo", "model name\t: ");
    snprintf(info->name, sizeof info->name, "%s", model ? model : "CPU");
    free(model);
    info->memory_bytes = kd_min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), kd_cgroup_memory_bytes(""));

    static const char *const levels[] = {"index3/size", "index2/size"};
    for (int i = 0; i < 2 && !info->cache_bytes; i++)
        info->cache_bytes = kd_read_number("/sys/devices/system/cpu/cpu0/cache", levels[i], "") << 10;
}
