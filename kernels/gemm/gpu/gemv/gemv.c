/* dl_gemv, for decode: a few rows of a against weights that are read once, with many loads in flight. */
#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/gemv/mainloop.h"

enum { DPP_BITS = 4, DPP_ROW = 1 << DPP_BITS }; /* the lanes that exchange values cheaply */

KD_INLINE uint32_t team_of(variant v) {
    return v.teams == 1 ? 0 : kd_readfirstlane(kd_thread() / v.lanes);
}

KD_INLINE uint32_t tile_k(variant v) {
    return v.unroll * v.lanes * chunk_length(v);
}

KD_INLINE sources sources_of(variant v, const kd_gemm_work *work) {
    return (sources){.a = kd_batch_matrix(work, KD_GEMM_A),
                     .b = kd_batch_matrix(work, KD_GEMM_B),
                     .a_scales = kd_scalars_of(work, KD_GEMM_A_SCALE),
                     .b_scales = kd_scalars_of(work, KD_GEMM_B_SCALE),
                     .first_m = team_of(v) * own_rows(v),
                     .first_n = (kd_group_x() * v.teams + team_of(v)) * ROWS,
                     .last_m = v.m == 1 ? 0 : work->m - 1,
                     .last_n = work->n - 1,
                     .flip = v.has_zero_point ? kd_sign_flip(work) : 0,
                     .sums_b = v.has_zero_point && !work->operand[KD_GEMM_B_SUM].view.data};
}

/* While the previous kernel ends, the first weights can already travel to the L2. */
KD_INLINE void prefetch(variant v, const sources *from, uint32_t length) {
    uint32_t lane = kd_thread() % v.lanes;
    if (lane < ROWS && length)
        kd_prefetch(row_of_b(v, from, lane), kd_min_u32(length, tile_k(v)) >> kd_index_shift(v.format));
    if (v.blocked && from->b_scales.data && lane_k(v) < length) {
        KD_EACH (i, scaled_rows(v))
            kd_prefetch_l2(from->b_scale_at[i]);
    }
}

/* Reduce-scatters `count` accumulators over each DPP row, into LDS as [DPP row][count]. Each butterfly halves
 * what a lane holds, so this costs three instructions an accumulator. The steps before `first_bit` are done
 * already. */
KD_INLINE void reduce_to_lds(bool floating, int32_t acc[], int count, int first_bit, KD_LOCAL int32_t *lds) {
    KD_UNROLL
    for (int bit = first_bit; bit < DPP_BITS; bit++) {
        int pairs = count >> (bit + 1);
        KD_EACH (i, MAX_ACC / 2)
            if (i < pairs)
                acc[i] = butterfly(floating, acc[2 * i], acc[2 * i + 1], bit);
        if (!pairs)
            acc[0] = add(floating, acc[0], (int32_t)kd_lane_xor(acc[0], 1 << bit));
    }
    uint32_t lane = kd_thread() % DPP_ROW;
    KD_UNROLL
    for (int i = 0; i * DPP_ROW < count; i++)
        if (lane < (uint32_t)count)
            lds[kd_thread() / DPP_ROW * count + i * DPP_ROW + lane] = acc[i];
}

KD_INLINE int32_t reduce_from_lds(variant v, bool floating, KD_LOCAL const int32_t *lds, int count,
                                  uint32_t team, uint32_t index) {
    KD_LOCAL const int32_t *partials = lds + team * (v.lanes / DPP_ROW) * count + index;
    int32_t sum = partials[0];
    KD_UNROLL
    for (int i = 1; i < v.lanes / DPP_ROW; i++)
        sum = add(floating, sum, partials[i * count]);
    return sum;
}

/* The elements from `first_k` on, which fill no chunk. */
KD_INLINE void add_residue(const sources *from, uint32_t m, uint32_t n, uint32_t first_k, uint32_t end,
                           int32_t *sum, int32_t *b_sum) {
    KD_GLOBAL const char *a = from->a.view.data + m * from->a.row, *b = from->b.view.data + n * from->b.row;
    KD_ROLLED
    for (uint32_t k = first_k; k < end; k++) {
        *sum += (int8_t)(a[k] ^ from->flip) * (int8_t)b[k];
        *b_sum += (int8_t)b[k];
    }
}

KD_INLINE void load_scalar(kd_scalars scalars, uint32_t row, kd_scalar_bits *bits) {
    KD_GLOBAL const char *at = scalars.data + row * scalars.row_bytes;
    kd_load_scalars(scalars, &at, 1, bits);
}

