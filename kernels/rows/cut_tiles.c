#include "rows/cut_tiles.h"

#include "rows/grid.h"

enum { TILE, THREADS, WIDTH, FILL, PARTS = FILL }; /* the parameters */

enum {
    BANKS = 32,
    SECTOR = 32,
    LINE = 128,
    MOST_PADDING = 3 * KD_VEC_BYTES, /* of a run in shared memory, and of a tile */
    MAX_PARTS = 2048,
    MOST_WHOLE_BYTES = 64 << 10 /* below which run_pitch_inverse is exact for any pitch */
};

#define TILE_PARAM(most) \
    {"tile", "KiB of a tile; AMD has room for 11 to 15", 1, most, 16, CANDIDATES(8, 16, 32)}
#define THREADS_PARAM {"threads", "workgroup size" ROUNDED, 64, KD_SWEEP_THREADS, 256, CANDIDATES(128, 256)}
#define WIDTH_PARAM \
    {"width", "bytes of a tile along inner" ROUNDED, SECTOR, 1024, LINE, CANDIDATES(64, 128, 256)}

const kd_param_info kd_whole_tile_params[2] = {TILE_PARAM(48), THREADS_PARAM};

const kd_param_info kd_stream_tile_params[4] = {
    TILE_PARAM(96),
    THREADS_PARAM,
    WIDTH_PARAM,
    {"fill", "threads per compute unit to reach by splitting rows; 0 never splits", 0, 8192, USUAL_FILL,
     CANDIDATES(0, 1024)}};

const kd_param_info kd_cluster_tile_params[4] = {TILE_PARAM(96),
                                                 THREADS_PARAM,
                                                 WIDTH_PARAM,
                                                 {"parts",
                                                  "most workgroups on a row; a small card takes 8 at most", 1,
                                                  KD_MAX_CLUSTER, KD_MAX_CLUSTER, CANDIDATES(8, 16)}};

static bool on_amd(const kd_request *request) {
    return !(request->target->features & KD_ON_SM80);
}

static int64_t round_up(int64_t value, int64_t step) {
    return kd_ceil_div(value, step) * step;
}

static int64_t power_below(int64_t value) {
    return power_above(value + 1) / 2;
}

static int64_t threads_of(const kd_request *request) {
    return power_above(request->params[THREADS]);
}

/* The shared memory that runs may take beside so many partials. */
static int64_t room_for_runs(const kd_request *request, int64_t partials) {
    int64_t all = on_amd(request) ? KD_STATIC_TILE_BYTES : KD_DYNAMIC_TILE_BYTES;
    return all - MOST_PADDING - partials * (int64_t)sizeof(kd_row_partial);
}

/* The least that keeps each run's offset from 16 bytes, with no vector shared between two. If `staggered`,
 * neighbouring runs also start in different banks. */
static int64_t pitch_for(const kd_slabs *x, int64_t length, int64_t stride, bool staggered) {
    int64_t least = x->aligned ? round_up(length, KD_VEC_BYTES) : length + KD_VEC_BYTES - 1;
    int64_t pitch = least + (x->aligned ? 0 : (stride - least) & (KD_VEC_BYTES - 1));
    return staggered ? pitch | KD_VEC_BYTES : pitch;
}

static void set_width(const kd_slabs *x, int64_t width, kd_cut *plan) {
    plan->tiling.width = width;
    plan->tiling.width_inverse = kd_ceil_div((int64_t)1 << 31, width);
    plan->tiling.col_pitch = width * x->element_bytes;
    plan->tiles = kd_ceil_div(x->slabs, plan->tiling.slabs) * kd_ceil_div(x->inner, width);
    plan->tiling.tiles_across = kd_ceil_div(x->inner, width);
}

