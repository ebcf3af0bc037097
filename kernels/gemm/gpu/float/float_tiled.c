/* A workgroup computes a tile of c from fp32 copies of a and b in shared memory, and loads the next step
 * along K while it multiplies this one. Matrix cores would round a to 16 bits, so this is plain
 * multiply-add. */
#include "gemm/gpu/float/variants.h"
#include "rows/gpu/chunk.h"

enum {
    SIDE = 16, /* threads along each edge of the tile; a thread's rows and columns lie this far apart */
    ROWS = KD_FLOAT_TILE_M / SIDE,
    COLS = KD_FLOAT_TILE_N / SIDE,
    QUADS = 4, /* of one step along K */
    DEPTH = 4 * QUADS,
    PITCH = QUADS + 1, /* odd, so that neighbouring rows start in different banks */
    ROWS_PER_PASS = KD_FLOAT_TILE_THREADS / QUADS,
    A_PASSES = KD_FLOAT_TILE_M / ROWS_PER_PASS,
    PASSES = A_PASSES + KD_FLOAT_TILE_N / ROWS_PER_PASS
};

typedef _Float16 f16x4 __attribute__((ext_vector_type(4)));

typedef struct tile {
    kd_float_matrices at;
    int rows, cols, k;
    bool packed; /* aligned f32 times f16 to f32, with K a multiple of 4 */
} tile;

/* This thread's quad of one pass over the rows of a and then of b. Outside the matrix it is 0. Packed f16
 * stays as it is, since converting it would wait for the load. */
KD_INLINE kd_f32x4 load_quad(const tile *own, int pass, int step) {
    bool of_a = pass < A_PASSES;
    kd_matrix matrix = of_a ? own->at.a : own->at.b;
    int row = (of_a ? pass : pass - A_PASSES) * ROWS_PER_PASS + kd_thread() / QUADS;
    int k = step * DEPTH + kd_thread() % QUADS * 4;
    kd_f32x4 quad = 0;
    if (row >= (of_a ? own->rows : own->cols) || k >= own->k)
        return quad;
    int64_t start = row * matrix.row;
    if (!own->packed) {
        KD_EACH (i, 4)
            if (k + i < own->k)
                quad[i] = kd_load(matrix.view, start + (k + i) * matrix.col);
    } else if (of_a) {
        quad = *(KD_GLOBAL const kd_f32x4 *)(matrix.view.data + (start + k) * 4);
    } else {
        quad.xy = *(KD_GLOBAL const kd_f32x2 *)(matrix.view.data + (start + k) * 2);
    }
    return quad;
}

KD_INLINE kd_f32x4 widened(const tile *own, int pass, kd_f32x4 quad) {
    kd_f32x2 halves = quad.xy;
    return own->packed && pass >= A_PASSES ? __builtin_convertvector((f16x4)halves, kd_f32x4) : quad;
}

KD_INLINE void multiply(KD_LOCAL kd_f32x4 (*staged)[PITCH], float sums[ROWS][COLS]) {
    KD_ROLLED
    for (int quad = 0; quad < QUADS; quad++) {
        kd_f32x4 a[ROWS];
        KD_EACH (row, ROWS)
            a[row] = staged[row * SIDE + kd_thread() / SIDE][quad];
        KD_EACH (col, COLS) {
            kd_f32x4 b = staged[KD_FLOAT_TILE_M + col * SIDE + kd_thread() % SIDE][quad];
            KD_EACH (i, 4 * ROWS)
                sums[i % ROWS][col] = __builtin_fmaf(a[i % ROWS][i / ROWS], b[i / ROWS], sums[i % ROWS][col]);
        }
    }
}

/* What rounding drops from the total starts the next chain, so the error does not grow with K. */
KD_INLINE void end_chain(float *total, float *sum) {
    float new_total = *total + *sum, dropped = *sum - (new_total - *total);
    *total = new_total;
    *sum = __builtin_isfinite(dropped) ? dropped : 0;
}

KD_INLINE void store_sums(const tile *own, float sums[ROWS][COLS]) {
    kd_matrix c = own->at.c;
    if (own->packed)
        c.view.dtype = KD_F32;
    KD_EACH (i, ROWS * COLS) {
        int row = i / COLS * SIDE + kd_thread() / SIDE, col = i % COLS * SIDE + kd_thread() % SIDE;
        if (row < own->rows && col < own->cols)
            kd_store(c.view, row * c.row + col * c.col, sums[i / COLS][i % COLS]);
    }
}

KD_INLINE void tiled(const kd_float_grid_args *args, bool packed) {
    KD_SHARED kd_f32x4 staged[KD_FLOAT_TILE_M + KD_FLOAT_TILE_N][PITCH];
    const kd_gemm_work *work = &args->work;
    int64_t m = args->first_m + kd_group_y() * KD_FLOAT_TILE_M,
            n = args->first_n + kd_group_x() * KD_FLOAT_TILE_N;
    tile own = {kd_float_matrices_at(work, args->first_batch + kd_group_z(), m, n),
                kd_lesser(work->m - m, KD_FLOAT_TILE_M), kd_lesser(work->n - n, KD_FLOAT_TILE_N), work->k,
                packed};
    kd_pdl_sync();

    float totals[ROWS][COLS] = {0}, sums[ROWS][COLS] = {0};
    kd_f32x4 next[PASSES];
    KD_EACH (pass, PASSES)
        next[pass] = load_quad(&own, pass, 0);
    KD_ROLLED
    for (int step = 1; (step - 1) * DEPTH < own.k; step++) {
        KD_EACH (pass, PASSES)
            staged[pass * ROWS_PER_PASS + kd_thread() / QUADS][kd_thread() % QUADS] =
                widened(&own, pass, next[pass]);
        kd_barrier();
        KD_EACH (pass, PASSES)
            next[pass] = load_quad(&own, pass, step);
        multiply(staged, sums);
        kd_barrier();
        if (step * DEPTH % KD_FLOAT_CHAIN && step * DEPTH < own.k)
            continue;
        KD_EACH (i, ROWS * COLS)
            end_chain(&totals[i / COLS][i % COLS], &sums[i / COLS][i % COLS]);
    }
    store_sums(&own, totals);
}

KD_KERNEL(tiled_packed, KD_FLOAT_TILE_THREADS, 2, kd_float_grid_args) {
    tiled(args, true);
}

KD_KERNEL(tiled_strided, KD_FLOAT_TILE_THREADS, 1, kd_float_grid_args) {
    tiled(args, false);
}
