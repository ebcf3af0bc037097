/* The tile for CDNA4's MFMA over 64 bytes, which takes operands faster than they can be stored in LDS and
 * read again. Each wave has rows of b to itself, so only a is staged there, and b crosses the lanes once. */
#include "gemm/gpu/tiled/kernel.h"
#include "tile/mma_matrix.h"

enum {
    HALVES = 2, /* of a step, each an MMA deep */
    HALF_CHUNKS = KD_MATRIX_DEPTH / KD_CHUNK_BYTES,
    ROW_LANES = HALVES * HALF_CHUNKS,
    WAVE_ROWS = KD_WAVE / ROW_LANES
};

KD_INLINE kd_i32x4 chunk_of_lane(kd_i32x4 chunk, uint32_t lane) {
    KD_EACH (i, 4)
        chunk[i] = __builtin_amdgcn_ds_bpermute((int32_t)(4 * lane), chunk[i]);
    return chunk;
}

/* One pass of the loader has the upper rows of a fragment, and the next the lower. A lane can offer only one
 * of its two chunks at a time, so while the upper rows get one half of the step, the lower get the other. */
KD_INLINE void make_fragments(kd_i32x4 upper, kd_i32x4 lower, kd_i32x4 fragments[HALVES]) {
    const bool holds_second_half = kd_lane() % ROW_LANES >= HALF_CHUNKS;
    const bool wants_lower = kd_lane() % KD_MATRIX_SIDE >= WAVE_ROWS;
    const uint32_t holder =
        kd_lane() % WAVE_ROWS * ROW_LANES + wants_lower * HALF_CHUNKS + kd_lane() / KD_MATRIX_SIDE;
    const kd_i32x4 first = chunk_of_lane(holds_second_half ? lower : upper, holder);
    const kd_i32x4 second = chunk_of_lane(holds_second_half ? upper : lower, holder ^ HALF_CHUNKS);
    fragments[0] = wants_lower ? second : first;
    fragments[1] = wants_lower ? first : second;
}

/* Fragments of a are read two turns ahead. */
KD_INLINE void multiply_stage(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, kd_i32x4 b[][HALVES],
                              kd_accumulator acc) {
    enum { AHEAD = 2, SLOTS = AHEAD + 1 };
    const int turns = HALVES * tile.rows;
    kd_i32x4 a[SLOTS];
    KD_EACH (read, turns + AHEAD) {
        const int turn = read - AHEAD;
        if (read < turns)
            a[read % SLOTS] = kd_read_operand(tile, lds, stage, false, read % tile.rows,
                                              read / tile.rows * KD_BLOCKS_PER_MMA);
        if (turn < 0)
            continue;
        kd_sched_barrier();
        KD_EACH (j, tile.vecs)
            kd_mma_operands(a[turn % SLOTS], b[j][turn / tile.rows], &acc[turn % tile.rows][j]);
        kd_sched_barrier();
    }
}

KD_INLINE void mainloop(const kd_gemm_work *work, kd_k_iterator *iterator, kd_loader a, kd_loader b,
                        KD_LOCAL char *lds, kd_accumulator acc, int32_t b_sums[]) {
    const kd_tile tile = a.tile;
    uint32_t steps_left = kd_load_first_step(iterator, a, b), stage = 0;
    KD_ROLLED
    do {
        kd_unpack_step(work, a, b, b_sums);
        kd_loader_store(a, lds, stage);
        kd_i32x4 b_fragments[KD_MAX_VECS][HALVES];
        KD_EACH (j, tile.vecs)
            make_fragments(b.staged->chunks[2 * j], b.staged->chunks[2 * j + 1], b_fragments[j]);
        kd_barrier();
        if (--steps_left)
            kd_load_next_step(iterator, a, b);
        multiply_stage(tile, lds, stage, b_fragments, acc);
        stage ^= KD_STAGE_BYTES(tile.m, 0, tile.k, false);
    } while (steps_left);
}

#define DEFINE(name, m, n, k, rows, columns, stages, ...)                                              \
    _Static_assert((m) == (rows) * KD_MATRIX_SIDE, "a wave must span the tile's rows");                \
    _Static_assert((k) == HALVES * KD_MATRIX_DEPTH && (stages) == 2, "the mainloop is built on both"); \
    KD_FORMATS(KD_TILED_KERNEL, mainloop, true, name, m, n, k, rows, columns, stages, __VA_ARGS__)
KD_CDNA4_VARIANTS(DEFINE)
