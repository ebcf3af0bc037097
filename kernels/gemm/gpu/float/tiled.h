/* A workgroup computes a tile of c from copies of a and b in shared memory, and loads the next step along K
 * while it multiplies this one. The copies are f32, or keep a type of 16 bits that both sides have. */
#ifndef KD_GEMM_GPU_FLOAT_TILED_H
#define KD_GEMM_GPU_FLOAT_TILED_H

#include "arch/float_products.h"
#include "gemm/gpu/float/tile.h"
#if KD_HAS_MFMA
#include "arch/amd_float_matrix.h"
#endif

enum {
    SIDE = 16, /* threads along each edge of the tile; a thread has neighbouring rows, and columns this far
                  apart */
    ROWS = KD_FLOAT_TILE_M / SIDE,
    COLS = KD_FLOAT_TILE_N / SIDE,
    CHUNKS = 4,         /* of a row in shared memory, which is one step along K */
    PITCH = CHUNKS + 1, /* odd, so that neighbouring rows start in different banks */
    ROWS_PER_PASS = KD_FLOAT_TILE_THREADS / CHUNKS,
    A_PASSES = KD_FLOAT_TILE_M / ROWS_PER_PASS,
    PASSES = A_PASSES + KD_FLOAT_TILE_N / ROWS_PER_PASS
};

/* How a thread loads its chunk: element by element with any stride, or at once. */
enum mode { ELEMENTS, VECTORS, BOTH_F16, BOTH_BF16 };

typedef kd_i32x2 half_chunk __attribute__((aligned(KD_VECTOR_ALIGNMENT(8))));

KD_INLINE bool is_packed(enum mode mode) {
    return mode == BOTH_F16 || mode == BOTH_BF16;
}

KD_INLINE int chunk_length(enum mode mode) {
    return is_packed(mode) ? 8 : 4;
}

KD_INLINE int chunk_start(enum mode mode, int step) {
    return (step * CHUNKS + kd_thread() % CHUNKS) * chunk_length(mode);
}

/* This thread's chunk of one pass over the rows of a and then of b. It is not converted, since that would
 * wait for the load. One that would reach past K moves back to end there. */
KD_INLINE kd_i32x4 load_chunk(enum mode mode, const kd_float_tile *tile, int pass, int step) {
    bool of_a = pass < A_PASSES;
    kd_matrix matrix = of_a ? tile->at.a : tile->at.b;
    int row = (of_a ? pass : pass - A_PASSES) * ROWS_PER_PASS + kd_thread() / CHUNKS;
    KD_GLOBAL const char *at = kd_row_of(matrix, row, of_a ? tile->rows : tile->cols);
    int k = kd_within(chunk_start(mode, step), tile->k - chunk_length(mode));
    bool wide = matrix.view.dtype == KD_F32;
    kd_i32x4 chunk;
    if (mode == ELEMENTS) {
        KD_EACH (i, 4) {
            int64_t element = (k + i > 0 ? k + i : 0) * matrix.col;
            chunk[i] =
                wide ? ((KD_GLOBAL const int32_t *)at)[element] : ((KD_GLOBAL const uint16_t *)at)[element];
        }
    } else if (is_packed(mode)) {
        chunk = kd_load_chunk(at + (uint32_t)k * 2);
    } else { /* 16-bit elements are loaded twice: after a branch, the compiler would wait for earlier loads */
        KD_GLOBAL const half_chunk *halves = (KD_GLOBAL const half_chunk *)(at + ((uint32_t)k << (wide + 1)));
        chunk.lo = halves[0];
        chunk.hi = halves[wide];
    }
    return chunk;
}

KD_INLINE kd_i32x4 widened(enum mode mode, int32_t dtype, kd_i32x4 chunk) {
    kd_f32x4 values;
    KD_EACH (i, 4)
        values[i] = kd_half_of(dtype, chunk, mode == ELEMENTS ? 2 * i : i);
    return (kd_i32x4)values;
}

/* Zeroes the elements that an earlier chunk has too. */
KD_INLINE kd_i32x4 without_overlap(enum mode mode, kd_i32x4 chunk, int overlap) {
    KD_EACH (i, 4) {
        int halves = (is_packed(mode) ? overlap : 2 * overlap) - 2 * i;
        chunk[i] &= halves > 1 ? 0 : halves == 1 ? 0xffff0000 : 0xffffffff;
    }
    return chunk;
}

/* MFMA's lanes read other chunks of neighbouring rows at once, which padding cannot keep in different banks.
 * This is a chunk of row `top + row`, where `top` is a multiple of 16. */
KD_INLINE KD_LOCAL kd_i32x4 *swizzled_chunk(KD_LOCAL kd_i32x4 (*lds)[PITCH], uint32_t top, uint32_t row,
                                            uint32_t chunk) {
    return (KD_LOCAL kd_i32x4 *)lds + top + (chunk * (KD_FLOAT_TILE_M + KD_FLOAT_TILE_N) + (row ^ 2 * chunk));
}

