/* Chooses how the wgmma kernels cut a product: the tile, and how workgroups share its loads and its K. */
#ifndef KD_GEMM_PLAN_SM90_H
#define KD_GEMM_PLAN_SM90_H

#include "gemm/gpu/sm90/variants.h"

enum { KD_STREAM_K_BYTES = 32 << 20 }; /* of workspace */
enum kd_stream_k_use { KD_STREAM_K_NEVER, KD_STREAM_K_IF_FASTER, KD_STREAM_K_ALWAYS };

typedef struct kd_wgmma_tile {
    int m, consumers;
} kd_wgmma_tile;

/* What a kernel and its parameters allow. */
typedef struct kd_wgmma_choices {
    const kd_wgmma_tile *tiles; /* rising in m, and ending in zeros */
    int tile_m, split_k;        /* 0 leaves them open */
    enum kd_stream_k_use stream_k;
    uint32_t compute_units;
} kd_wgmma_choices;

typedef struct kd_wgmma_plan {
    int entry; /* the tile's place among the choices */
    kd_wgmma_tile tile;
    uint32_t splits, multicast;
    uint32_t units_m, units_n, steps;
    uint32_t clusters;
    kd_stream_k stream_k;
} kd_wgmma_plan;

kd_wgmma_plan kd_plan_wgmma(const kd_wgmma_choices *choices, const kd_gemm_work *work);

#endif