static void set_runs(enum kd_run_kind kind, int64_t count, int64_t pitch, kd_cut *plan) {
    kd_tiling *tiling = &plan->tiling;
    tiling->run_kind = kind;
    tiling->run_pitch = pitch;
    tiling->run_pitch_inverse = kind == KD_ONE_RUN ? 0 : kd_ceil_div((int64_t)1 << 32, pitch);
    if (kind == KD_RUN_PER_COL)
        tiling->col_pitch = pitch;
    else
        tiling->slab_skip = pitch - tiling->col_pitch;
    tiling->sharers_pitch = tiling->sharers * tiling->col_pitch;
    tiling->partials_at = round_up(count * pitch, KD_VEC_BYTES) + 2 * KD_VEC_BYTES;
    plan->shared_bytes = tiling->partials_at;
}

static uint32_t vec_log2_for(const kd_slabs *x) {
    int64_t elements = KD_VEC_BYTES / x->element_bytes;
    return x->inner == 1 && x->aligned && x->cols % elements == 0 ? __builtin_ctzll(elements) : 0;
}

/* Whether the lanes of a wave reach over slabs that start in the same banks. Vectors take so few reads that
 * only the worst case is worth padding. */
static bool crowds_banks(const kd_slabs *x, const kd_tiling *tiling) {
    int64_t bytes_along = x->inner * tiling->sharers * x->element_bytes << tiling->vec_log2;
    if (tiling->vec_log2)
        return x->slab_bytes % LINE == 0 && bytes_along < SECTOR;
    return x->slab_bytes % SECTOR == 0 && bytes_along < LINE / 2;
}

/* As many as the budget allows. */
static void take_slabs(const kd_request *request, const kd_slabs *x, int64_t budget, int64_t chunk_rows,
                       kd_cut *plan) {
    kd_tiling *tiling = &plan->tiling;
    int64_t length = x->cols * x->inner * x->element_bytes;
    bool staggered = crowds_banks(x, tiling);
    bool one_run = x->packed && !staggered;
    int64_t pitch = one_run ? length : pitch_for(x, length, x->slab_bytes, staggered);
    int64_t room = kd_min(kd_min(2 * budget + MOST_PADDING, MOST_WHOLE_BYTES), room_for_runs(request, 0));
    int64_t rows = kd_min(budget / length, room / pitch) * x->inner;
    int64_t at_once = kd_min(tiling->threads / tiling->sharers * chunk_rows, power_below(rows));
    if (4 * x->inner <= at_once)         /* every turn is then nearly full */
        rows = rows / at_once * at_once; // NOLINT(clang-analyzer-core.DivideZero): inner is at least 1
    tiling->slabs = kd_min(rows / x->inner, x->slabs);
    set_width(x, x->inner, plan);
    set_runs(one_run ? KD_ONE_RUN : KD_RUN_PER_SLAB, tiling->slabs, pitch, plan);
}

/* The bytes along inner of a tile that has all cols: whole lines if it can. 0 if not even a sector fits. */
static int64_t widest_run(const kd_request *request, const kd_slabs *x, int64_t budget) {
    int64_t most = kd_min(budget / x->cols, room_for_runs(request, 0) / x->cols - MOST_PADDING);
    return most < SECTOR ? 0 : most < LINE ? power_below(most) : most / LINE * LINE;
}

static void take_rectangles(const kd_request *request, const kd_slabs *x, int64_t budget, kd_cut *plan) {
    int64_t most = widest_run(request, x, budget), all = x->inner * x->element_bytes;
    int64_t length = round_up(kd_ceil_div(all, kd_ceil_div(all, most)), kd_min(most, LINE));
    plan->tiling.slabs = 1;
    set_width(x, length / x->element_bytes, plan);
    set_runs(KD_RUN_PER_COL, x->cols, pitch_for(x, length, x->col_bytes, plan->tiling.sharers > 1), plan);
}

static int64_t budget_for_whole_rows(const kd_request *request) {
    return kd_min((int64_t)request->params[TILE] << 10, room_for_runs(request, 0) - MOST_PADDING);
}

static bool slab_fits(const kd_slabs *x, int64_t budget) {
    return x->cols * x->inner * x->element_bytes <= budget;
}

/* Rows whose distance is the team's length in words, times an odd number, use different banks. A thread that
 * is alone on its row stays beside its neighbour if they store results. */
