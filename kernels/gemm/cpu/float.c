/* A stretch of b is widened to fp32 and transposed, so that a vector holds neighbouring columns of c and no
 * sum has to cross lanes. */
#include "gemm/cpu/float.h"

#include "arch/cpu/vectors.h"

enum { ROWS = 4, VECTORS = 2, PANEL = VECTORS * KD_LANES, DEPTH = KD_FLOAT_CHAIN };

typedef struct state {
    float a[KD_CPU_FLOAT_M][DEPTH], b[KD_CPU_FLOAT_N][DEPTH];
    kd_words panel[VECTORS][DEPTH];
    double totals[KD_CPU_FLOAT_M][KD_CPU_FLOAT_N]; /* so that the error does not grow with K */
} state;

KD_INLINE int at_most(int64_t value, int limit) {
    return value < limit ? (int)value : limit;
}

/* Rows up to the next multiple of `step` are zero. */
static void stage_rows(kd_matrix matrix, int rows, int step, int first, int depth, float (*stage)[DEPTH]) {
    int row = 0;
    for (; row < rows; row++) {
        kd_run run = kd_run_at(matrix.view, row * matrix.row + first * matrix.col, matrix.col, depth);
        kd_gather(&run, stage[row]);
    }
    for (; row % step; row++)
        memset(stage[row], 0, sizeof stage[row]);
}

KD_INLINE void multiply(state *s, int row, int col, int depth) {
    kd_floats sums[ROWS][VECTORS] = {{{0}}};
    for (int k = 0; k < depth; k++) {
        KD_UNROLL
        for (int i = 0; i < ROWS * VECTORS; i++) {
            kd_floats *sum = &sums[i / VECTORS][i % VECTORS];
            *sum = kd_fma(s->a[row + i / VECTORS][k], (kd_floats)s->panel[i % VECTORS][k], *sum);
        }
    }
    KD_UNROLL
    for (int i = 0; i < ROWS * VECTORS; i++) {
        double *totals = &s->totals[row + i / VECTORS][col + i % VECTORS * KD_LANES];
        float lanes[KD_LANES];
        kd_store_floats(lanes, sums[i / VECTORS][i % VECTORS]);
        for (int lane = 0; lane < KD_LANES; lane++)
            totals[lane] += lanes[lane];
    }
}

static void add_stretch(state *s, int rows, int cols, int depth) {
    for (int col = 0; col < cols; col += PANEL) {
        for (int vector = 0; vector < VECTORS; vector++)
            for (int k = 0; k < depth; k += KD_LANES)
                kd_load_columns((const char *)&s->b[col + vector * KD_LANES][k], sizeof s->b[0],
                                &s->panel[vector][k]);
        for (int row = 0; row < rows; row += ROWS)
            multiply(s, row, col, depth);
    }
}

static void run(const void *of_op, int64_t task, void *scratch) {
    const kd_float_tiles *tiles = of_op;
    const kd_gemm_work *work = &tiles->work;
    int64_t n = task % tiles->tiles_n * KD_CPU_FLOAT_N,
            m = task / tiles->tiles_n % tiles->tiles_m * KD_CPU_FLOAT_M;
    kd_float_matrices at =
        kd_float_matrices_at(work, (uint64_t)(task / tiles->tiles_n / tiles->tiles_m), m, n);
    int rows = at_most(work->m - m, KD_CPU_FLOAT_M), cols = at_most(work->n - n, KD_CPU_FLOAT_N);
    state *s = scratch;

    memset(s->totals, 0, (size_t)(rows + ROWS - 1) / ROWS * ROWS * sizeof s->totals[0]);
    for (int first = 0; first < work->k; first += DEPTH) {
        int depth = at_most(work->k - first, DEPTH);
        stage_rows(at.a, rows, ROWS, first, depth, s->a);
        stage_rows(at.b, cols, PANEL, first, depth, s->b);
        add_stretch(s, rows, cols, depth);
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