KD_INLINE void gemv(const kd_gemm_work *work, variant v, KD_LOCAL kd_i32x4 *lds) {
    sources from = sources_of(v, work);
    uint32_t length = work->k / KD_CHUNK_BYTES * KD_CHUNK_BYTES, step = tile_k(v);
    if (v.blocked)
        locate_scales(v, &from);
    prefetch(v, &from, length);
    kd_pdl_sync();

    /* A thread ends with one element of c at most. Its epilogue operands load early, so nothing waits for
     * them. */
    uint32_t width = v.teams * ROWS, column = kd_thread() % width;
    uint32_t m = kd_thread() / width, n = kd_group_x() * width + column;
    bool finishes = m <= from.last_m && n <= from.last_n;
    kd_scalars biases = kd_scalars_of(work, KD_GEMM_BIAS);
    kd_scalar_bits a_scale = {0}, b_scale = {0}, bias = {0};
    if (finishes)
        load_scalar(biases, n, &bias);
    if (finishes && !v.blocked) {
        load_scalar(from.a_scales, m, &a_scale);
        load_scalar(from.b_scales, n, &b_scale);
    }

    /* Workgroups start at staggered steps, for the reason that kd_k_iterator gives. */
    uint32_t steps = (length + step - 1) / step, at = v.teams > 1 && steps ? kd_group_x() % steps : 0;
    int32_t acc[MAX_ACC] = {0}, b_sums[ROWS] = {0};
    KD_ROLLED
    for (uint32_t left = steps; left; left--, at = at + 1 == steps ? 0 : at + 1)
        mainloop_step(v, &from, at * step, length, lds, acc, b_sums);

    int count = v.m * ROWS;
    KD_LOCAL int32_t *partials = (KD_LOCAL int32_t *)lds;
    KD_LOCAL int32_t *b_partials = partials + v.teams * v.lanes / DPP_ROW * count;
    if (v.teams > 1)
        kd_barrier();
    reduce_to_lds(v.blocked, acc, count, trades_halves(v), partials);
    if (from.sums_b)
        reduce_to_lds(false, b_sums, ROWS, 0, b_partials);
    kd_barrier();
    if (!finishes)
        return;

    bool raw = !v.blocked && work->operand[KD_GEMM_C].view.dtype == KD_I32;
    int32_t sum = reduce_from_lds(v, v.blocked, partials, count, column / ROWS, m * ROWS + column % ROWS);
    float scaled = kd_float_of(sum) + kd_scalar_float(biases, &bias);
    if (!v.blocked) {
        int32_t b_sum =
            from.sums_b ? reduce_from_lds(v, false, b_partials, ROWS, column / ROWS, column % ROWS) : 0;
        add_residue(&from, m, n, length, work->k, &sum, &b_sum);
        float value = (float)sum;
        if (v.has_zero_point) {
            int64_t zero = kd_i8_zero_point(work, kd_given_zero_point(work, m, 0));
            sum =
                (int32_t)kd_correct_in_64_bits(sum, zero, from.sums_b ? b_sum : kd_given_b_sum(work, n), raw);
            value = kd_float_of(sum);
        }
        scaled = kd_dequantize(value, kd_scalar_float(from.a_scales, &a_scale),
                               kd_scalar_float(from.b_scales, &b_scale), kd_scalar_float(biases, &bias));
    }
    const kd_matrix c = kd_batch_matrix(work, KD_GEMM_C);
    if (raw)
        ((KD_GLOBAL int32_t *)c.view.data)[m * c.row + n * c.col] = sum;
    else
        kd_epilogue_element(work, m, n, scaled);
}

#define GEMV(m, mode, format, lanes, teams, unroll, groups)                                                  \
    KD_KERNEL(gemm_i8_gemv_##m##_##mode##_##format, (lanes) * (teams), groups, kd_gemm_grid_args) {          \
        enum {                                                                                               \
            BLOCKED = KD_MODE_##mode == KD_MODE_b32,                                                         \
            ZERO_POINT = KD_MODE_##mode == KD_MODE_zero,                                                     \
            PARTS = 8 / KD_WEIGHT_BITS(KD_FORMAT_##format),                                                  \
            A_BYTES = (teams) > 1 ? (unroll) * (m) * (lanes) * (PARTS * KD_CHUNK_BYTES + 4 * BLOCKED) : 0,   \
            ACC_BYTES = (lanes) * (teams) / DPP_ROW * ((m) + 1) * ROWS * 4                                   \
        };                                                                                                   \
        _Static_assert((unroll) <= MAX_UNROLL && (m) / (teams) <= MAX_OWN,                                   \
                       "a thread's arrays must hold its part");                                              \
        _Static_assert(PARTS <= (BLOCKED ? 2 : 1),                                                           \
                       "a chunk has one scale at most, and a residue only as i8");                           \
        KD_SHARED kd_i32x4 lds[(A_BYTES > ACC_BYTES ? A_BYTES : ACC_BYTES) / KD_CHUNK_BYTES];                \
        gemv(&args->work, (variant){m, lanes, teams, unroll, BLOCKED, ZERO_POINT, KD_FORMAT_##format}, lds); \
    }

KD_GEMV_VARIANTS(GEMV)
