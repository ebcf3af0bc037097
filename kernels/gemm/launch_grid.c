#include "gemm/launch_grid.h"

#include "kernel.h"

enum {
    QUAD = 4,
    BAND_BYTES = 32 << 20,
    GRID_BATCH_DIMS = 2,
    MAX_GRID_YZ = 65535,
    MAX_GRID_X = 1 << 22 /* with 512 threads, half of what a launch may have */
};

#define MAX_SPAN (INT64_C(1) << 31)

static const int32_t split_candidates[] = {1, 2, 4, 8, 16};

const kd_param_info kd_split_k_param = {
    .name = "split_k",
    .summary = "workgroups that share the K of one tile; above 1 it "
               "needs 4 * split_k * batch * m * n bytes of workspace, and one more row with a zero point",
    .min = 1,
    .max = 32,
    .fallback = 1,
    .candidate_count = sizeof split_candidates / sizeof *split_candidates,
    .candidates = split_candidates};

static int64_t split_length(const kd_gemm_tiling *tiling, int64_t k) {
    return kd_ceil_div(kd_max(k, 1), (int64_t)tiling->split_k * tiling->depth) * tiling->depth;
}

static int64_t split_count(const kd_gemm_tiling *tiling, int64_t k) {
    return tiling->split_k == 1 ? 1 : kd_ceil_div(kd_max(k, 1), split_length(tiling, k));
}