static int64_t spread_for(const kd_request *request, const kd_slabs *x, const kd_tiling *tiling) {
    if (x->inner > 1 || tiling->vec_log2 || tiling->sharers >= BANKS ||
        (tiling->sharers == 1 && !kd_writes_tiles(request)))
        return 1;
    int64_t ideal = 4 * (int64_t)tiling->sharers >> __builtin_ctz(tiling->run_pitch);
    return kd_max(kd_min(ideal, tiling->threads / request->target->wave), 1);
}

static const kd_staged_depth *deepest(const kd_request *request) {
    const kd_staged_op *op = kd_staged_variant_of(request)->op;
    return &op->depths[op->depth_count - 1];
}

/* The smallest that holds the row. Where fragments may be of any length, one that leaves no thread idle. */
static int64_t team_for(const kd_request *request, const kd_slabs *x) {
    if (!deepest(request)->loops || x->cols <= deepest(request)->values)
        return power_above(kd_ceil_div(x->cols, deepest(request)->values));
    int64_t tile_rows = kd_max(budget_for_whole_rows(request) / x->element_bytes / x->cols, 1);
    return kd_min(power_above(kd_ceil_div(threads_of(request), tile_rows)), request->target->wave);
}

/* The shallowest that holds a fragment. Where an op has one that loops, the others have no teams. */
static int build_for(const kd_staged_op *op, int64_t team, int64_t values) {
    int last = op->depth_count - 1, build = op->depths[last].loops && team > 1 ? last : 0;
    while (build < last && op->depths[build].values < values)
        build++;
    return build;
}

static kd_cut cut_whole_rows(const kd_request *request, const kd_slabs *x) {
    const kd_staged_op *op = kd_staged_variant_of(request)->op;
    int64_t budget = budget_for_whole_rows(request), team = team_for(request, x);
    kd_cut plan = {{.span = x->cols,
                    .threads = threads_of(request),
                    .cols = x->cols,
                    .vec_log2 = vec_log2_for(x),
                    .sharers = team,
                    .team_log2 = __builtin_ctzll(team)},
                   .parts = 1};
    kd_tiling *tiling = &plan.tiling;
    plan.build = build_for(op, team, round_up(kd_ceil_div(x->cols, team), 1 << tiling->vec_log2));
    int64_t chunk_rows = KD_ROWS_OF_CHUNK(op->depths[plan.build].values);
    if (slab_fits(x, budget))
        take_slabs(request, x, budget, chunk_rows, &plan);
    else
        take_rectangles(request, x, budget, &plan);

    int64_t busy = kd_ceil_div((int64_t)tiling->slabs * tiling->width * team, chunk_rows);
    tiling->threads = kd_max(kd_min(tiling->threads, power_above(busy)), request->target->wave);
    tiling->teams = tiling->threads / team;
    tiling->spread_log2 = __builtin_ctzll(spread_for(request, x, tiling));
    return plan;
}

/* The threads of a launch that splits rows, with no tile yet. */
static kd_cut share_width(const kd_slabs *x, int64_t threads, int64_t width) {
    kd_cut plan = {{.span = x->cols,
                    .threads = threads,
                    .slabs = 1,
                    .cols = 1,
                    .sharers = threads / width,
                    .team_log2 = __builtin_ctzll(threads / power_above(width))},
                   .parts = 1};
    set_width(x, width, &plan);
    return plan;
}

static void add_partials(kd_cut *plan) {
    int64_t count = plan->tiling.threads + plan->tiling.width;
    plan->shared_bytes = plan->tiling.partials_at + count * (int64_t)sizeof(kd_row_partial);
}

/* A cluster that writes its rows takes the workgroups that hold them. The others fill the device. */
static int64_t parts_for(const kd_request *request, const kd_cut *plan, int64_t tiles_down) {
    int64_t units = compute_units(request);
    if (kd_staged_variant_of(request)->staging == KD_STAGE_STREAM) {
        int64_t wanted = units * request->params[FILL] / plan->tiling.threads / plan->tiles;
        return kd_max(kd_min(kd_min(wanted, tiles_down), MAX_PARTS), 1);
    }
    int64_t most = kd_min(kd_min(request->params[PARTS], largest_cluster(request)), tiles_down);
    return kd_writes_tiles(request)
               ? most
               : kd_max(kd_min(units * USUAL_FILL / plan->tiling.threads / plan->tiles, most), 1);
}

