/* reduce. The fields of a partial are:
 *
 *   sums, means, norms   the sum, and how many elements took part
 *   prod                 a fraction, and its power of two
 *   logsumexp            the sum of exp(x - shift) less 1, and the shift
 *   min, max, amax       the greatest of -x, x or |x|, and its index */
#include "reduce/args.h"
#include "rows/cpu/lanes.h"

enum { PIECE_FLOATS = 32 << 10 }; /* few enough for a second pass to find them in the cache */

typedef struct state {
    kd_lane_floats most, maxima, flags;
    kd_lane_sums sums;
    kd_stage stage;
    int64_t skipped[KD_TILE_MAX_WIDTH];
    kd_partial piece[KD_TILE_MAX_WIDTH];
} state;

KD_INLINE bool is_extreme(int32_t op) {
    return op == KD_REDUCE_MIN || op == KD_REDUCE_MAX || op == KD_REDUCE_AMAX;
}

/* The x that changes nothing. */
KD_INLINE float identity_of(int32_t op) {
    switch (op) {
    case KD_REDUCE_PROD: return 1;
    case KD_REDUCE_MIN: return INFINITY;
    case KD_REDUCE_MAX:
    case KD_REDUCE_LOGSUMEXP: return -INFINITY;
    default: return 0;
    }
}

/* Loads x, -x or |x|, whichever the op ranks or adds. */
KD_INLINE void load_signed(kd_floats x[KD_GROUP], kd_panel panel, int step, int lane, int32_t op) {
    kd_load_group(x, panel, step, lane);
    if (op == KD_REDUCE_MIN) {
        KD_EACH_VECTOR (i)
            x[i] = -x[i];
    } else if (op == KD_REDUCE_AMAX || op == KD_REDUCE_NORM1) {
        KD_EACH_VECTOR (i)
            x[i] = kd_abs(x[i]);
    }
}

/* Stages a chunk, with the identity in place of each NaN that is to be skipped. */
static void stage_kept(const kd_tile *tile, kd_chunk chunk, const kd_reduce_work *work, state *s) {
    const float identity = identity_of(work->op);
    kd_stage_in(tile, chunk, KD_REDUCE_X, identity, s->stage);
    for (int lane = 0; work->nan == KD_NAN_SKIP && lane < tile->width; lane += KD_LANES) {
        kd_ints skipped = {0};
        for (int step = 0; step < chunk.steps; step++) {
            float *at = s->stage + step * tile->width + lane;
            kd_floats x = kd_load_floats(at);
            skipped -= kd_is_nan(x);
            kd_store_floats(at, kd_select(kd_is_nan(x), kd_floats_of(identity), x));
        }
        for (int i = 0; work->op == KD_REDUCE_MEAN && i < KD_LANES; i++)
            s->skipped[lane + i] += skipped[i];
    }
}

KD_INLINE kd_panel read_kept(const kd_tile *tile, kd_chunk chunk, const kd_reduce_work *work, state *s) {
    if (work->nan == KD_NAN_PROPAGATE && kd_is_dense(tile, chunk, KD_REDUCE_X))
        return kd_panel_in_place(tile, chunk, KD_REDUCE_X);
    stage_kept(tile, chunk, work, s);
    return kd_panel_of_floats(tile, s->stage);
}

enum term { PLAIN, SQUARE, EXPONENTIAL };

KD_INLINE void add_terms(const kd_tile *tile, const kd_reduce_work *work, state *s, enum term term) {
    const int32_t op = term == PLAIN && work->op == KD_REDUCE_NORM1 ? KD_REDUCE_NORM1 : KD_REDUCE_SUM;
    kd_clear_sums(tile, s->sums);
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel panel = read_kept(tile, chunk, work, s);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            kd_group_sums sums = kd_get_sums(s->sums + lane);
            for (int step = 0; step < chunk.steps; step++) {
                kd_floats x[KD_GROUP];
                load_signed(x, panel, step, lane, op);
                if (term == EXPONENTIAL) {
                    KD_EACH_VECTOR (i)
                        x[i] = kd_exp_below_max(x[i] - kd_load_floats(s->most + lane + i * KD_LANES),
                                                s->maxima + lane + i * KD_LANES);
                }
                if (term == SQUARE)
                    kd_add_products(&sums, x, x);
                else
                    kd_add_group(&sums, x);
            }
            kd_put_sums(&sums, s->sums + lane);
        }
    }
}

