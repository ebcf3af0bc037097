/* The GEMM for AMX, without block scales. It computes c transposed: rows of b are then the left operand,
 * which a tile loads from where they lie, and only a is repacked. It needs i8 weights that are dense along K.
 */
#include "gemm/cpu/operands.h"
#include "gemm/launch.h"

#ifdef KD_CPU_AVX512_VNNI
#include "arch/cpu_amx.h"

enum {
    STEP = KD_AMX_ROW_BYTES, /* of K */
    STRIP = 2 * KD_AMX_ROWS, /* rows of b, which meet a block of two tiles of a */
    TILE_K = 1024,           /* a strip of this length stays in the first-level cache */
    PACKED_TILES = (KD_AMX_TASK_ROWS / KD_AMX_ROWS + 1) * TILE_K / STEP,
    FEWEST_BLOCKS_TO_COPY = 3
};

_Static_assert(KD_AMX_ROW_STEP % KD_AMX_ROWS == 0 && KD_AMX_COL_STEP % STRIP == 0, "tasks are whole tiles");

typedef struct tile {
    kd_words row[KD_AMX_ROWS];
} tile;

/* `height` counts tiles along M. */
typedef struct state {
    tile acc[KD_AMX_TASK_SUMS / (KD_AMX_ROWS * KD_LANES)]; /* along N, then along M */
    tile a[PACKED_TILES];                                  /* along M, then along K */
    tile panel[TILE_K / STEP][2];                          /* a copy of a strip */
    kd_packed_row stage[KD_AMX_ROWS];
    kd_sums_row sums[KD_AMX_ROWS + 1];
    int height;
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* ---- Packing ---- */

/* Whole steps of 16 rows of a. A row of a tile gets one word of each. */
static tile *transpose_rows(const char *rows, int64_t pitch, int length, uint8_t flip, tile *to) {
    for (int at = 0; at < length; at += STEP, to++) {
        kd_words words[KD_LANES];
        kd_load_columns(rows + at, pitch, words);
        KD_EACH (i, KD_AMX_ROWS)
            to->row[i] = words[i] ^ flip * 0x01010101u;
    }
    return to;
}

static void pack_a(const kd_gemm_task *task, kd_span span, state *s) {
    const kd_matrix *a = &task->operand[KD_GEMM_A];
    const int length = span.end - span.first, rows = kd_packed_rows(task);
    tile *to = s->a;
    for (int m = 0; m < rows; m += KD_AMX_ROWS) {
        if (m + KD_AMX_ROWS <= task->rows && length >= STEP) {
            const uint8_t flip = a->view.dtype == KD_U8 ? 128 : 0;
            to = transpose_rows(a->view.data + m * a->row + span.first, a->row, length, flip, to);
            continue;
        }
        for (int k = span.first, piece; k < span.end; k += piece) {
            piece = kd_least(span.end - k, KD_PIECE);
            for (int i = 0; i < kd_least(rows - m, KD_AMX_ROWS); i++)
                kd_pack_values(task, KD_AS_I8, m + i, k, &s->stage[i]);
            to = transpose_rows((const char *)s->stage, sizeof *s->stage, piece, 0, to);
        }
    }
}

/* Two tiles of b for each step. */
typedef struct strip {
    const char *data;
    int64_t pitch, step, second; /* from row to row, step to step, and tile to tile */
} strip;

KD_INLINE strip strip_at(const kd_gemm_task *task, int n, int k) {
    const kd_matrix *b = &task->operand[KD_GEMM_B];
    return (strip){b->view.data + n * b->row + k, b->row, STEP, KD_AMX_ROWS * b->row};
}

KD_INLINE strip strip_in_panel(const state *s) {
    return (strip){(const char *)s->panel, STEP, sizeof *s->panel, sizeof(tile)};
}

/* For a strip that whole tiles would overrun. What the panel holds beyond it meets zeros, or is not stored.
 */
static strip copy_edge(strip b, int rows, int length, state *s) {
    for (int row = 0; row < rows; row++)
        for (int at = 0; at < length; at += STEP)
            memcpy(&s->panel[at / STEP][row / KD_AMX_ROWS].row[row % KD_AMX_ROWS],
                   b.data + row * b.pitch + at, kd_least(length - at, STEP));
    return strip_in_panel(s);
}

/* ---- The mainloop. Tiles 0 to 3 are accumulators, 4 and 5 hold b, and 6 and 7 hold a. ---- */

typedef struct microtile {
    strip b;
    const tile *a;
    tile *acc;
    int steps;
    bool accumulates;
    strip next; /* of which it prefetches `next_rows` */
    int next_rows;
} microtile;

KD_INLINE void load_accumulators(const microtile *t, int pitch, bool two_high) {
    if (!t->accumulates) {
        kd_amx_zero(0);
        kd_amx_zero(1);
        kd_amx_zero(2);
        kd_amx_zero(3);
        return;
    }
    kd_amx_stream(0, t->acc, STEP);
    kd_amx_stream(2, t->acc + pitch, STEP);
    if (two_high) {
        kd_amx_stream(1, t->acc + 1, STEP);
        kd_amx_stream(3, t->acc + pitch + 1, STEP);
    }
}

KD_INLINE void store_accumulators(const microtile *t, int pitch, bool two_high) {
    kd_amx_store(0, t->acc, STEP);
    kd_amx_store(2, t->acc + pitch, STEP);
    if (two_high) {
        kd_amx_store(1, t->acc + 1, STEP);
        kd_amx_store(3, t->acc + pitch + 1, STEP);
    }
}

KD_INLINE void multiply_step(strip b, const tile *upper, const tile *lower, bool two_high) {
    kd_amx_load(4, b.data, b.pitch);
    kd_amx_stream(6, upper, STEP);
    kd_amx_mma(0, 4, 6);
    if (two_high) {
        kd_amx_stream(7, lower, STEP);
        kd_amx_mma(1, 4, 7);
    }
    kd_amx_load(5, b.data + b.second, b.pitch);
    kd_amx_mma(2, 5, 6);
    if (two_high)
        kd_amx_mma(3, 5, 7);
}

/* As multiply_step, and leaves the tiles of b in `copy`. */
KD_INLINE void multiply_and_copy(strip b, const tile *upper, const tile *lower, tile copy[2]) {
    kd_amx_stream(4, b.data, b.pitch);
    kd_amx_stream(6, upper, STEP);
    kd_amx_mma(0, 4, 6);
    kd_amx_stream(7, lower, STEP);
    kd_amx_mma(1, 4, 7);
    kd_amx_stream(5, b.data + b.second, b.pitch);
    kd_amx_store(4, &copy[0], STEP);
    kd_amx_mma(2, 5, 6);
    kd_amx_mma(3, 5, 7);
    kd_amx_store(5, &copy[1], STEP);
}

KD_INLINE void microkernel(microtile t, bool two_high, bool copies, state *s) {
    load_accumulators(&t, s->height, two_high);
    for (int step = 0; step < t.steps; step++, t.b.data += t.b.step) {
        if (copies)
            multiply_and_copy(t.b, t.a + step, t.a + t.steps + step, s->panel[step]);
        else
            multiply_step(t.b, t.a + step, t.a + t.steps + step, two_high);
        for (int row = 0; row < t.next_rows; row++)
            kd_prefetch(t.next.data, row * t.next.pitch + step * STEP);
    }
    store_accumulators(&t, s->height, two_high);
}

/* Rows that lie a power of two apart would evict each other from the first-level cache, so the first block of
 * many copies the strip. Each of several blocks prefetches its share of the next one. */
static void multiply_strip(microtile t, bool is_in_panel, state *s) {
    const int blocks = (s->height + 1) / 2;
    for (int block = 0; block < blocks; block++, t.a += 2 * t.steps, t.acc += 2) {
        t.next_rows = blocks > 1 ? STRIP * (block + 1) / blocks - STRIP * block / blocks : 0;
        if (block == 0 && blocks >= FEWEST_BLOCKS_TO_COPY && !is_in_panel) {
            microkernel(t, true, true, s);
            t.b = strip_in_panel(s);
        } else if (2 * block + 1 < s->height) {
            microkernel(t, true, false, s);
        } else {
            microkernel(t, false, false, s);
        }
        t.next.data += t.next_rows * t.next.pitch;
    }
}

static void mainloop(const kd_gemm_task *task, kd_span span, state *s) {
    const int length = span.end - span.first;
    for (int n = 0; n < task->cols; n += STRIP) {
        const int rows = kd_least(task->cols - n, STRIP);
        const bool is_edge = rows < STRIP || length < STEP, is_last = n + STRIP >= task->cols;
        const strip b = strip_at(task, n, span.first);
        const microtile t = {is_edge ? copy_edge(b, rows, length, s) : b,
                             s->a,
                             s->acc + n / KD_AMX_ROWS * s->height,
                             .steps = (length + STEP - 1) / STEP,
                             .accumulates = span.first > 0,
                             .next = is_last ? strip_at(task, 0, span.end)
                                             : strip_at(task, n + STRIP, span.first)};
        multiply_strip(t, is_edge, s);
    }
}

/* ---- The epilogue ---- */

/* Of the 16 rows from `m` on, and the columns that the epilogue can take at once from `n` on. */
static void finish_part(const kd_gemm_task *task, int m, int n, state *s) {
    kd_gemm_task part = *task;
    part.rows = kd_least(task->rows - m, KD_AMX_ROWS);
    part.cols = kd_least(task->cols - n, KD_GEMM_TASK_COLS);
    kd_skip_along(task->work, KD_AXIS_M, m, part.operand);
    kd_skip_along(task->work, KD_AXIS_N, n, part.operand);
    const bool has_b_sums = kd_packed_rows(task) > task->rows;
    for (int col = 0; col < part.cols; col += KD_LANES) {
        const tile *acc = s->acc + (n + col) / KD_AMX_ROWS * s->height;
        kd_words sums[KD_LANES];
        kd_load_columns((const char *)&acc[m / KD_AMX_ROWS], STEP, sums);
        KD_EACH (i, KD_AMX_ROWS)
            kd_store_words(s->sums[i] + col, sums[i]);
        for (int i = 0; has_b_sums && i < KD_LANES; i++)
            s->sums[part.rows][col + i] = acc[task->rows / KD_AMX_ROWS].row[i][task->rows % KD_AMX_ROWS];
    }
    kd_gemm_epilogue(&part, s->sums);
}

/* A span is whole steps, or the rest of K. A single block reads each weight once, and then the processor's
 * own prefetcher does best, on long runs. */
static int span_end(const kd_gemm_task *task, int first, const state *s) {
    const bool streams = s->height <= 2 && task->cols % STRIP == 0;
    const int most = streams ? PACKED_TILES / s->height * STEP : TILE_K, rest = task->work->k - first;
    return first + (rest < STEP ? rest : kd_least(rest - rest % STEP, most));
}

static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    s->height = (kd_packed_rows(task) + KD_AMX_ROWS - 1) / KD_AMX_ROWS;
    kd_amx_config hosts;
    kd_amx_enter(&hosts);
    for (kd_span span = {0}; span.first < task->work->k; span.first = span.end) {
        span.end = span_end(task, span.first, s);
        pack_a(task, span, s);
        mainloop(task, span, s);
    }
    kd_amx_set_config(&hosts);
    for (int n = 0; n < task->cols; n += KD_GEMM_TASK_COLS)
        for (int m = 0; m < task->rows; m += KD_AMX_ROWS)
            finish_part(task, m, n, s);
}

const kd_gemm_kernel KD_ISA(kd_gemm_amx) = {multiply};

#endif