/* Into about `parts` parts, and those evenly into tiles of at most `most` cols, a multiple of `step`. */
static void share_cols(const kd_slabs *x, int64_t parts, int64_t most, int64_t step, kd_cut *plan) {
    kd_tiling *tiling = &plan->tiling;
    int64_t span = kd_ceil_div(x->cols, parts);
    tiling->span = round_up(span, span <= most ? step : KD_SPLIT_DEPTH);
    tiling->cols = round_up(kd_ceil_div(tiling->span, kd_ceil_div(tiling->span, most)), step);
    plan->parts = kd_ceil_div(x->cols, tiling->span);
    tiling->last_part = plan->parts - 1;
    for (int last = 0; last < 2; last++) {
        int64_t cols = last ? x->cols - tiling->last_part * tiling->span : tiling->span;
        tiling->steps[last] = kd_ceil_div(cols, tiling->cols);
        tiling->end_cols[last] = (cols - 1) % tiling->cols + 1;
    }
}

static kd_cut cut_split_rows(const kd_request *request, const kd_slabs *x) {
    int64_t threads = threads_of(request), wanted = power_above(request->params[WIDTH]) / x->element_bytes;
    bool one_run = x->inner <= kd_min(x->aligned ? wanted : 2 * wanted, threads);
    kd_cut plan = share_width(x, threads, one_run ? x->inner : kd_min(wanted, threads));
    kd_tiling *tiling = &plan.tiling;
    tiling->vec_log2 = vec_log2_for(x);

    int64_t length = tiling->width * x->element_bytes;
    int64_t pitch = one_run ? length : pitch_for(x, length, x->col_bytes, false);
    /* The parts must not depend on a stride, since the workspace was sized from the keys. */
    int64_t largest_pitch = one_run || x->aligned ? pitch : length + 2 * (KD_VEC_BYTES - 1);
    int64_t most = kd_min(((int64_t)request->params[TILE] << 10) / length,
                          room_for_runs(request, threads + tiling->width) / largest_pitch);
    int64_t chunk = (int64_t)tiling->sharers * KD_SPLIT_DEPTH; /* the cols that all threads take at once */
    int64_t step = most >= chunk ? chunk : power_below(kd_max(most, 1));
    most = kd_max(most / step, 1) * step;

    share_cols(x, parts_for(request, &plan, kd_ceil_div(x->cols, most)), most, step, &plan);
    if (one_run)
        set_runs(KD_ONE_RUN, 1, tiling->cols * pitch, &plan);
    else
        set_runs(KD_RUN_PER_COL, tiling->cols, pitch, &plan);
    add_partials(&plan);
    if (kd_staged_variant_of(request)->staging == KD_STAGE_CLUSTER)
        tiling->cluster = plan.parts;
    return plan;
}

const char *kd_decline_whole_rows(const kd_request *request, const kd_slabs *x) {
    if (!deepest(request)->loops && x->cols > (int64_t)deepest(request)->values * request->target->wave)
        return "cannot hold so long a row in a wave's registers";
    int64_t budget = budget_for_whole_rows(request);
    return slab_fits(x, budget) || widest_run(request, x, budget) ? NULL
                                                                  : "cannot hold so long a row in a tile";
}

kd_cut kd_cut_tiles(const kd_request *request, const kd_slabs *x) {
    return kd_staged_variant_of(request)->staging == KD_STAGE_WHOLE ? cut_whole_rows(request, x)
                                                                    : cut_split_rows(request, x);
}

kd_cut kd_cut_merge(const kd_slabs *x, int64_t parts) {
    int64_t width = kd_max(KD_SWEEP_THREADS / power_above(parts), 1);
    kd_cut merge = share_width(x, KD_SWEEP_THREADS, kd_min(width, x->inner));
    add_partials(&merge);
    return merge;
}