static void measure_sum(const kd_tile *tile, const kd_reduce_work *work, kd_partial *partials, state *s) {
    const bool counts_nans = work->op == KD_REDUCE_MEAN && work->nan == KD_NAN_SKIP;
    if (counts_nans)
        memset(s->skipped, 0, tile->width * sizeof *s->skipped);
    if (work->op == KD_REDUCE_NORM2 || work->op == KD_REDUCE_SUMSQ)
        add_terms(tile, work, s, SQUARE);
    else
        add_terms(tile, work, s, PLAIN);
    for (int output = 0; output < tile->outputs; output++) {
        partials[output] =
            (kd_partial){kd_output_sum(tile, s->sums, output), .index = tile->end - tile->first};
        for (int col = 0; counts_nans && col < 1 << tile->fold_bits; col++)
            partials[output].index -= s->skipped[col * tile->outputs + output];
    }
}

/* Moves powers of two aside before a product can leave the range of a double. */
KD_INLINE void multiply(kd_partial *product, double factor) {
    product->value *= factor;
    double size = fabs(product->value);
    if ((size < 0x1p-400 || size > 0x1p400) && isnormal(size)) {
        int moved;
        product->value = frexp(product->value, &moved);
        product->index += moved;
    }
}

static void measure_product(const kd_tile *tile, const kd_reduce_work *work, kd_partial *partials, state *s) {
    for (int output = 0; output < tile->outputs; output++)
        partials[output] = (kd_partial){1, .index = 0};
    KD_EACH_CHUNK (chunk, tile) {
        stage_kept(tile, chunk, work, s);
        for (int output = 0; output < tile->outputs; output++) {
            kd_partial product = partials[output];
            for (int col = 0; col < chunk.cols; col++)
                multiply(&product, s->stage[col * kd_column_pitch(tile) + output]);
            partials[output] = product;
        }
    }
}

/* Leaves each lane's greatest number in `most`, and in `flags` whether it met a NaN. */
static void find_most(const kd_tile *tile, int32_t op, state *s) {
    kd_fill_lanes(tile, s->most, op == KD_REDUCE_AMAX ? 0 : -INFINITY);
    kd_fill_lanes(tile, s->flags, 0);
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel panel = kd_read(tile, chunk, KD_REDUCE_X, identity_of(op), s->stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            kd_floats most[KD_GROUP], x[KD_GROUP];
            kd_ints nans[KD_GROUP] = {0};
            kd_get_lanes(most, s->most + lane);
            for (int step = 0; step < chunk.steps; step++) {
                load_signed(x, panel, step, lane, op);
                KD_EACH_VECTOR (i) {
                    most[i] = kd_greater(x[i], most[i]);
                    nans[i] |= kd_is_nan(x[i]);
                }
            }
            kd_put_lanes(most, s->most + lane);
            kd_raise_flags(nans, s->flags + lane);
        }
    }
}

/* Leaves in `flags`, negated, the first column of the step at which each lane first meets its value in
 * `most`. A piece is short enough for floats to count its columns. */
static void find_first(const kd_tile *tile, int32_t op, state *s) {
    const float fold = (float)(1 << tile->fold_bits);
    kd_fill_lanes(tile, s->flags, -INFINITY);
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel panel = kd_read(tile, chunk, KD_REDUCE_X, identity_of(op), s->stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            kd_floats first[KD_GROUP], most[KD_GROUP], x[KD_GROUP];
            kd_floats col = kd_floats_of((float)(tile->first - chunk.first));
            kd_get_lanes(first, s->flags + lane);
            kd_get_lanes(most, s->most + lane);
            for (int step = 0; step < chunk.steps; step++, col -= fold) {
                load_signed(x, panel, step, lane, op);
                KD_EACH_VECTOR (i) {
                    kd_ints same = (x[i] == most[i]) | (kd_is_nan(x[i]) & kd_is_nan(most[i]));
                    first[i] = kd_greater(kd_select(same, col, first[i]), first[i]);
                }
            }
            kd_put_lanes(first, s->flags + lane);
        }
    }
}

static int64_t index_of(const kd_tile *tile, const state *s, int output) {
    float earliest = kd_output_max(tile, s->flags, output);
    if (isinf(earliest))
        return -1;
    int64_t index = tile->first - (int64_t)earliest;
    for (int lane = output; s->flags[lane] != earliest; lane += tile->outputs)
        index++;
    return index < tile->end ? index : -1; /* only the padding matched */
}

/* A NaN beats every number, and a tie wins only where nothing took part before. */
KD_INLINE bool beats(double later, kd_partial earlier) {
    return !isnan(earlier.value) && !(later < earlier.value) && (later != earlier.value || earlier.index < 0);
}

