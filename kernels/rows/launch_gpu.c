/* Chooses teams, parts and the grid for a kd_plan, and launches it. */
#include "rows/grid.h"
#include "rows/launch.h"
#include "rows/layer.h"

#include <string.h>

enum { ENTRY_B16, ENTRY_B32, ENTRY_MERGE };

/* The two parameters of each schedule. */
enum { TEAM = 0, RESIDENT_THREADS = 1, FILL = 1, WIDTH = 0, CLUSTER_THREADS = 0, PARTS = 1 };

enum {
    MAX_GRID_X = UINT32_MAX / KD_MAX_THREADS,
    MAX_PARTIALS = 1024,   /* of a row: every workgroup that writes it merges them all */
    BYTES_AHEAD = 3 << 20, /* a microsecond of an H100's memory; twice as much starts to be evicted unread */
    SHORTEST_LOOK_AHEAD = 32, /* vectors */
    COALESCED_TEAM = 4        /* 16 bytes each make a cache line */
};

#define FILL_PARAM                                                                     \
    {.name = "fill",                                                                   \
     .summary = "threads per compute unit to reach by splitting rows; 0 never splits", \
     .max = 8192,                                                                      \
     .fallback = USUAL_FILL,                                                           \
     CANDIDATES(0, 512, 1024, 2048)}

const kd_param_info kd_map_params[1] = {
    {"team", "threads on a long row" ROUNDED, 64, KD_SWEEP_THREADS, 256, CANDIDATES(64, 128, 256)},
};

const kd_param_info kd_resident_params[2] = {
    {"team", "fewest threads on a row that has work for them" ROUNDED, 1, KD_MAX_THREADS, COALESCED_TEAM,
     CANDIDATES(1, 2, 4, 64)},
    {"threads", "workgroup size where rows need less" ROUNDED, 64, KD_MAX_THREADS, 256, CANDIDATES(128, 256)},
};

const kd_param_info kd_stream_params[2] = {
    {"team", "threads on a long row" ROUNDED, 1, KD_SWEEP_THREADS, 256, CANDIDATES(32, 64, 128, 256)},
    FILL_PARAM,
};

const kd_param_info kd_cluster_params[2] = {
    {"threads", "smallest workgroup" ROUNDED, 64, KD_MAX_THREADS, 128, CANDIDATES(64, 128, 256)},
    {"parts", "most workgroups on a row; a small card takes 8 at most", 1, KD_MAX_CLUSTER, KD_MAX_CLUSTER,
     CANDIDATES(8, 16)},
};

const kd_param_info kd_tile_params[2] = {
    {"width", "threads side by side along inner, at most a wave" ROUNDED, 1, 64, 32, CANDIDATES(16, 32, 64)},
    FILL_PARAM,
};

/* A kd_plan in plain numbers. */
typedef struct partition {
    int64_t rows;        /* counting a vector's rows as one */
    int64_t vec_cols;    /* the columns that a vector covers */
    int64_t vecs, depth; /* of a row, and of a chunk */
    int64_t team, stride, threads, parts;
} partition;

/* A kernel that lacks the parameter, as generic does, gets `otherwise`. */
static int32_t param(const kd_request *request, int index, int32_t otherwise) {
    return index < request->kernel->param_count ? request->params[index] : otherwise;
}

static bool writes_codes(const kd_request *request) {
    return kd_row_variant_of(request)->op->has_codes && request->problem->key[KD_KEY_Q];
}

static partition unshared(const kd_request *request, kd_row_shape shape) {
    const kd_row_variant *variant = kd_row_variant_of(request);
    int64_t across = variant->schedule == KD_COLUMNS ? KD_COLUMNS_VEC : 1;
    int64_t element_bytes = request->problem->key[KD_KEY_DTYPE] == KD_F32 ? 4 : 2;
    int64_t along = variant->schedule >= KD_COLUMNS ? 1 : KD_VEC_BYTES / element_bytes;
    return (partition){.rows = kd_max(kd_div(shape.rows * shape.inner, across), 1),
                       .vec_cols = along,
                       .vecs = kd_max(kd_div(shape.cols, along), 1),
                       .depth = kd_div(variant->values, along * across),
                       .team = 1,
                       .stride = 1,
                       .threads = KD_SWEEP_THREADS,
                       .parts = 1};
}

/* The team that takes a row in one chunk each, or `fewest` threads if there is a vector for each. */
static int64_t team_for_one_chunk(const partition *share, int64_t fewest) {
    return power_above(kd_max(kd_ceil_div(share->vecs, share->depth), kd_min(fewest, share->vecs)));
}

