/* oneDNN as the benchmark's peer. Any failure ends the program with its cause. */
#ifndef KD_BENCH_ONEDNN_H
#define KD_BENCH_ONEDNN_H

#include <conformance/workload.h>

enum job { GEMM, SOFTMAX, GELU_ERF, GELU_TANH, MEAN, MAX };

/* A GEMM's sizes are m, n and k; any other job's are rows, cols and inner. */
typedef struct shape {
    enum job job;
    int64_t size[3];
} shape;

typedef struct peer peer;

/* Copies the workload's inputs, as many times as the workload has, into memory from the same allocator. A
 * GEMM's weights are packed here, outside the timing, and it has no scales or bias to apply. */
peer *peer_create(const kd_api *api, kd_context *context, shape problem, const kd_workload_info *workload);
void peer_destroy(peer *p);

void peer_run(peer *p, uint64_t turn);

/* The share of a sample of its results that is wrong: for a GEMM against exact sums, and otherwise against
 * the workload's verified output. */
double peer_wrong_share(peer *p, const kd_workload_info *workload);

const char *peer_version(void);

#endif
