/* A stretch of b is widened to fp32 and transposed, so that a vector holds neighbouring columns of c and no
 * sum has to cross lanes. */
#include "gemm/cpu/float.h"

#include "arch/cpu/vectors.h"
#include "gemm/cpu/task.h"

enum { ROWS = 4, VECTORS = 2, PANEL = VECTORS * KD_LANES, TILE_K = KD_FLOAT_CHAIN };

typedef struct state {
    float a[KD_CPU_FLOAT_M][TILE_K], b[KD_CPU_FLOAT_N][TILE_K];
    kd_words panel[VECTORS][TILE_K];
    double totals[KD_CPU_FLOAT_M][KD_CPU_FLOAT_N]; /* so that the error does not grow with K */
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* Rows up to the next multiple of `step` are zero. */
static void stage_rows(kd_matrix matrix, int rows, int step, int first, int length, float (*stage)[TILE_K]) {
    int row = 0;
    for (; row < rows; row++) {
        kd_run run = kd_run_at(matrix.view, row * matrix.row + first * matrix.col, matrix.col, length);
        kd_gather(&run, stage[row]);
    }
    for (; row % step; row++)
        memset(stage[row], 0, sizeof stage[row]);
}

KD_INLINE void microkernel(state *s, int row, int col, int length) {
    kd_floats acc[ROWS][VECTORS] = {{{0}}};
    for (int k = 0; k < length; k++) {
        KD_UNROLL
        for (int i = 0; i < ROWS * VECTORS; i++) {
            kd_floats *one = &acc[i / VECTORS][i % VECTORS];
            *one = kd_fma(s->a[row + i / VECTORS][k], (kd_floats)s->panel[i % VECTORS][k], *one);
        }
    }
    KD_UNROLL
    for (int i = 0; i < ROWS * VECTORS; i++) {
        double *totals = &s->totals[row + i / VECTORS][col + i % VECTORS * KD_LANES];
        float lanes[KD_LANES];
        kd_store_floats(lanes, acc[i / VECTORS][i % VECTORS]);
        for (int lane = 0; lane < KD_LANES; lane++)
            totals[lane] += lanes[lane];
    }
}

static void mainloop_step(state *s, int rows, int cols, int length) {
    for (int col = 0; col < cols; col += PANEL) {
        for (int vector = 0; vector < VECTORS; vector++)
            for (int k = 0; k < length; k += KD_LANES)
                kd_load_columns((const char *)&s->b[col + vector * KD_LANES][k], sizeof s->b[0],
                                &s->panel[vector][k]);
        for (int row = 0; row < rows; row += ROWS)
            microkernel(s, row, col, length);
    }
}

static void run(const void *of_op, int64_t task, void *scratch) {
    const kd_float_tiles *tiles = of_op;
    const kd_gemm_work *work = &tiles->work;
    int64_t n = task % tiles->tiles_n * KD_CPU_FLOAT_N,
            m = task / tiles->tiles_n % tiles->tiles_m * KD_CPU_FLOAT_M;
    kd_float_matrices at =
        kd_float_matrices_at(work, (uint64_t)(task / tiles->tiles_n / tiles->tiles_m), m, n);
    int rows = kd_within(work->m - m, KD_CPU_FLOAT_M), cols = kd_within(work->n - n, KD_CPU_FLOAT_N);
    state *s = scratch;

    memset(s->totals, 0, (size_t)(rows + ROWS - 1) / ROWS * ROWS * sizeof s->totals[0]);
    for (int first = 0; first < work->k; first += TILE_K) {
        int length = kd_within(work->k - first, TILE_K);
        stage_rows(at.a, rows, ROWS, first, length, s->a);
        stage_rows(at.b, cols, PANEL, first, length, s->b);
        mainloop_step(s, rows, cols, length);
    }
    for (int row = 0; row < rows; row++) {
        kd_run c = kd_run_at(at.c.view, row * at.c.row, at.c.col, cols);
        float rounded[KD_CPU_FLOAT_N] = {0};
        for (int col = 0; col < cols; col++)
            rounded[col] = (float)s->totals[row][col];
        kd_scatter(&c, rounded);
    }
}

const kd_float_tile_kernel KD_ISA(kd_float_tiles) = {run};
