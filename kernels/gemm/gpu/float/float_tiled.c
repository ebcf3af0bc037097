/* A workgroup computes a tile of c from fp32 copies of a and b in shared memory, and loads the next step
 * along K while it multiplies this one. Matrix cores would round a to 16 bits, so this is plain
 * fma_step-add. */
#include "arch/gpu.h"
#include "gemm/gpu/float/variants.h"

enum {
    SIDE = 16, /* threads along each edge of the tile; a thread's rows and columns lie this far apart */
    ROWS = KD_FLOAT_TILE_M / SIDE,
    COLS = KD_FLOAT_TILE_N / SIDE,
    VECS = 4, /* of one step along K */
    TILE_K = 4 * VECS,
    PITCH = VECS + 1, /* odd, so that neighbouring rows start in different banks */
    ROWS_PER_PASS = KD_FLOAT_TILE_THREADS / VECS,
    A_PASSES = KD_FLOAT_TILE_M / ROWS_PER_PASS,
    PASSES = A_PASSES + KD_FLOAT_TILE_N / ROWS_PER_PASS
};

typedef _Float16 f16x4 __attribute__((ext_vector_type(4)));

typedef struct tile {
    kd_float_matrices at;
    int rows, cols, k;
    bool packed; /* aligned f32 times f16 to f32, with K a multiple of 4 */
} tile;

/* This thread's vec4 of one pass over the rows of a and then of b. Outside the matrix it is 0. Packed f16
 * stays as it is, since converting it would wait for the load. */
KD_INLINE kd_f32x4 load_vec4(const tile *own, int pass, int step) {
    bool of_a = pass < A_PASSES;
    kd_matrix matrix = of_a ? own->at.a : own->at.b;
    int row = (of_a ? pass : pass - A_PASSES) * ROWS_PER_PASS + kd_thread() / VECS;
    int k = step * TILE_K + kd_thread() % VECS * 4;
    kd_f32x4 vec = 0;
    if (row >= (of_a ? own->rows : own->cols) || k >= own->k)
        return vec;
    int64_t start = row * matrix.row;
    if (!own->packed) {
        KD_EACH (i, 4)
            if (k + i < own->k)
                vec[i] = kd_load(matrix.view, start + (k + i) * matrix.col);
    } else if (of_a) {
        vec = *(KD_GLOBAL const kd_f32x4 *)(matrix.view.data + (start + k) * 4);
    } else {
        vec.xy = *(KD_GLOBAL const kd_f32x2 *)(matrix.view.data + (start + k) * 2);
    }
    return vec;
}

KD_INLINE kd_f32x4 widened(const tile *own, int pass, kd_f32x4 vec) {
    kd_f32x2 halves = vec.xy;
    return own->packed && pass >= A_PASSES ? __builtin_convertvector((f16x4)halves, kd_f32x4) : vec;
}

KD_INLINE void fma_step(KD_LOCAL kd_f32x4 (*lds)[PITCH], float acc[ROWS][COLS]) {
    KD_ROLLED
    for (int vec = 0; vec < VECS; vec++) {
        kd_f32x4 a[ROWS];
        KD_EACH (row, ROWS)
            a[row] = lds[row * SIDE + kd_thread() / SIDE][vec];
        KD_EACH (col, COLS) {
            kd_f32x4 b = lds[KD_FLOAT_TILE_M + col * SIDE + kd_thread() % SIDE][vec];
            KD_EACH (i, 4 * ROWS)
                acc[i % ROWS][col] = __builtin_fmaf(a[i % ROWS][i / ROWS], b[i / ROWS], acc[i % ROWS][col]);
        }
    }
}

/* What rounding drops from the total starts the next chain, so the error does not grow with K. */
KD_INLINE void end_chain(float *total, float *sum) {
    float new_total = *total + *sum, dropped = *sum - (new_total - *total);
    *total = new_total;
    *sum = __builtin_isfinite(dropped) ? dropped : 0;
}

KD_INLINE void store_tile(const tile *own, float acc[ROWS][COLS]) {
    kd_matrix c = own->at.c;
    if (own->packed)
        c.view.dtype = KD_F32;
    KD_EACH (i, ROWS * COLS) {
        int row = i / COLS * SIDE + kd_thread() / SIDE, col = i % COLS * SIDE + kd_thread() % SIDE;
        if (row < own->rows && col < own->cols)
            kd_store(c.view, row * c.row + col * c.col, acc[i / COLS][i % COLS]);
    }
}

KD_INLINE void tiled(const kd_float_grid_args *args, bool packed) {
    KD_SHARED kd_f32x4 lds[KD_FLOAT_TILE_M + KD_FLOAT_TILE_N][PITCH];
    const kd_gemm_work *work = &args->work;
    int64_t m = args->first_m + kd_group_y() * KD_FLOAT_TILE_M,
            n = args->first_n + kd_group_x() * KD_FLOAT_TILE_N;
    tile own = {kd_float_matrices_at(work, args->first_batch + kd_group_z(), m, n),
                kd_within(work->m - m, KD_FLOAT_TILE_M), kd_within(work->n - n, KD_FLOAT_TILE_N), work->k,
                packed};
    kd_pdl_sync();

    float totals[ROWS][COLS] = {0}, acc[ROWS][COLS] = {0};
    kd_f32x4 next[PASSES];
    KD_EACH (pass, PASSES)
        next[pass] = load_vec4(&own, pass, 0);
    KD_ROLLED
    for (int step = 1; (step - 1) * TILE_K < own.k; step++) {
        KD_EACH (pass, PASSES)
            lds[pass * ROWS_PER_PASS + kd_thread() / VECS][kd_thread() % VECS] =
                widened(&own, pass, next[pass]);
        kd_barrier();
        KD_EACH (pass, PASSES)
            next[pass] = load_vec4(&own, pass, step);
        fma_step(lds, acc);
        kd_barrier();
        if (step * TILE_K % KD_FLOAT_CHAIN && step * TILE_K < own.k)
            continue;
        KD_EACH (i, ROWS * COLS)
            end_chain(&totals[i / COLS][i % COLS], &acc[i / COLS][i % COLS]);
    }
    store_tile(&own, totals);
}

KD_KERNEL(tiled_packed, KD_FLOAT_TILE_THREADS, 2, kd_float_grid_args) {
    tiled(args, true);
}

KD_KERNEL(tiled_strided, KD_FLOAT_TILE_THREADS, 1, kd_float_grid_args) {
    tiled(args, false);
}
