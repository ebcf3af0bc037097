/* A workgroup's tile of c, and how one step of its operands lies in shared memory.
 *
 * The rows of a and then of b are cut along K into units, as wide as a lane reads at once, and each unit has
 * a plane: [unit][row]. Lanes that read neighbouring rows thus touch neighbouring banks. Lanes that write
 * hold the chunks of a few rows instead, so each chunk's planes swap their 128-byte lines around in their own
 * way. Neither side has a bank conflict, and no byte goes to padding. */
#ifndef KD_GEMM_GPU_TILED_TILE_H
#define KD_GEMM_GPU_TILED_TILE_H

#include "gemm/gpu/operands.h"
#include "gemm/gpu/tiled/variants.h"

enum { KD_BANK_BYTES = 128, KD_MAX_ROWS = 8, KD_MAX_QUADS = 8 };

/* Every field is a constant in each kernel. */
typedef struct kd_tile {
    int m, n;
    int depth;       /* of one step along K */
    int rows, quads; /* each thread's share of the tile */
    int unit;        /* in bytes */
    int buffers;     /* a second one saves a barrier in each step */
    bool blocked;    /* block scales follow the planes, as [block][row] */
} kd_tile;

/* Only the part that the tile names is ever touched, so only that part takes registers. */
typedef kd_i32x4 kd_sums[KD_MAX_ROWS][KD_MAX_QUADS];

#define KD_SCALE_PITCH(m, n, depth) (4 * ((m) + (n)) + KD_BANK_BYTES * KD_GEMM_BLOCK / (depth))
#define KD_BUFFER_BYTES(m, n, depth, blocked) \
    (((m) + (n)) * (depth) + ((blocked) ? (depth) / KD_GEMM_BLOCK * KD_SCALE_PITCH(m, n, depth) : 0))

KD_INLINE int kd_tile_threads(kd_tile tile) {
    return KD_TILE_THREADS(tile.m, tile.n, tile.rows, 4 * tile.quads);
}

KD_INLINE int kd_tile_chunks(kd_tile tile) {
    return tile.depth / KD_GEMM_CHUNK;
}

/* Where byte `k` of row `row + further` lies. Constant parts of a row belong in `further`: they then become
 * an instruction's offset, and need no register. */
KD_INLINE uint32_t kd_tile_place(kd_tile tile, uint32_t buffer, uint32_t row, int further, uint32_t k) {
    int rows_in_line = KD_BANK_BYTES / tile.unit;
    uint32_t swap = k / KD_GEMM_CHUNK * (KD_BANK_BYTES / kd_tile_chunks(tile));
    uint32_t in_plane = (buffer + (row + further % rows_in_line) * tile.unit) ^ swap;
    return in_plane + further / rows_in_line * KD_BANK_BYTES + k / tile.unit * (tile.m + tile.n) * tile.unit;
}

KD_INLINE uint32_t kd_scale_place(kd_tile tile, uint32_t buffer, uint32_t row, uint32_t block) {
    return buffer + (tile.m + tile.n) * tile.depth + block * KD_SCALE_PITCH(tile.m, tile.n, tile.depth) +
           4 * row;
}

/* Which tile a workgroup has, and which split of K. */
typedef struct kd_tile_origin {
    uint32_t m, n, split;
} kd_tile_origin;

/* Workgroups that run together should share rows of a and of b in the L2. So each die takes a stretch of the
 * order, and the order walks down a band of a few tiles before it moves along n. */
KD_INLINE kd_tile_origin kd_tile_origin_of(const kd_gemm_grid_args *args, kd_tile tile) {
    enum { BAND = 8 };
    uint32_t tiles = args->tiles_m * args->tiles_n, per_die = tiles * args->partials.splits / KD_DIES;
    uint32_t index = kd_group_x();
    if (index < per_die * KD_DIES)
        index = index % KD_DIES * per_die + index / KD_DIES;
    uint32_t split = index / tiles, in_split = index % tiles;
    uint32_t top = in_split / (BAND * args->tiles_n) * BAND, in_band = in_split - top * args->tiles_n;
    uint32_t height = kd_min_u32(args->tiles_m - top, BAND);
    return (kd_tile_origin){(top + in_band % height) * tile.m, in_band / height * tile.n, split};
}

/* An engine, dl_engine.h or matrix_engine.h, defines these. */

/* Where a thread's share lies in the tile. */
KD_INLINE uint32_t kd_share_row(kd_tile tile, uint32_t row);
KD_INLINE uint32_t kd_share_column(kd_tile tile, uint32_t quad);

/* Adds the products of `count` blocks of a buffer, from `first` on, to the thread's sums. */
KD_INLINE void kd_multiply(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer, int first, int count,
                           kd_sums sums);

#endif
