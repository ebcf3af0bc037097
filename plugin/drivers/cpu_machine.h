/* What this process may use of the machine. */
#ifndef KD_CPU_MACHINE_H
#define KD_CPU_MACHINE_H

#include "target.h"

/* The enum kd_feature bits of the instructions that both processor and operating system support. */
uint32_t kd_cpu_features(void);

/* The cores of the affinity mask, or the cgroup's quota rounded up if that is less. */
int kd_cpu_cores(void);

/* Within the cgroup's limit, as is kd_cpu_identify's size of memory. */
uint64_t kd_cpu_free_bytes(void);

/* Fills in the name and the sizes of memory and cache. */
void kd_cpu_identify(kd_device_info *info);

#endif