/* `best` is what earlier pieces found, if any: a piece that cannot beat it is not searched for an index. */
static void measure_extreme(const kd_tile *tile, const kd_reduce_work *work, const kd_partial *best,
                            kd_partial *partials, state *s) {
    find_most(tile, work->op, s);
    bool contends = !best;
    for (int output = 0; output < tile->outputs; output++) {
        bool poisoned = work->nan == KD_NAN_PROPAGATE && kd_output_max(tile, s->flags, output) != 0;
        s->most[output] = poisoned ? NAN : kd_output_max(tile, s->most, output);
        partials[output] = (kd_partial){s->most[output], .index = -1};
        contends = contends || beats(s->most[output], best[output]);
    }
    if (!contends || !work->space.operand[KD_REDUCE_INDICES].data)
        return;
    kd_spread_lanes(tile, s->most);
    find_first(tile, work->op, s);
    for (int output = 0; output < tile->outputs; output++)
        partials[output].index = index_of(tile, s, output);
}

static void measure_exponentials(const kd_tile *tile, const kd_reduce_work *work, kd_partial *partials,
                                 state *s) {
    find_most(tile, work->op, s);
    for (int output = 0; output < tile->outputs; output++)
        s->most[output] = kd_exp_shift(kd_output_max(tile, s->most, output));
    kd_spread_lanes(tile, s->most);
    kd_fill_lanes(tile, s->maxima, 0);
    add_terms(tile, work, s, EXPONENTIAL);
    for (int output = 0; output < tile->outputs; output++)
        partials[output] =
            (kd_partial){kd_output_count(tile, s->maxima, output) - 1 + kd_output_sum(tile, s->sums, output),
                         {s->most[output]}};
}

static void merge(const void *work, kd_partial *earlier, const kd_partial *later, int count) {
    const int32_t op = ((const kd_reduce_work *)work)->op;
    for (const kd_partial *end = later + count; later < end; earlier++, later++) {
        if (is_extreme(op)) {
            if (beats(later->value, *earlier))
                *earlier = *later;
        } else if (op == KD_REDUCE_LOGSUMEXP) {
            kd_merge_exp_sums(earlier, *later);
        } else {
            earlier->index += later->index;
            if (op == KD_REDUCE_PROD)
                multiply(earlier, later->value);
            else
                earlier->value += later->value;
        }
    }
}

static void measure_in_pieces(const kd_tile *tile, const kd_reduce_work *work, kd_partial *partials,
                              state *s) {
    int64_t first = tile->first;
    do {
        kd_tile piece = kd_piece_at(tile, first, PIECE_FLOATS);
        bool is_first = first == tile->first;
        kd_partial *found = is_first ? partials : s->piece;
        if (work->op == KD_REDUCE_LOGSUMEXP)
            measure_exponentials(&piece, work, found, s);
        else
            measure_extreme(&piece, work, is_first ? NULL : partials, found, s);
        if (!is_first)
            merge(work, partials, found, tile->outputs);
        first = piece.end;
    } while (first < tile->end);
}

static void measure(const kd_tile *tile, const void *any_work, kd_partial *partials, void *scratch) {
    const kd_reduce_work *work = any_work;
    if (work->op == KD_REDUCE_PROD)
        measure_product(tile, work, partials, scratch);
    else if (work->op == KD_REDUCE_LOGSUMEXP || work->space.operand[KD_REDUCE_INDICES].data)
        measure_in_pieces(tile, work, partials, scratch);
    else if (is_extreme(work->op))
        measure_extreme(tile, work, NULL, partials, scratch);
    else
        measure_sum(tile, work, partials, scratch);
}

static double result_of(int32_t op, kd_partial partial) {
    switch (op) {
    case KD_REDUCE_PROD: return scalbln(partial.value, partial.index);
    case KD_REDUCE_MIN: return -partial.value;
    case KD_REDUCE_MEAN: return partial.value / (double)partial.index;
    case KD_REDUCE_NORM2: return sqrt(partial.value);
    case KD_REDUCE_LOGSUMEXP: return partial.other + log1p(partial.value);
    default: return partial.value;
    }
}

static void finish(const kd_tile *tile, const void *any_work, const kd_partial *partials, void *scratch) {
    (void)scratch;
    const kd_reduce_work *work = any_work;
    kd_view y = work->space.operand[KD_REDUCE_Y];
    int64_t *indices = (int64_t *)work->space.operand[KD_REDUCE_INDICES].data;
    for (int output = 0; output < tile->outputs; output++) {
        int64_t at = kd_output_at(tile, KD_REDUCE_Y, output);
        double value = work->blend.alpha * result_of(work->op, partials[output]);
        if (work->blend.beta != 0)
            value += (double)work->blend.beta * kd_load(y, at);
        kd_store(y, at, (float)value);
        if (indices)
            indices[kd_output_at(tile, KD_REDUCE_INDICES, output)] = partials[output].index;
    }
}

KD_CPU_ROW_KERNEL(kd_reduce_rows, measure, merge, finish);
