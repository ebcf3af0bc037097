/* gemm_quant for many rows. A run of some rows of weights is unpacked and transposed into a panel that stays
 * in the first-level cache, while a's packed rows pass it a tile at a time, each word broadcast. */
#include "gemm/cpu/quant.h"

#include <stddef.h>

enum {
    HEIGHT = KD_LANES / 2, /* as the 16 or 32 vector registers allow */
    VECTORS = 2,
    WIDTH = VECTORS * KD_LANES,
    PACKED_RUNS = KD_TILED_ROWS * KD_PIECE / KD_RUN_WEIGHTS
};

typedef struct state {
    kd_groups panel[KD_LANES][VECTORS]; /* by group. Here each lane belongs to one column of c */
    kd_groups stage[KD_LANES];
    kd_a_run a[PACKED_RUNS]; /* by run, then row */
    kd_sums_row sums[KD_TILED_ROWS + 1];
    kd_padded_row padded;
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");
_Static_assert(KD_QUANT_ROW_STEP % HEIGHT == 0 && KD_TILED_ROWS % KD_QUANT_ROW_STEP == 0,
               "tiles must be whole");

/* One vector of each staged row, `offset` bytes into its kd_groups. */
static void transpose(size_t offset, int vector, state *s) {
    kd_words columns[KD_LANES];
    kd_load_columns((const char *)s->stage + offset, sizeof *s->stage, columns);
    KD_EACH (group, KD_LANES)
        kd_store_words((char *)&s->panel[group][vector] + offset, columns[group]);
}

/* The same run of the rows of the next panel. */
static void prefetch_panel(const kd_gemm_task *task, int n, uint32_t first) {
    const int32_t format = task->work->format;
    const kd_planes run = kd_skip_groups(kd_planes_of_row(task, n), format, first);
    KD_EACH (which, KD_PLANES) {
        const int64_t pitch = kd_task_plane(task, which)->row;
        for (int at = 0, bytes = kd_run_bytes(format, which); at < bytes; at += KD_CACHE_LINE)
            KD_EACH (i, KD_LANES)
                kd_prefetch(run.plane[which], (WIDTH + i) * pitch + at);
    }
}

static void pack_panel(const kd_gemm_task *task, int n, int run, state *s) {
    const int traits = kd_layout_of(task->work->format).traits;
    const uint32_t first = kd_run_start(task, run);
    for (int vector = 0; vector < VECTORS; vector++, n += KD_LANES) {
        for (int lane = 0; lane < KD_LANES; lane++) {
            const kd_planes row = kd_readable_row(task, n + lane, s->padded);
            kd_unpack_run(task->work->format, &row, first, &s->stage[lane]);
        }
        if (n + WIDTH < task->cols)
            prefetch_panel(task, n, first);
        for (int word = 0; word < KD_GROUP_WORDS; word++)
            transpose(offsetof(kd_groups, codes) + word * sizeof(kd_words), vector, s);
        for (int part = 0; part < kd_scale_parts(traits); part++) {
            transpose(offsetof(kd_groups, scale) + part * sizeof(kd_floats), vector, s);
            if (traits & KD_MINIMUM)
                transpose(offsetof(kd_groups, minimum) + part * sizeof(kd_floats), vector, s);
        }
    }
}

typedef kd_floats tile[HEIGHT][VECTORS];

#define EACH_ACC(i, j)  \
    KD_EACH (i, HEIGHT) \
        KD_EACH (j, VECTORS)

/* One lane of a vector of a's, in every lane. */
KD_INLINE kd_words broadcast(const void *vector, int64_t lane) {
    uint32_t word;
    memcpy(&word, (const char *)vector + lane * sizeof word, sizeof word);
    return kd_words_of(word);
}

/* What a microkernel is compiled for. */
typedef struct variant {
    int parts;
    bool centered, is_signed;
} variant;

KD_INLINE void microkernel(tile scaled, const kd_a_run *a, const kd_groups *b, int64_t group, int part,
                           variant v) {
    const int words = KD_GROUP_WORDS / v.parts;
    kd_words acc[HEIGHT][VECTORS];
    EACH_ACC(i, j)
    acc[i][j] = v.centered ? broadcast(&a[i].start[part], group) : (kd_words){0};
    KD_EACH (step, words) {
        const int word = part * words + step;
        EACH_ACC(i, j)
        acc[i][j] = kd_dot_codes(acc[i][j], b[j].codes[word], broadcast(&a[i].values[word], group),
                                 broadcast(&a[i].negative[word], group), v.is_signed);
    }
    EACH_ACC(i, j) {
        const kd_words exact = kd_code_total(acc[i][j], v.is_signed) - broadcast(&a[i].excess[part], group);
        scaled[i][j] = kd_fused(kd_floats_from_words(exact) * (kd_floats)broadcast(&a[i].scale, group),
                                b[j].scale[part], scaled[i][j]);
    }
}

/* The minimums' share is a small product of floats. */
KD_INLINE void start_tile(tile scaled, const kd_a_run *a, kd_span groups, int parts, const state *s) {
    tile acc = {0};
    for (int part = 0; part < parts; part++)
        for (int64_t group = groups.first; group < groups.end; group++)
            EACH_ACC(i, j)
    acc[i][j] =
        kd_fused((kd_floats)broadcast(&a[i].sum[part], group), s->panel[group][j].minimum[part], acc[i][j]);
    EACH_ACC(i, j)
    scaled[i][j] = acc[i][j];
}

/* The run's groups are added up apart from the earlier runs', which keeps rounding errors small. */
KD_INLINE void multiply_tiles(const kd_a_run *a, int rows, int n, kd_span groups, bool minimums, variant v,
                              state *s) {
    for (int m = 0; m < rows; m += HEIGHT, a += HEIGHT) {
        tile memory;
        kd_floats(*scaled)[VECTORS] = memory;
        __asm__("" : "+r"(scaled)); /* keeps them there: the registers are the integer accumulators' */
        EACH_ACC(i, j)
        kd_prefetch_near(s->sums[m + i] + n, j * KD_VECTOR_BYTES);
        start_tile(scaled, a, groups, minimums ? v.parts : 0, s);
        for (int64_t group = groups.first; group < groups.end; group++) {
            KD_EACH (i, HEIGHT) /* the next tile's rows */
                kd_prefetch_near(&a[HEIGHT + i], group * KD_CACHE_LINE);
            KD_ROLLED
            for (int part = 0; part < v.parts; part++)
                microkernel(scaled, a, s->panel[group], group, part, v);
        }
        EACH_ACC(i, j) {
            uint32_t *to = s->sums[m + i] + n + j * KD_LANES;
            kd_store_floats(to, kd_load_floats(to) + scaled[i][j]);
        }
    }
}

static void multiply_panel(const kd_gemm_task *task, const kd_a_run *a, int n, int run, state *s) {
    const kd_code_form form = kd_code_form_of(task->work->format);
    const int traits = kd_layout_of(task->work->format).traits, rows = task->rows;
    const bool minimums = traits & KD_MINIMUM;
    const kd_span groups = {run * KD_LANES - (int)kd_run_start(task, run),
                            kd_least(task->work->k / KD_GROUP_WEIGHTS, KD_LANES)};
    KD_EACH (halves, 2) {
        if (kd_scale_parts(traits) != 1 + halves)
            continue;
        if (form.is_signed)
            multiply_tiles(a, rows, n, groups, minimums, (variant){1 + halves, .is_signed = true}, s);
        else if (form.center)
            multiply_tiles(a, rows, n, groups, minimums, (variant){1 + halves, .centered = true}, s);
        else
            multiply_tiles(a, rows, n, groups, minimums, (variant){1 + halves}, s);
    }
}

static void mainloop(const kd_gemm_task *task, int rows, kd_span runs, state *s) {
    for (int m = 0; m < rows; m++)
        for (int run = runs.first; run < runs.end; run++)
            kd_pack_a_run(task, m, run, &s->a[(run - runs.first) * rows + m]);
    for (int n = 0; n < task->cols; n += WIDTH) {
        for (int run = runs.first; run < runs.end; run++) {
            pack_panel(task, n, run, s);
            multiply_panel(task, &s->a[(run - runs.first) * rows], n, run, s);
        }
    }
}

/* Few rows leave room for a long span of K, which lets the weights be read in long streams. */
static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    const int rows = kd_round_up(task->rows, HEIGHT), runs = kd_run_count(task), span = PACKED_RUNS / rows;
    for (int m = 0; m < rows; m++)
        memset(s->sums[m], 0, kd_round_up(task->cols, WIDTH) * sizeof(uint32_t));
    for (int first = 0; first < runs; first += span)
        mainloop(task, rows, (kd_span){first, kd_least(first + span, runs)}, s);
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_quant_tiled) = {multiply};
