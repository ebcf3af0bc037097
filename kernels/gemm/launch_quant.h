/* What the launchers of gemm_quant's GEMVs and tiles share. */
#ifndef KD_GEMM_LAUNCH_QUANT_H
#define KD_GEMM_LAUNCH_QUANT_H

#include "gemm/gpu/quant/variants.h"
#include "gemm/launch_grid.h"

/* What one entry of a kernel was compiled for. */
typedef struct kd_quant_entry {
    int decoder;
    int m, n, k, threads; /* a GEMV's n and k are those of 32 lanes with a group each */
    int wide_n;           /* and this is its n for 64 lanes */
} kd_quant_entry;

/* Of the entries from `first` on, the first that takes the format and holds m, or else the last that takes
 * the format. */
int kd_find_quant_entry(const kd_request *request, int first);

/* What all but the generic kernel ask. */
#define KD_QUANT_CONSTRAINTS "layout=aligned, k > 0"
const char *kd_decline_quant(const kd_request *request, uint64_t *workspace_bytes);

/* The constraints of a kernel that is built for a set of decoders. */
#define KD_CONSTRAINTS_OF_KD_OWN_DECODERS KD_QUANT_CONSTRAINTS
#define KD_CONSTRAINTS_OF_KD_FEW_DECODERS KD_QUANT_CONSTRAINTS
#define KD_CONSTRAINTS_OF_KD_TUNED_DECODERS KD_TUNED_FORMAT_NAMES ", " KD_QUANT_CONSTRAINTS

#endif
