/* The swizzled layout of one stage in LDS.
 *
 * The rows of a and then of b are cut along K into units, as wide as a lane reads at once, and each unit has
 * a plane: [unit][row]. Lanes that read neighbouring rows thus touch neighbouring banks. Lanes that write
 * hold the chunks of a few rows instead, so each chunk's planes are XOR-swizzled within their 128-byte lines.
 * Neither side has a bank conflict, and no byte goes to padding. Block scales follow, as [block][row]. */
#ifndef KD_TILE_LDS_H
#define KD_TILE_LDS_H

#include "tile/vector.h"

enum { KD_BANK_BYTES = 128 };

#define KD_SCALE_PITCH(m, n, k) (4 * ((m) + (n)) + KD_BANK_BYTES * KD_MMA_K / (k))
#define KD_STAGE_BYTES(m, n, k, blocked) \
    (((m) + (n)) * (k) + ((blocked) ? (k) / KD_MMA_K * KD_SCALE_PITCH(m, n, k) : 0))

KD_INLINE int kd_chunks_per_row(kd_tile tile) {
    return tile.k / KD_CHUNK_BYTES;
}

KD_INLINE int kd_lds_rows(kd_tile tile) {
    return tile.b_skips_lds ? tile.m : tile.m + tile.n;
}

/* Where byte `k` of row `row + further` lies, in the stage at offset `stage`. Constant parts of a row belong
 * in `further`: they then become an instruction's offset, and need no register. */
KD_INLINE uint32_t kd_lds_offset(kd_tile tile, uint32_t stage, uint32_t row, int further, uint32_t k) {
    int rows_in_line = KD_BANK_BYTES / tile.unit;
    uint32_t swizzle = k / KD_CHUNK_BYTES * (KD_BANK_BYTES / kd_chunks_per_row(tile));
    uint32_t in_plane = (stage + (row + further % rows_in_line) * tile.unit) ^ swizzle;
    return in_plane + further / rows_in_line * KD_BANK_BYTES + k / tile.unit * kd_lds_rows(tile) * tile.unit;
}

KD_INLINE uint32_t kd_lds_scale_offset(kd_tile tile, uint32_t stage, uint32_t row, uint32_t block) {
    return stage + (tile.m + tile.n) * tile.k + block * KD_SCALE_PITCH(tile.m, tile.n, tile.k) + 4 * row;
}

KD_INLINE kd_f32x4 kd_lds_vec4(KD_LOCAL const float *at) {
    return *(KD_LOCAL const kd_f32x4 *)at;
}

KD_INLINE void kd_lds_store_chunk(kd_tile tile, KD_LOCAL char *at, kd_i32x4 chunk) {
    int plane = kd_lds_rows(tile) * tile.unit;
    if (tile.unit == 16) {
        *(KD_LOCAL kd_i32x4 *)at = chunk;
    } else if (tile.unit == 8) {
        *(KD_LOCAL kd_i32x2 *)at = chunk.lo;
        *(KD_LOCAL kd_i32x2 *)(at + plane) = chunk.hi;
    } else {
        KD_EACH (i, 4)
            *(KD_LOCAL int32_t *)(at + i * plane) = chunk[i];
    }
}

#endif
