/* The GEMM for VNNI without block scales. Each lane belongs to one row of a, and words of b are broadcast
 * from where they lie, so the weights are never repacked. It needs i8 weights that are dense along K. */
#include "gemm/cpu/operands.h"

#include <stddef.h>

#if KD_FAST_BYTES

enum {
    HEIGHT = 4,                       /* vectors of a in a tile */
    WIDTH = 6,                        /* rows of b */
    MOST_LOOSE_ROWS = 3 * HEIGHT - 1, /* a fourth pass over them would cost as much as a vector */
    LINE_WORDS = KD_CACHE_LINE / 4,
    PACKED_BYTES = 272 << 10, /* of a at one time; they stay in the second-level cache */
    BIAS = 128                /* makes a unsigned */
};

_Static_assert(KD_LANES == LINE_WORDS, "a vector must be a cache line");

typedef struct state {
    union {
        kd_words a[PACKED_BYTES / KD_VECTOR_BYTES]; /* panel after panel, and then the loose rows */
        kd_sums_row sums[KD_BROADCAST_ROWS + 1];
    };
    kd_words columns[KD_SUMS_PITCH * KD_BROADCAST_ROWS / KD_LANES]; /* the panels' sums, by column of c */
    kd_sums_row loose_sums[MOST_LOOSE_ROWS + 1];
    kd_packed_row stage[KD_LANES];
    char tail[WIDTH][KD_CACHE_LINE];
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

/* Rows of a that would leave much of a vector empty are loose: their lanes run along K. A last loose row, of
 * ones, sums the rows of b, to take the bias out again. */
typedef struct shape {
    int vectors, loose;
} shape;

KD_INLINE shape shape_of(const kd_gemm_task *task) {
    const int whole = task->rows / KD_LANES, rest = task->rows % KD_LANES;
    return rest <= MOST_LOOSE_ROWS ? (shape){whole, rest + 1} : (shape){whole + 1, 1};
}

/* Of the next panel. They are about equal, since a low one multiplies less for each load. */
KD_INLINE int panel_height(int vectors_left) {
    const int panels = (vectors_left + HEIGHT - 1) / HEIGHT;
    return (vectors_left + panels - 1) / panels;
}

KD_INLINE int lines_in(kd_span span) {
    return (span.end - span.first + KD_CACHE_LINE - 1) / KD_CACHE_LINE;
}

KD_INLINE kd_words biased(kd_words bytes) {
    return bytes ^ BIAS * 0x01010101u;
}

static void stage_rows(const kd_gemm_task *task, int m, int count, int k, state *s) {
    for (int i = 0; i < count; i++)
        kd_pack_values(task, KD_AS_I8, m + i, k, &s->stage[i]);
}

/* The rows from `m` on, as a vector for each word of K. Those go `pitch` apart. */
static void pack_vector(const kd_gemm_task *task, kd_span span, int m, kd_words *to, int pitch, state *s) {
    const char *staged = (const char *)s->stage + offsetof(kd_packed_row, values);
    for (int k = span.first; k < span.end; k += KD_PIECE) {
        stage_rows(task, m, kd_least(task->rows - m, KD_LANES), k, s);
        for (int at = 0; at < kd_piece_length(task, k); at += KD_CACHE_LINE, to += LINE_WORDS * pitch) {
            kd_words words[KD_LANES];
            kd_load_columns(staged + at, sizeof *s->stage, words);
            KD_UNROLLED_FOR (i, LINE_WORDS)
                to[i * pitch] = biased(words[i]);
        }
    }
}

/* `count` rows from `m` on and the row of ones, line by line. */
static void pack_loose(const kd_gemm_task *task, kd_span span, int m, int count, kd_words *to, state *s) {
    for (int k = span.first; k < span.end; k += KD_PIECE) {
        stage_rows(task, m, count, k, s);
        for (int at = 0; at < kd_piece_length(task, k); at += KD_CACHE_LINE) {
            for (int i = 0; i < count; i++)
                *to++ = biased(kd_load_words(s->stage[i].values + at));
            *to++ = kd_words_of(0x01010101);
        }
    }
}

static void pack_a(const kd_gemm_task *task, shape rows, kd_span span, state *s) {
    kd_words *to = s->a;
    int m = 0;
    for (int left = rows.vectors, height; left; left -= height, to += height * lines_in(span) * LINE_WORDS) {
        height = panel_height(left);
        for (int i = 0; i < height; i++, m += KD_LANES)
            pack_vector(task, span, m, to + i, height, s);
    }
    pack_loose(task, span, m, rows.loose - 1, to, s);
}

/* Whole cache lines of some rows of b. The rows lie far apart, so that each continues a long stream. */
typedef struct strip {
    const char *row[WIDTH];
    int64_t bytes, pitch;
    int n, spacing;
} strip;

KD_INLINE void fetch_next_strip(const strip *b, int64_t line) {
    KD_UNROLLED_FOR (j, WIDTH)
        kd_prefetch(b->row[j], b->pitch + line);
}

KD_INLINE void multiply_step(kd_words (*acc)[WIDTH], const kd_words *a, const strip *b, int64_t at,
                             int height) {
    KD_UNROLLED_FOR (j, WIDTH) {
        uint32_t word;
        memcpy(&word, b->row[j] + at, sizeof word);
        KD_UNROLLED_FOR (i, height)
            acc[i][j] = kd_dot_bytes(acc[i][j], a[i], kd_words_of(word));
    }
}

/* `columns` has `pitch` vectors for each column. */
KD_INLINE void multiply_panel(const strip *b, const kd_words *a, int height, kd_words *columns, int pitch) {
    const int chains = height == 1 ? 2 : 1; /* so that no sum is waited for */
    kd_words acc[HEIGHT][WIDTH] = {0};
    for (int64_t line = 0; line < b->bytes; line += KD_CACHE_LINE) {
        fetch_next_strip(b, line);
        KD_ROLLED
        for (int64_t at = line; at < line + KD_CACHE_LINE; at += 8, a += 2 * height) {
            multiply_step(acc, a, b, at, height);
            multiply_step(acc + chains - 1, a + height, b, at + 4, height);
        }
    }
    KD_UNROLLED_FOR (j, WIDTH)
        KD_UNROLLED_FOR (i, height * chains)
            columns[(b->n + j * b->spacing) * pitch + i / chains] += acc[i][j];
}

KD_INLINE void multiply_loose(const strip *b, const kd_words *a, shape rows, int height, kd_sums_row *sums) {
    kd_words acc[HEIGHT][WIDTH] = {0};
    for (int64_t line = 0; line < b->bytes; line += KD_CACHE_LINE, a += rows.loose) {
        if (!rows.vectors)
            fetch_next_strip(b, line);
        KD_UNROLLED_FOR (j, WIDTH)
            KD_UNROLLED_FOR (i, height)
                acc[i][j] = kd_dot_bytes(acc[i][j], a[i], kd_load_words(b->row[j] + line));
    }
    KD_UNROLLED_FOR (i, height)
        KD_UNROLLED_FOR (j, WIDTH)
            sums[i][b->n + j * b->spacing] += kd_total_of_words(acc[i][j]);
}

/* The strip starts at `line` of a span of `lines`. */
static void multiply_strip(const strip *b, shape rows, int line, int lines, state *s) {
    for (int first = 0, height; first < rows.vectors; first += height) {
        height = panel_height(rows.vectors - first);
        const kd_words *a = s->a + (first * lines + line * height) * LINE_WORDS;
        KD_UNROLLED_FOR (i, HEIGHT)
            if (height == i + 1)
                multiply_panel(b, a, i + 1, s->columns + first, rows.vectors);
    }
    for (int first = 0; first < rows.loose; first += HEIGHT) {
        const kd_words *a = s->a + rows.vectors * lines * LINE_WORDS + line * rows.loose + first;
        KD_UNROLLED_FOR (i, HEIGHT)
            if (kd_least(rows.loose - first, HEIGHT) == i + 1)
                multiply_loose(b, a, rows, i + 1, s->loose_sums + first);
    }
}

/* Rows beyond the task repeat its last. A line that K ends within is copied, and padded with zeros. */
static void mainloop(const kd_gemm_task *task, shape rows, kd_span span, state *s) {
    const char *data = task->operand[KD_GEMM_B].view.data + span.first;
    const int64_t pitch = task->operand[KD_GEMM_B].row;
    const int length = span.end - span.first, rest = length % KD_CACHE_LINE, lines = lines_in(span);
    for (strip b = {.spacing = (task->cols + WIDTH - 1) / WIDTH, .pitch = pitch}; b.n < b.spacing; b.n++) {
        for (int j = 0; j < WIDTH; j++)
            b.row[j] = data + kd_least(b.n + j * b.spacing, task->cols - 1) * pitch;
        b.bytes = length - rest;
        multiply_strip(&b, rows, 0, lines, s);
        if (rest) {
            for (int j = 0; j < WIDTH; j++)
                b.row[j] = memcpy(s->tail[j], b.row[j] + b.bytes, rest);
            b.bytes = KD_CACHE_LINE;
            multiply_strip(&b, rows, lines - 1, lines, s);
        }
    }
}

/* The sums of b's rows come last, where kd_packed_rows would have put them. */
static void gather_sums(const kd_gemm_task *task, shape rows, state *s) {
    for (int n = 0; n < task->cols; n += KD_LANES) {
        const kd_words b_sums = kd_load_words(s->loose_sums[rows.loose - 1] + n);
        kd_sums_row *to = s->sums;
        for (int vector = 0; vector < rows.vectors; vector++, to += KD_LANES) {
            kd_words sums[KD_LANES];
            kd_load_columns((const char *)&s->columns[n * rows.vectors + vector],
                            rows.vectors * KD_VECTOR_BYTES, sums);
            KD_UNROLLED_FOR (i, KD_LANES)
                kd_store_words(to[i] + n, sums[i] - BIAS * b_sums);
        }
        for (int i = 0; i < rows.loose - 1; i++)
            kd_store_words(to[i] + n, kd_load_words(s->loose_sums[i] + n) - BIAS * b_sums);
        kd_store_words(s->sums[task->rows] + n, b_sums);
    }
}

static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    const shape rows = shape_of(task);
    const int longest = PACKED_BYTES / (rows.vectors * KD_LANES + rows.loose) / KD_PIECE * KD_PIECE;
    memset(s->columns, 0, (task->cols + KD_LANES) * rows.vectors * sizeof *s->columns);
    memset(s->loose_sums, 0, rows.loose * sizeof *s->loose_sums);
    memset(s->tail, 0, sizeof s->tail);
    for (kd_span span = {0}; span.first < task->work->k; span.first = span.end) {
        span.end = span.first + kd_least(longest, task->work->k - span.first);
        pack_a(task, rows, span, s);
        mainloop(task, rows, span, s);
    }
    gather_sums(task, rows, s);
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel KD_ISA(kd_gemm_broadcast) = {multiply};

#endif
