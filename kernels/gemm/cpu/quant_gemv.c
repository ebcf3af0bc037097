/* gemm_quant for the few rows of decoding. A run of weights is unpacked into registers, once, and meets every
 * row of a there. */
#include "gemm/cpu/quant.h"

enum {
    STREAMS = 4, /* rows of weights from far apart, so that each continues a long stream through memory */
    PACKED_RUNS = (896 << 10) / sizeof(kd_a_run),
    PREFETCH_WEIGHTS = 3072 /* ahead in each stream */
};

typedef struct state {
    kd_a_run a[PACKED_RUNS]; /* by run, then row */
    kd_floats acc[STREAMS][KD_GEMV_TASK_ROWS];
    kd_sums_row sums[KD_GEMV_TASK_ROWS + 1];
    kd_planes row[STREAMS];
    kd_padded_row padded[STREAMS];
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

KD_INLINE kd_floats multiply_run(kd_floats acc, const kd_groups *b, const kd_a_run *a, kd_code_form form,
                                 int traits) {
    const int parts = kd_scale_parts(traits), words = KD_GROUP_WORDS / parts;
    KD_EACH (part, parts) {
        kd_words sum = form.center ? a->start[part] : (kd_words){0};
        KD_EACH (i, words) {
            const int word = part * words + i;
            sum = kd_dot_codes(sum, b->codes[word], a->values[word], a->negative[word], form.is_signed);
        }
        sum = kd_code_total(sum, form.is_signed);
        if (form.is_signed || form.offset != form.center)
            sum -= a->excess[part];
        if (traits & KD_MINIMUM)
            acc = kd_fused(a->sum[part], b->minimum[part], acc);
        acc = kd_fused(kd_floats_from_words(sum) * a->scale, b->scale[part], acc);
    }
    return acc;
}

KD_INLINE void prefetch_run(int format, const kd_planes *run) {
    KD_EACH (which, KD_PLANES) {
        const int bytes = kd_run_bytes(format, which);
        KD_EACH (line, (bytes + KD_CACHE_LINE - 1) / KD_CACHE_LINE)
            kd_prefetch_near(run->plane[which],
                             bytes * PREFETCH_WEIGHTS / KD_RUN_WEIGHTS + line * KD_CACHE_LINE);
    }
}

/* `decoder` is one of KD_VECTOR_FORMATS, or stands for all other formats that have these traits. */
KD_INLINE void mainloop(const kd_gemm_task *task, kd_span runs, state *s, int decoder, int traits) {
    const int rows = task->rows;
    const kd_a_run *a = s->a;
    for (int run = runs.first; run < runs.end; run++, a += rows) {
        const uint32_t first = kd_run_start(task, run);
        KD_ROLLED
        for (int j = 0; j < STREAMS; j++) {
            kd_groups b;
            if (decoder == KD_DECODER_any) {
                kd_unpack_run(task->work->format, &s->row[j], first, &b);
            } else {
                const kd_planes from = kd_skip_groups(s->row[j], decoder, first);
                prefetch_run(decoder, &from);
                kd_unpack_groups(decoder, &from, &b);
            }
            int m = 0;
            do
                s->acc[j][m] = multiply_run(s->acc[j][m], &b, &a[m], kd_code_form_of(decoder), traits);
            while (++m < rows);
        }
    }
}

typedef void mainloop_fn(const kd_gemm_task *task, kd_span runs, state *s);

#define MAINLOOP(name, decoder, traits)                                             \
    static void mainloop_##name(const kd_gemm_task *task, kd_span runs, state *s) { \
        mainloop(task, runs, s, decoder, traits);                                   \
    }
#define FORMAT_MAINLOOP(name, ...) MAINLOOP(name, KD_DECODER_##name, KD_TRAITS_##name)
#define MAINLOOP_CASE(name, ...) \
    case KD_DECODER_##name: return mainloop_##name;

KD_VECTOR_FORMATS(FORMAT_MAINLOOP)
MAINLOOP(plain, KD_DECODER_any, 0)
MAINLOOP(halves, KD_DECODER_any, KD_HALVES)

// NOLINTBEGIN(bugprone-macro-parentheses): they are the terms of a sum
#define IF_MINIMUM(name, number, length, codes, extra, scales, codebook, traits, ...) +((traits) & KD_MINIMUM)
#define IF_VECTOR_MINIMUM(name, ...) +(KD_TRAITS_##name & KD_MINIMUM)
// NOLINTEND(bugprone-macro-parentheses)
_Static_assert(0 KD_BLOCK_FORMATS(IF_MINIMUM) == 0 KD_VECTOR_FORMATS(IF_VECTOR_MINIMUM),
               "a format with minimums needs a vector unpack");

static mainloop_fn *mainloop_for(int32_t format) {
    switch (format) {
        KD_VECTOR_FORMATS(MAINLOOP_CASE)
    default: return kd_layout_of(format).traits ? mainloop_halves : mainloop_plain;
    }
}

static void multiply_span(const kd_gemm_task *task, kd_span runs, state *s) {
    mainloop_fn *const run_mainloop = mainloop_for(task->work->format);
    const int spacing = (task->cols + STREAMS - 1) / STREAMS;
    for (int run = runs.first, at = 0; run < runs.end; run++)
        for (int m = 0; m < task->rows; m++)
            kd_pack_a_run(task, m, run, &s->a[at++]);
    memset(s->acc, 0, sizeof s->acc);
    for (int n = 0; n < spacing; n++) {
        KD_EACH (j, STREAMS)
            s->row[j] = kd_readable_row(task, n + j * spacing, s->padded[j]);
        run_mainloop(task, runs, s);
        for (int m = 0; m < task->rows; m++) {
            KD_EACH (j, STREAMS) {
                uint32_t *sum = &s->sums[m][n + j * spacing];
                *sum = kd_bits_of(kd_float_of(*sum) + kd_total_of_floats(s->acc[j][m]));
                s->acc[j][m] = kd_floats_of(0);
            }
        }
    }
}

static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    const int runs = kd_run_count(task), span = PACKED_RUNS / task->rows;
    memset(s->sums, 0, task->rows * sizeof *s->sums);
    for (int first = 0; first < runs; first += span)
        multiply_span(task, (kd_span){first, kd_least(first + span, runs)}, s);
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_quant_gemv) = {multiply};
