/* The CPU device's threads. The caller is always one of them, and waits only for tasks that another has
 * begun, so a launch finishes even where no worker ever runs, as in the child of a fork. */
#ifndef KD_CPU_POOL_H
#define KD_CPU_POOL_H

#include "kernel.h"

typedef struct kd_pool kd_pool;

typedef struct kd_tasks {
    kd_task_fn *run;
    const void *args;
    int64_t count;
    int threads; /* the most that may run them */
} kd_tasks;

kd_status kd_pool_create(int threads, kd_pool **pool);
void kd_pool_destroy(kd_pool *pool);

/* Returns when all have run. While the workers serve one caller, others run their tasks alone. */
kd_status kd_pool_run(kd_pool *pool, const kd_tasks *tasks);

#endif