static uint64_t saturating_product(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static uint64_t partial_bytes_per_row(const kd_gemm_tiling *tiling, int64_t batch, int64_t n, int64_t k) {
    uint64_t splits = split_count(tiling, k), quad_bytes = splits > 1 ? QUAD * sizeof(int32_t) * splits : 0;
    return saturating_product(saturating_product(quad_bytes, kd_ceil_div(n, QUAD)), batch);
}

/* The rows whose partial sums are kept at one time. */
static int64_t band_rows(const kd_gemm_tiling *tiling, uint64_t bytes_per_row) {
    if (!tiling->in_bands || !bytes_per_row)
        return INT64_MAX;
    return kd_max((int64_t)(BAND_BYTES / bytes_per_row) / tiling->m, 1) * tiling->m;
}

uint64_t kd_split_k_bytes(const kd_gemm_tiling *tiling, const kd_problem *problem) {
    const int64_t *key = problem->key;
    uint64_t per_row = partial_bytes_per_row(tiling, key[KD_KEY_BATCH], key[KD_KEY_N], key[KD_KEY_K]);
    bool has_b_sums = key[KD_KEY_DTYPE] == KD_U8 || key[KD_KEY_A_ZERO] != KD_ZERO_NONE;
    return saturating_product(per_row,
                              (uint64_t)kd_min(key[KD_KEY_M], band_rows(tiling, per_row)) + has_b_sums);
}

static bool has_aligned_quads(const kd_gemm_work *work, enum kd_gemm_operand which) {
    const kd_matrix *matrix = &work->operand[which];
    if (!matrix->view.data)
        return true;
    int64_t steps = matrix->row;
    for (int d = 0; d < work->batch_rank; d++)
        steps |= work->batch_dim[d].stride[which];
    uintptr_t quad_bytes = (uintptr_t)matrix->view.element_bytes * QUAD;
    return matrix->col == 1 && steps % QUAD == 0 && ((uintptr_t)matrix->view.data & (quad_bytes - 1)) == 0;
}

kd_gemm_grid_args kd_gemm_grid_args_of(const kd_job *job, const kd_gemm_tiling *tiling,
                                       const kd_gemm_work *work) {
    uint32_t splits = split_count(tiling, work->k);
    kd_gemm_grid_args args = {
        .partials = {splits > 1 ? job->workspace : NULL, splits, kd_ceil_div(work->n, QUAD) * QUAD},
        .tiles_m = kd_ceil_div(work->m, tiling->m),
        .tiles_n = kd_ceil_div(work->n, tiling->n),
        .split_length = split_length(tiling, work->k),
        .stores_quads = work->blend.beta == 0 && work->operand[KD_GEMM_C].view.dtype != KD_I8 &&
                        has_aligned_quads(work, KD_GEMM_C) && has_aligned_quads(work, KD_GEMM_RESIDUAL),
        .work = *work};
    for (int d = 0; d < GRID_BATCH_DIMS; d++)
        if (d >= work->batch_rank)
            args.work.batch_dim[d] = (kd_batch_dim){.size = 1};
    return args;
}

static kd_grid grid_of(const kd_gemm_grid_args *args, int64_t groups, int threads) {
    const kd_batch_dim *dims = args->work.batch_dim;
    return (kd_grid){.x = groups, .y = dims[0].size, .z = dims[1].size, .threads = threads, .pdl = true};
}

static kd_status join_splits(const kd_job *job, int join_entry, const kd_gemm_grid_args *args) {
    int64_t quads = args->work.m * args->partials.pitch / QUAD;
    return kd_launch(job, join_entry, grid_of(args, kd_ceil_div(quads, KD_JOIN_THREADS), KD_JOIN_THREADS),
                     args);
}

static kd_status launch_grid(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work) {
    kd_gemm_grid_args args = kd_gemm_grid_args_of(job, tiling, work);
    int64_t groups = (int64_t)args.tiles_m * args.tiles_n * args.partials.splits;
    KD_TRY(kd_launch(job, tiling->entry, grid_of(&args, groups, tiling->threads), &args));
    return args.partials.sums ? join_splits(job, tiling->join_entry, &args) : KD_OK;
}

/* Too large a call is cut along one of these: m, n, or batch dimension `axis`. */
enum { AXIS_M = -2, AXIS_N = -1 };

static int64_t *size_along(kd_gemm_work *work, int axis) {
    return axis == AXIS_M ? &work->m : axis == AXIS_N ? &work->n : &work->batch_dim[axis].size;
}

static int64_t stride_along(const kd_gemm_work *work, int axis, enum kd_gemm_operand which) {
    const kd_matrix *matrix = &work->operand[which];
    if (axis >= 0)
        return work->batch_dim[axis].stride[which];
    if (which == KD_GEMM_C || which == KD_GEMM_RESIDUAL)
        return axis == AXIS_M ? matrix->row : matrix->col;
    bool goes_with_m = which == KD_GEMM_A || which == KD_GEMM_A_SCALE || which == KD_GEMM_A_ZERO;
    return goes_with_m == (axis == AXIS_M) ? matrix->row : 0;
}

/* How much of an axis one grid can take, once the axes after it fit. */
static int64_t limit_along(const kd_gemm_tiling *tiling, const kd_gemm_work *work, int axis) {
    if (axis >= 0)
        return axis < GRID_BATCH_DIMS ? MAX_GRID_YZ : 1;
    int64_t stride = work->operand[axis == AXIS_M ? KD_GEMM_A : KD_GEMM_B].row;
    int64_t tiles = MAX_GRID_X / tiling->split_k;
    int64_t high = tiling->one_tile_high ? 1 : tiles / kd_ceil_div(work->n, tiling->n);
    int64_t in_grid = axis == AXIS_M ? high * tiling->m : tiles * tiling->n;
    if (axis == AXIS_M && tiling->in_bands)
        in_grid =
            kd_min(in_grid, band_rows(tiling, partial_bytes_per_row(tiling, work->batch, work->n, work->k)));
    return kd_min(in_grid, kd_ceil_div(MAX_SPAN, kd_max(stride, 1)));
}

static kd_status launch_from(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work,
                             int axis);

static kd_status launch_in_slices(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work,
                                  int axis, int64_t limit) {
    kd_gemm_work slice = *work;
    for (int64_t first = 0, size = *size_along(&slice, axis); first < size; first += limit) {
        *size_along(&slice, axis) = kd_min(limit, size - first);
        for (int which = 0; which < KD_GEMM_OPERANDS; which++) {
            kd_view view = work->operand[which].view;
            int64_t elements = first * stride_along(work, axis, which);
            if (view.data)
                slice.operand[which].view.data =
                    view.data + (view.dtype == KD_I4 ? elements / 2 : elements * view.element_bytes);
        }
        KD_TRY(launch_from(job, tiling, &slice, axis - 1));
    }
    return KD_OK;
}

static kd_status launch_from(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work,
                             int axis) {
    for (; axis >= AXIS_M; axis--) {
        int64_t size = axis == AXIS_M ? work->m : axis == AXIS_N ? work->n : work->batch_dim[axis].size;
        int64_t limit = size > 1 ? limit_along(tiling, work, axis) : 1;
        if (size > limit)
            return launch_in_slices(job, tiling, work, axis, limit);
    }
    return launch_grid(job, tiling, work);
}

kd_status kd_launch_tiles(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work) {
    return launch_from(job, tiling, work, work->batch_rank - 1);
}