static void share_resident(const kd_request *request, kd_row_shape shape, partition *share) {
    int64_t edges = request->problem->key[KD_KEY_LAYOUT] == KD_LAYOUT_ALIGNED
                        ? shape.cols & (share->vec_cols - 1)
                        : kd_min(shape.cols, 2 * share->vec_cols);
    share->team = kd_max(team_for_one_chunk(share, request->params[TEAM]), power_above(edges));
    share->threads =
        kd_min(power_above(request->params[RESIDENT_THREADS]), kd_row_variant_of(request)->most_threads);
}

static void share_cluster(const kd_request *request, partition *share) {
    int64_t most = kd_min(request->params[PARTS], largest_cluster(request));
    int64_t chunks = kd_ceil_div(share->vecs, share->depth);
    int64_t fewest = kd_min(request->params[CLUSTER_THREADS], kd_row_variant_of(request)->most_threads);
    share->team = share->threads = power_above(kd_max(fewest, kd_ceil_div(chunks, most)));
    share->parts = kd_ceil_div(chunks, share->team);
}

/* Teams grow from `usual` up to a workgroup, and then rows split, until there are enough threads. */
static void share_sweeps(const kd_request *request, kd_row_shape shape, int64_t usual, partition *share) {
    int32_t fill = param(request, FILL, 0);
    int64_t wanted = compute_units(request) * (fill ? fill : USUAL_FILL) / share->rows;
    int64_t enough = team_for_one_chunk(share, share->stride > 1 ? 1 : COALESCED_TEAM);
    share->team =
        kd_min(enough, kd_max(usual, kd_min(power_above(wanted), kd_div(KD_SWEEP_THREADS, share->stride))));

    int64_t chunks = kd_ceil_div(share->vecs, share->team * share->depth);
    if (shape.passes == KD_PASSES_MAP)
        share->parts = kd_min(chunks, MAX_GRID_X);
    else if (fill)
        share->parts = kd_max(kd_min(kd_min(kd_div(wanted, share->team), chunks), MAX_PARTIALS), 1);
}

static void share_tiles(const kd_request *request, kd_row_shape shape, partition *share) {
    int64_t side_by_side =
        kd_row_variant_of(request)->schedule == KD_COLUMNS ? shape.inner / KD_COLUMNS_VEC : shape.inner;
    int64_t width = kd_min(param(request, WIDTH, kd_tile_params[WIDTH].fallback), request->target->wave);
    share->stride = power_above(kd_min(side_by_side, width));
    share_sweeps(request, shape, request->target->wave / share->stride, share);
}

static partition share_out(const kd_request *request, kd_row_shape shape) {
    partition share = unshared(request, shape);
    switch (kd_row_variant_of(request)->schedule) {
    case KD_RESIDENT: share_resident(request, shape, &share); break;
    case KD_CLUSTER: share_cluster(request, &share); break;
    case KD_MAP:
    case KD_STREAM: share_sweeps(request, shape, power_above(request->params[TEAM]), &share); break;
    default: share_tiles(request, shape, &share);
    }
    if (writes_codes(request)) /* one round of the team covers a block */
        share.team = kd_max(share.team, kd_div(KD_CODE_BLOCK, share.vec_cols));
    return share;
}

/* Whole rounds of the team, so that all its threads have the same work. */
static int64_t vecs_per_part(const partition *share) {
    return kd_ceil_div(kd_ceil_div(share->vecs, share->parts), share->team) * share->team;
}

static bool meets_in_workspace(const kd_request *request, kd_row_shape shape, const partition *share) {
    return share->parts > 1 && shape.passes != KD_PASSES_MAP &&
           kd_row_variant_of(request)->schedule != KD_CLUSTER;
}

