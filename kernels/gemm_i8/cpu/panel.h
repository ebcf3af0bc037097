/* A piece of some rows of b, transposed so that each lane of a vector belongs to one column of c. */
#ifndef KD_GEMM_I8_CPU_PANEL_H
#define KD_GEMM_I8_CPU_PANEL_H

#include "gemm_i8/cpu/operands.h"

enum {
    KD_PANEL_VECTORS = KD_LANES == 16 ? 4 : 2, /* as the 32 or 16 vector registers allow */
    KD_PANEL_COLS = KD_PANEL_VECTORS * KD_LANES
};

typedef kd_words kd_panel_step[KD_PANEL_VECTORS]; /* four values of k, or for KD_PAIRS a plane of them */

typedef struct kd_b_panel {
    kd_panel_step step[2 * KD_PIECE / 4];
    kd_panel_step excess[KD_PIECE_BLOCKS + 1]; /* of KD_PAIRS: each block's product of the planes, then all */
    kd_floats scale[KD_PIECE_BLOCKS][KD_PANEL_VECTORS];
} kd_b_panel;

#define kd_pack_b KD_ISA(kd_pack_b)

/* The piece at `k` of the rows from `n` on. */
void kd_pack_b(const kd_patch *patch, enum kd_form form, int n, int k, kd_b_panel *panel);

#endif
