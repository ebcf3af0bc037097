/* Problems large enough to be shared between threads, and ways to run them. */
#ifndef KD_TEST_CPU_PROBLEMS_H
#define KD_TEST_CPU_PROBLEMS_H

#include "support/suite.h"

#include <conformance/workload.h>

/* Between them they cross every limit at which a CPU kernel cuts its work. */
extern const char *const kd_cpu_problems[];
extern const int kd_cpu_problem_count;

/* A problem, ready to run on a context of its own. */
typedef struct kd_fixture {
    const kd_api *api;
    kd_context *context;
    kd_workload *workload;
    kd_call call; /* with a workspace */
    char op[32];
} kd_fixture;

kd_fixture kd_fixture_open(const kd_api *api, int threads, const char *problem);
void kd_fixture_close(kd_fixture *fixture);

/* Forces the next kernel from *index on that accepts the problem, and steps past it. False after the last. */
bool kd_fixture_next_kernel(kd_fixture *fixture, int *index);

/* Runs the problem, and fails the test unless the result is within its bounds. */
void kd_fixture_verify(kd_fixture *fixture);

/* A hash of the outputs as they are. */
uint64_t kd_workload_digest(const kd_workload *workload);

/* Spoils the outputs, runs the problem, and gives their hash; 0 if the call failed. */
uint64_t kd_workload_rerun(kd_workload *workload, const kd_call *call);

#endif