/* Flattened, because passing its small structs through memory would cost each call 25 ns. */
__attribute__((flatten)) const char *kd_decline_gpu_rows(const kd_request *request,
                                                         uint64_t *workspace_bytes) {
    enum kd_schedule schedule = kd_row_variant_of(request)->schedule;
    const kd_row_op *op = kd_row_variant_of(request)->op;
    const char *reason = op->decline ? op->decline(request) : NULL;
    if (reason)
        return reason;
    kd_row_shape shape = kd_row_shape_of(request);
    if (schedule != KD_STRIDED && request->problem->key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs a dense layout";
    if (schedule < KD_COLUMNS && shape.inner > 1)
        return "needs inner = 1";
    bool needs_aligned = schedule == KD_COLUMNS || op->needs_aligned || writes_codes(request);
    if (needs_aligned && request->problem->key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs an aligned layout";
    if (schedule == KD_COLUMNS && shape.inner % KD_COLUMNS_VEC)
        return "needs inner to be a multiple of 4";
    if (schedule == KD_MAP) { /* it holds no row and needs no workspace, however the work is shared */
        int64_t per_workgroup = (int64_t)kd_row_variant_of(request)->values * request->params[TEAM];
        return shape.rows * shape.cols < MAX_GRID_X * per_workgroup ? NULL : "would need too many workgroups";
    }

    partition share = share_out(request, shape);
    if (kd_holds_row(schedule) && share.team > kd_row_variant_of(request)->most_threads)
        return "cannot hold so long a row in registers";
    if (meets_in_workspace(request, shape, &share))
        *workspace_bytes = (uint64_t)(shape.rows * shape.inner * share.parts) * sizeof(kd_row_partial);
    return NULL;
}

/* Few rows get small workgroups, so that they reach more compute units. */
static int64_t workgroup_size(const kd_request *request, const partition *share) {
    int64_t per_unit = kd_min(share->rows, INT32_MAX) * share->team / compute_units(request);
    int64_t threads = kd_min(share->threads, power_above(per_unit * kd_min(share->parts, KD_MAX_THREADS)));
    return kd_max(threads, kd_max(share->team * share->stride, request->target->wave));
}

static kd_status launch(const kd_job *job, int entry, const partition *share, uint32_t phases,
                        kd_plan *call) {
    int64_t threads = workgroup_size(&job->request, share), part_vecs = vecs_per_part(share);
    int64_t groups = kd_ceil_div(share->rows, threads / share->team);
    int64_t layers = kd_ceil_div(groups, MAX_GRID_Y);
    call->span = part_vecs * share->vec_cols;
    call->teams = threads / share->team;
    call->team_size_log2 = __builtin_ctzll(share->team);
    call->team_stride_log2 = __builtin_ctzll(share->stride);
    call->groups_y = kd_ceil_div(groups, layers);
    call->phases = phases;
    call->first_parts = compute_units(&job->request) * USUAL_FILL / threads;
    call->first_groups = kd_ceil_div(call->first_parts, share->parts);

    kd_grid grid = {.x = share->parts, .y = call->groups_y, .z = layers, .threads = threads, .pdl = true};
    if (kd_row_variant_of(&job->request)->schedule == KD_CLUSTER)
        grid.cluster = share->parts;
    return kd_launch(job, entry, grid, call);
}

static kd_status merge_parts(const kd_job *job, kd_plan *call) {
    partition share = {.rows = call->rows,
                       .vec_cols = 1,
                       .vecs = 1,
                       .team = kd_min(power_above(call->partial_count), KD_SWEEP_THREADS),
                       .stride = 1,
                       .threads = KD_SWEEP_THREADS,
                       .parts = 1};
    return launch(job, ENTRY_MERGE, &share, KD_PHASE_WRITE, call);
}

/* The work follows `call` in memory, as in KD_ROW_CALL. */
static kd_status plan_and_launch(const kd_job *job, const kd_space *space, kd_plan *call) {
    const kd_request *request = &job->request;
    kd_row_shape keyed = kd_row_shape_of(request);
    kd_row_shape shape = {space->rows.count, space->cols.count, space->inner.size, keyed.passes};
    partition share = share_out(request, shape);
    /* The workspace was sized from the keys, which for some ops do not tell of inner. */
    if (meets_in_workspace(request, shape, &share) && shape.inner != keyed.inner)
        share.parts = kd_min(share.parts, share_out(request, keyed).parts);
    share.parts = kd_ceil_div(share.vecs, vecs_per_part(&share));

    *call =
        (kd_plan){.partials = job->workspace, .rows = shape.rows * shape.inner, .partial_count = share.parts};
    call->has_edges =
        request->problem->key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED || shape.cols % share.vec_cols;
    if (space->rows.rank == 1 && share.vecs >= SHORTEST_LOOK_AHEAD)
        call->rows_ahead = kd_ceil_div(BYTES_AHEAD, share.vecs * KD_VEC_BYTES);
    const kd_row_op *op = kd_row_variant_of(request)->op;
    int entry = (op->first_entry ? op->first_entry(space) : 0) +
                (space->operand[0].dtype == KD_F32 ? ENTRY_B32 : ENTRY_B16);
    if (!meets_in_workspace(request, shape, &share))
        return launch(job, entry, &share, KD_PHASE_REDUCE | KD_PHASE_WRITE, call);
    KD_TRY(launch(job, entry, &share, KD_PHASE_REDUCE, call));
    return shape.passes == KD_PASSES_REDUCE ? merge_parts(job, call)
                                            : launch(job, entry, &share, KD_PHASE_WRITE, call);
}

kd_status kd_launch_gpu_rows(const kd_job *job, const void *work) {
    struct {
        kd_plan plan;
        kd_row_work work;
    } call; /* too large to clear on every call */
    memcpy(&call.work, work, kd_row_variant_of(&job->request)->op->work_bytes);
    return plan_and_launch(job, &call.work.space, &call.plan);
}