KD_INLINE void store_to_lds(enum mode mode, bool swizzles, const kd_float_tile *tile, int step,
                            const kd_i32x4 *staged, KD_LOCAL kd_i32x4 (*lds)[PITCH]) {
    KD_EACH (pass, PASSES) {
        int32_t dtype = pass < A_PASSES ? tile->at.a.view.dtype : tile->at.b.view.dtype;
        kd_i32x4 chunk = staged[pass];
        if (!is_packed(mode) && dtype != KD_F32)
            chunk = dtype == KD_F16 ? widened(mode, KD_F16, chunk) : widened(mode, KD_BF16, chunk);
        if ((step + 1) * CHUNKS * chunk_length(mode) > tile->k)
            chunk = without_overlap(mode, chunk, chunk_start(mode, step) + chunk_length(mode) - tile->k);
        if (swizzles)
            *swizzled_chunk(lds, pass * ROWS_PER_PASS, kd_thread() / CHUNKS, kd_thread() % CHUNKS) = chunk;
        else
            lds[pass * ROWS_PER_PASS + kd_thread() / CHUNKS][kd_thread() % CHUNKS] = chunk;
    }
}

typedef void multiplier(enum mode mode, KD_LOCAL kd_i32x4 (*lds)[PITCH], float acc[ROWS][COLS]);

KD_INLINE void multiply_by_lanes(enum mode mode, KD_LOCAL kd_i32x4 (*lds)[PITCH], float acc[ROWS][COLS]) {
    KD_ROLLED
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        kd_i32x4 a[ROWS];
        KD_EACH (row, ROWS)
            a[row] = lds[kd_thread() / SIDE * ROWS + row][chunk];
        KD_EACH (col, COLS) {
            kd_i32x4 b = lds[KD_FLOAT_TILE_M + col * SIDE + kd_thread() % SIDE][chunk];
            KD_EACH (i, 4 * ROWS) {
                int32_t x = a[i % ROWS][i / ROWS], y = b[i / ROWS];
                float *sum = &acc[i % ROWS][col];
                *sum = mode == BOTH_F16 ? kd_dot2(x, y, *sum)
                                        : __builtin_fmaf(kd_float_of(x), kd_float_of(y), *sum);
            }
        }
    }
}

#if KD_HAS_MFMA
/* A wave has 16 rows of the tile, and each group of 16 lanes one chunk. */
KD_INLINE void multiply_by_mfma(enum mode mode, KD_LOCAL kd_i32x4 (*lds)[PITCH], float acc[ROWS][COLS]) {
    uint32_t row = kd_lane() % SIDE, chunk = kd_lane() / SIDE;
    kd_i32x4 a = *swizzled_chunk(lds, kd_wave() * SIDE, row, chunk);
    KD_EACH (col, COLS) {
        kd_f32x4 sums = {acc[0][col], acc[1][col], acc[2][col], acc[3][col]};
        kd_i32x4 b = *swizzled_chunk(lds, KD_FLOAT_TILE_M + col * SIDE, row, chunk);
        sums = is_packed(mode) ? kd_float_mma(mode == BOTH_F16 ? KD_F16 : KD_BF16, a, b, sums)
                               : kd_f32_mma((kd_f32x4)a, (kd_f32x4)b, sums);
        KD_EACH (i, ROWS)
            acc[i][col] = sums[i];
    }
}
#endif

/* What rounding drops from the total starts the next chain, so the error does not grow with K. */
KD_INLINE void end_chain(float *total, float *sum) {
    float new_total = *total + *sum, dropped = *sum - (new_total - *total);
    *total = new_total;
    *sum = __builtin_isfinite(dropped) ? dropped : 0;
}

/* Where the thread's totals lie in the tile. */
KD_INLINE int row_of(int i) {
    return kd_thread() / SIDE * ROWS + i;
}

KD_INLINE int column_of(int j) {
    return j * SIDE + kd_thread() % SIDE;
}

KD_INLINE void mainloop(enum mode mode, multiplier *multiply, const kd_float_tile *tile,
                        float totals[ROWS][COLS]) {
    KD_SHARED kd_i32x4 lds[KD_FLOAT_TILE_M + KD_FLOAT_TILE_N][PITCH];
    int tile_k = CHUNKS * chunk_length(mode);
    float acc[ROWS][COLS] = {0};
    kd_i32x4 staged[PASSES] = {0};
    if (tile->k)
        KD_EACH (pass, PASSES)
            staged[pass] = load_chunk(mode, tile, pass, 0);
    KD_ROLLED
    for (int step = 1; (step - 1) * tile_k < tile->k; step++) {
        store_to_lds(mode, KD_HAS_MFMA && multiply != multiply_by_lanes, tile, step - 1, staged, lds);
        kd_barrier();
        KD_EACH (pass, PASSES)
            staged[pass] = load_chunk(mode, tile, pass, step);
        multiply(mode, lds, acc);
        kd_barrier();
        if (step * tile_k % KD_FLOAT_CHAIN && step * tile_k < tile->k)
            continue;
        KD_EACH (i, ROWS * COLS)
            end_chain(&totals[i / COLS][i % COLS], &acc[i / COLS][i % COLS]);
    }
}

#endif
