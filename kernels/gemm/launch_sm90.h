/* Plans and launches the wgmma kernels. */
#ifndef KD_GEMM_LAUNCH_SM90_H
#define KD_GEMM_LAUNCH_SM90_H

#include "kernel.h"

enum { KD_WGMMA_SHARED_BYTES = 227 << 10 }; /* all that a workgroup can have */

/* A kernel's `variant`. */
typedef struct kd_wgmma_family {
    struct {
        int m, groups;
    } tiles[32]; /* one per entry, by rising m, ending in zeros */
    bool blocked;
} kd_wgmma_family;

/* split_k, and for kernels whose choice of tile is not obvious, tile_m. */
extern const kd_param_info kd_wgmma_params[2];

kd_status kd_wgmma_run(const kd_job *job, const void *work);

#endif
