/* The limits that cgroups v1 and v2 put on this process, or INT64_MAX. `root` is "" but in tests. */
#ifndef KD_DRIVERS_CGROUP_H
#define KD_DRIVERS_CGROUP_H

#include <stdint.h>

/* The CPU quota, rounded up. */
int64_t kd_cgroup_cores(const char *root);

int64_t kd_cgroup_memory_bytes(const char *root);

/* The memory limit, less what cannot be reclaimed. */
int64_t kd_cgroup_free_bytes(const char *root);

#endif
