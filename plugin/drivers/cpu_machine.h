/* What this process may use of the machine. */
#ifndef KD_CPU_MACHINE_H
#define KD_CPU_MACHINE_H

#include "target.h"

enum { KD_HUGE_PAGE = 2 << 20 };

/* The enum kd_feature bits of the instructions that both processor and operating system support. */
uint32_t kd_cpu_features(void);

/* Asks Linux to let the process use AMX; kd_cpu_features tells whether it did. That cannot be undone, and
 * sigaltstack refuses small stacks from then on, so it needs the host's consent. */
void kd_cpu_request_amx(void);

/* The cores of the affinity mask, or the cgroup's quota rounded up if that is less. */
int kd_cpu_cores(void);

/* Within the cgroup's limit, as is kd_cpu_identify's size of memory. */
uint64_t kd_cpu_free_bytes(void);

/* Fills in the name and the sizes of memory and cache. */
void kd_cpu_identify(kd_device_info *info);

#endif
