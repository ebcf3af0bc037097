/* A problem in the notation of `explain`, made runnable: tensors of random data on a device, and a float64
 * reference to check the result with. Failures are explained by kd_conformance_error(). */
#ifndef KD_CONFORMANCE_WORKLOAD_H
#define KD_CONFORMANCE_WORKLOAD_H

#include <conformance/error.h>
#include <kerndial/kerndial.h>
#include <stdbool.h>

typedef struct kd_workload kd_workload;

typedef struct kd_workload_tensor {
    const char *name; /* as in the op's arguments */
    const void *data; /* of the first copy */
    uint64_t bytes;
    bool output;
} kd_workload_tensor;

typedef struct kd_workload_info {
    const char *problem; /* with every key; lives as long as the workload */
    uint64_t bytes;      /* that one call must read and write */
    uint64_t operations; /* 2 M N K for a GEMM; otherwise 0 */
    int copies;          /* of the tensors */
    int tensor_count;
    const kd_workload_tensor *tensors;
} kd_workload_info;

/* `problem` is "op key=value ...", and may leave out keys that have defaults. The tensors are copied until
 * together they exceed `rotation_bytes` (0 for one copy; 512 at most), so that a run through the copies finds
 * caches cold. A GEMM has both scales and a bias, unless its output is i32. */
kd_status kd_workload_create(const kd_api *api, kd_context *context, const char *problem,
                             uint64_t rotation_bytes, kd_workload **workload);

/* The workload's calls must have finished. NULL is ignored. */
void kd_workload_destroy(kd_workload *workload);

kd_workload_info kd_workload_describe(const kd_workload *workload);

/* Calls the op on copy number `turn % copies` and nothing else, so it can be timed or captured. */
kd_status kd_workload_run(kd_workload *workload, uint64_t turn, const kd_call *call);

/* Poisons the first copy's outputs, runs it, waits, and compares: all results of a small problem, and a
 * sample of a large one. `*worst` is the largest error as a fraction of its bound. Above 1 the result is
 * wrong, and kd_conformance_error() names the element; the status is still KD_OK. */
kd_status kd_workload_verify(kd_workload *workload, const kd_call *call, double *worst);

#endif
