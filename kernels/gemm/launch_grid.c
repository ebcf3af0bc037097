#include "gemm/launch_grid.h"

#include "gemm/launch.h"
#include "gemm/zero_point.h"

enum {
    VEC4 = 4,
    BAND_BYTES = 32 << 20,
    GRID_BATCH_DIMS = 2,
    MAX_GRID_YZ = 65535,
    MAX_GRID_X = 1 << 22 /* with 512 threads, half of what a launch may have */
};

#define MAX_SPAN (INT64_C(1) << 31)

static const int32_t split_candidates[] = {1, 2, 4, 8, 16};

const kd_param_info kd_split_k_param = {
    .name = "split_k",
    .summary = "workgroups that share the K of one tile; above 1 it needs 4 * split_k * batch * m * n bytes "
               "of workspace, and with a zero point one more row",
    .min = 1,
    .max = 32,
    .fallback = 1,
    .candidate_count = KD_COUNT(split_candidates),
    .candidates = split_candidates};

enum kd_gemm_mode kd_mode_of(const kd_gemm_work *work) {
    return work->blocked ? KD_MODE_b32 : kd_has_zero_point(work) ? KD_MODE_zero : KD_MODE_row;
}

static int64_t split_length(const kd_gemm_tiling *tiling, int64_t k) {
    return kd_ceil_div(kd_max(k, 1), (int64_t)tiling->split_k * tiling->k) * tiling->k;
}

static int64_t split_count(const kd_gemm_tiling *tiling, int64_t k) {
    return tiling->split_k == 1 ? 1 : kd_ceil_div(kd_max(k, 1), split_length(tiling, k));
}

static uint64_t saturating_product(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static uint64_t partial_bytes_per_row(const kd_gemm_tiling *tiling, int64_t batch, int64_t n, int64_t k) {
    uint64_t splits = split_count(tiling, k), vec4_bytes = splits > 1 ? VEC4 * sizeof(int32_t) * splits : 0;
    return saturating_product(saturating_product(vec4_bytes, kd_ceil_div(n, VEC4)), batch);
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
    uint64_t rows = kd_min(key[KD_KEY_M], band_rows(tiling, per_row));
    return saturating_product(per_row, rows + tiling->has_zero_point);
}

static bool has_aligned_vec4(const kd_gemm_work *work, enum kd_gemm_operand which) {
    const kd_matrix *matrix = &work->operand[which];
    if (!matrix->view.data)
        return true;
    int64_t steps = matrix->row;
    for (int d = 0; d < work->batch_rank; d++)
        steps |= work->batch_dim[d].stride[which];
    uintptr_t vec4_bytes = (uintptr_t)matrix->view.element_bytes * VEC4;
    return matrix->col == 1 && steps % VEC4 == 0 && ((uintptr_t)matrix->view.data & (vec4_bytes - 1)) == 0;
}

kd_gemm_grid_args kd_gemm_grid_args_of(const kd_job *job, const kd_gemm_tiling *tiling,
                                       const kd_gemm_work *work) {
    uint32_t splits = split_count(tiling, work->k);
    kd_gemm_grid_args args = {
        .partials = {splits > 1 ? job->workspace : NULL, splits, kd_ceil_div(work->n, VEC4) * VEC4},
        .tiles_m = kd_ceil_div(work->m, tiling->m),
        .tiles_n = kd_ceil_div(work->n, tiling->n),
        .split_length = split_length(tiling, work->k),
        .stores_vec4 = work->blend.beta == 0 && work->operand[KD_GEMM_C].view.dtype != KD_I8 &&
                       has_aligned_vec4(work, KD_GEMM_C) && has_aligned_vec4(work, KD_GEMM_RESIDUAL),
        .k_waves_log2 = tiling->k_waves_log2,
        .work = *work};
    kd_fold_alpha_into_act(&args.work);
    for (int d = 0; d < GRID_BATCH_DIMS; d++)
        if (d >= work->batch_rank)
            args.work.batch_dim[d] = (kd_batch_dim){.size = 1};
    return args;
}

static kd_grid grid_of(const kd_gemm_grid_args *args, int64_t groups, int threads) {
    const kd_batch_dim *dims = args->work.batch_dim;
    return (kd_grid){.x = groups, .y = dims[0].size, .z = dims[1].size, .threads = threads, .pdl = true};
}

static kd_status launch_grid(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work) {
    kd_gemm_grid_args args = kd_gemm_grid_args_of(job, tiling, work);
    int64_t groups = (int64_t)args.tiles_m * args.tiles_n * args.partials.splits;
    kd_grid grid = grid_of(&args, groups, tiling->threads);
    grid.shared_bytes = tiling->shared_bytes;
    KD_TRY(kd_launch(job, tiling->entry, grid, &args));
    if (!args.partials.data)
        return KD_OK;
    groups = kd_ceil_div(work->m * args.partials.pitch / VEC4, KD_REDUCE_THREADS);
    return kd_launch(job, kd_mode_of(work), grid_of(&args, groups, KD_REDUCE_THREADS), &args);
}

/* How much of an axis one grid can take, once the axes after it fit. */
static int64_t limit_along(const kd_gemm_tiling *tiling, const kd_gemm_work *work, int axis) {
    if (axis >= 0)
        return axis < GRID_BATCH_DIMS ? MAX_GRID_YZ : 1;
    int64_t stride = work->operand[axis == KD_AXIS_M ? KD_GEMM_A : KD_GEMM_B].row;
    int64_t tiles = MAX_GRID_X / tiling->split_k;
    int64_t high = tiling->one_tile_high ? 1 : tiles / kd_ceil_div(work->n, tiling->n);
    int64_t in_grid = axis == KD_AXIS_M ? high * tiling->m : tiles * tiling->n;
    if (axis == KD_AXIS_M && tiling->in_bands)
        in_grid =
            kd_min(in_grid, band_rows(tiling, partial_bytes_per_row(tiling, work->batch, work->n, work->k)));
    return kd_min(in_grid, kd_ceil_div(MAX_SPAN, kd_max(stride, 1)));
}

/* Cuts the work until one grid takes it, along `axis` and those before it. */
static kd_status launch_slices(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work,
                               int axis) {
    if (axis < KD_AXIS_M)
        return launch_grid(job, tiling, work);
    int64_t size = axis == KD_AXIS_M ? work->m : axis == KD_AXIS_N ? work->n : work->batch_dim[axis].size;
    int64_t limit = size > 1 ? limit_along(tiling, work, axis) : 1;
    if (size <= limit)
        return launch_slices(job, tiling, work, axis - 1);
    for (int64_t first = 0; first < size; first += limit) {
        kd_gemm_work slice = *work;
        int64_t *length = axis == KD_AXIS_M   ? &slice.m
                          : axis == KD_AXIS_N ? &slice.n
                                              : &slice.batch_dim[axis].size;
        *length = kd_min(limit, size - first);
        kd_skip_along(work, axis, first, slice.operand);
        KD_TRY(launch_slices(job, tiling, &slice, axis - 1));
    }
    return KD_OK;
}

kd_status kd_launch_tiles(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work) {
    return launch_slices(job, tiling, work, work->batch_rank - 1);
}

const char *kd_decline_on_tensor_cores(const int64_t *key) {
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    if (key[KD_KEY_DTYPE] != KD_I8)
        return "needs dtype=i8";
    if (key[KD_KEY_A_ZERO] != KD_ZERO_NONE && key[KD_KEY_A_ZERO] != KD_ZERO_SUMMED)
        return "takes a_zero only with b_sum and row scales";
    return key[KD_KEY_K] ? NULL : "needs k > 0";
}
