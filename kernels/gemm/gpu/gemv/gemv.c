/* dl_gemv, for decode: a few rows of a against weights that are read once, with many loads in flight. */
#include "gemm/gpu/gemv/step.h"

enum { MAX_UNROLL = 4, PARTNERS = 16, PARTNER_BITS = 4 };

KD_INLINE uint32_t team_of(gemv shape) {
    return shape.teams == 1 ? 0 : kd_readfirstlane(kd_thread() / shape.lanes);
}

KD_INLINE uint32_t step_length(gemv shape) {
    return shape.unroll * shape.lanes * chunk_length(shape);
}

KD_INLINE sources sources_of(gemv shape, const kd_gemm_work *work) {
    return (sources){.a = kd_operand(work, KD_GEMM_A),
                     .b = kd_operand(work, KD_GEMM_B),
                     .a_scales = kd_terms_of(work, KD_GEMM_A_SCALE),
                     .b_scales = kd_terms_of(work, KD_GEMM_B_SCALE),
                     .first_m = team_of(shape) * own_rows(shape),
                     .first_n = (kd_group_x() * shape.teams + team_of(shape)) * ROWS,
                     .last_m = shape.m == 1 ? 0 : work->m - 1,
                     .last_n = work->n - 1,
                     .flip = kd_sign_flip(work),
                     .has_zero_point = !shape.blocked && kd_has_zero_point(work),
                     .sums_b = !shape.blocked && kd_lacks_b_sums(work)};
}

/* While the previous kernel ends, the first weights can already travel to the L2. */
KD_INLINE void prefetch(gemv shape, const sources *from, uint32_t length) {
    uint32_t lane = kd_thread() % shape.lanes;
    if (lane < ROWS && length)
        kd_prefetch(row_of_b(shape, from, lane), kd_min_u32(length, step_length(shape)) >> shape.packed);
    if (shape.blocked && from->b_scales.data && lane_k(shape) < length) {
        KD_EACH (i, scaled_rows(shape))
            kd_prefetch_l2(from->b_scale_at[i]);
    }
}

KD_INLINE void exchange_a(gemv shape, const sources *from, const loaded in[], KD_LOCAL kd_i32x4 *shared) {
    kd_barrier();
    KD_EACH (part, shape.unroll) {
        KD_EACH (i, own_rows(shape))
            share_piece(shape, shared, piece_index(shape, part, from->first_m + i),
                        own_piece(shape, from, &in[part], i));
    }
    kd_barrier();
}

KD_INLINE void prepare_zero_point(gemv shape, const sources *from, loaded *in, int32_t b_sums[]) {
    KD_EACH (i, own_rows(shape))
        in->a[i][0] ^= from->flip;
    if (!from->sums_b)
        return;
    KD_EACH (row, ROWS)
        b_sums[row] = kd_dot16(in->b[row], KD_BYTE_ONES, b_sums[row]);
}

/* Chunks past `length` count as zero. */
KD_INLINE void take_step(gemv shape, const sources *from, uint32_t first_k, uint32_t length,
                         KD_LOCAL kd_i32x4 *shared, int32_t sums[], int32_t b_sums[]) {
    loaded in[MAX_UNROLL] = {0};
    KD_EACH (part, shape.unroll) {
        uint32_t k = first_k + part * shape.lanes * chunk_length(shape);
        if (k + lane_k(shape) < length)
            load(shape, from, k, &in[part]);
    }
    if (from->has_zero_point) {
        KD_EACH (part, shape.unroll)
            prepare_zero_point(shape, from, &in[part], b_sums);
    }
    if (shape.teams > 1)
        exchange_a(shape, from, in, shared);
    a_piece next = shape.teams > 1 ? shared_piece(shape, shared, piece_index(shape, 0, 0)) : (a_piece){0};
    KD_EACH (i, shape.unroll * shape.m) {
        int part = i / shape.m, m = i % shape.m;
        a_piece a = shape.teams > 1 ? next : own_piece(shape, from, &in[part], m);
        if (shape.teams > 1 && i + 1 < shape.unroll * shape.m)
            next = shared_piece(shape, shared, piece_index(shape, 0, i + 1));
        kd_sched_barrier(); /* or the scheduler reads all of a at once, and spills */
        multiply(shape, from, &in[part], a, &sums[m * scaled_rows(shape)]);
        kd_sched_barrier();
    }
}

/* Adds `count` sums over each 16 lanes, and leaves them in `shared` as [16 lanes][count]. Each fold halves
 * what a lane holds, so this costs three instructions a sum. The first `folded` bits are done already. */
KD_INLINE void leave_sums(bool floating, int32_t sums[], int count, int folded, KD_LOCAL int32_t *shared) {
    KD_UNROLL
    for (int bit = folded; bit < PARTNER_BITS; bit++) {
        int pairs = count >> (bit + 1);
        KD_EACH (i, MAX_SUMS / 2)
            if (i < pairs)
                sums[i] = fold(floating, sums[2 * i], sums[2 * i + 1], bit);
        if (!pairs)
            sums[0] = add(floating, sums[0], (int32_t)kd_lane_xor(sums[0], 1 << bit));
    }
    uint32_t lane = kd_thread() % PARTNERS;
    KD_UNROLL
    for (int i = 0; i * PARTNERS < count; i++)
        if (lane < (uint32_t)count)
            shared[kd_thread() / PARTNERS * count + i * PARTNERS + lane] = sums[i];
}

KD_INLINE int32_t gather_sum(gemv shape, bool floating, KD_LOCAL const int32_t *shared, int count,
                             uint32_t team, uint32_t index) {
    KD_LOCAL const int32_t *parts = shared + team * (shape.lanes / PARTNERS) * count + index;
    int32_t sum = parts[0];
    KD_UNROLL
    for (int i = 1; i < shape.lanes / PARTNERS; i++)
        sum = add(floating, sum, parts[i * count]);
    return sum;
}

/* The elements from `first_k` on, which fill no chunk. */
KD_INLINE void add_ragged_end(const sources *from, uint32_t m, uint32_t n, uint32_t first_k, uint32_t end,
                              int32_t *sum, int32_t *b_sum) {
    KD_GLOBAL const char *a = from->a.view.data + m * from->a.row, *b = from->b.view.data + n * from->b.row;
    KD_ROLLED
    for (uint32_t k = first_k; k < end; k++) {
        *sum += (int8_t)(a[k] ^ from->flip) * (int8_t)b[k];
        *b_sum += (int8_t)b[k];
    }
}

KD_INLINE void load_term(kd_terms terms, uint32_t row, kd_term_bits *bits) {
    KD_GLOBAL const char *at = terms.data + row * terms.row_bytes;
    kd_load_terms(terms, &at, 1, bits);
}

KD_INLINE void store(const kd_gemm_work *work, uint32_t m, uint32_t n, bool raw, int32_t sum, float scaled) {
    kd_matrix c = kd_operand(work, KD_GEMM_C), residual = kd_operand(work, KD_GEMM_RESIDUAL);
    if (raw)
        ((KD_GLOBAL int32_t *)c.view.data)[m * c.row + n * c.col] = sum;
    else
        kd_gemm_blend(work->blend, c.view, m * c.row + n * c.col, residual.view,
                      m * residual.row + n * residual.col, kd_gemm_activate(work->act, scaled));
}

KD_INLINE void gemv_kernel(const kd_gemm_work *work, gemv shape, KD_LOCAL kd_i32x4 *shared) {
    sources from = sources_of(shape, work);
    uint32_t length = work->k / KD_GEMM_CHUNK * KD_GEMM_CHUNK, step = step_length(shape);
    if (shape.blocked)
        locate_scales(shape, &from);
    prefetch(shape, &from, length);
    kd_pdl_sync();

    /* A thread ends with one element of c at most. Its terms load early, so that nothing waits for them. */
    uint32_t width = shape.teams * ROWS, column = kd_thread() % width;
    uint32_t m = kd_thread() / width, n = kd_group_x() * width + column;
    bool finishes = m <= from.last_m && n <= from.last_n;
    kd_terms biases = kd_terms_of(work, KD_GEMM_BIAS);
    kd_term_bits a_scale = {0}, b_scale = {0}, bias = {0};
    if (finishes)
        load_term(biases, n, &bias);
    if (finishes && !shape.blocked) {
        load_term(from.a_scales, m, &a_scale);
        load_term(from.b_scales, n, &b_scale);
    }

    /* Rows are often a power of two apart, so workgroups in step would queue at a few channels. */
    uint32_t steps = (length + step - 1) / step, at = shape.teams > 1 && steps ? kd_group_x() % steps : 0;
    int32_t sums[MAX_SUMS] = {0}, b_sums[ROWS] = {0};
    KD_ROLLED
    for (uint32_t left = steps; left; left--, at = at + 1 == steps ? 0 : at + 1)
        take_step(shape, &from, at * step, length, shared, sums, b_sums);

    int count = shape.m * ROWS;
    KD_LOCAL int32_t *parts = (KD_LOCAL int32_t *)shared;
    KD_LOCAL int32_t *b_parts = parts + shape.teams * shape.lanes / PARTNERS * count;
    if (shape.teams > 1)
        kd_barrier();
    leave_sums(shape.blocked, sums, count, trades_halves(shape), parts);
    if (from.sums_b)
        leave_sums(false, b_sums, ROWS, 0, b_parts);
    kd_barrier();
    if (!finishes)
        return;

    bool raw = work->operand[KD_GEMM_C].view.dtype == KD_I32;
    int32_t sum = gather_sum(shape, shape.blocked, parts, count, column / ROWS, m * ROWS + column % ROWS);
    float scaled = kd_float_of(sum) + kd_float_term(biases, &bias);
    if (!shape.blocked) {
        int32_t b_sum =
            from.sums_b ? gather_sum(shape, false, b_parts, ROWS, column / ROWS, column % ROWS) : 0;
        add_ragged_end(&from, m, n, length, work->k, &sum, &b_sum);
        float value = (float)sum;
        if (from.has_zero_point) {
            int64_t zero = kd_i8_zero_point(work, kd_given_zero_point(work, m, 0));
            sum =
                (int32_t)kd_correct_in_64_bits(sum, zero, from.sums_b ? b_sum : kd_given_b_sum(work, n), raw);
            value = kd_float_of(sum);
        }
        scaled = kd_gemm_scaled(value, kd_float_term(from.a_scales, &a_scale),
                                kd_float_term(from.b_scales, &b_scale), kd_float_term(biases, &bias));
    }
    store(work, m, n, raw, sum, scaled);
}

#define GEMV(m, weights, lanes, teams, unroll, groups)                                                  \
    KD_KERNEL(gemm_i8_gemv_##m##_##weights, (lanes) * (teams), groups, kd_gemm_grid_args) {             \
        enum {                                                                                          \
            A_BYTES = (teams) > 1 ? (unroll) * (m) * (lanes) * GEMV_PIECE_BYTES(KD_GEMV_##weights) : 0, \
            SUM_BYTES = (lanes) * (teams) / PARTNERS * ((m) + 1) * ROWS * 4                             \
        };                                                                                              \
        KD_SHARED kd_i32x4 shared[(A_BYTES > SUM_BYTES ? A_BYTES : SUM_BYTES) / KD_GEMM_CHUNK];         \
        gemv_kernel(&args->work,                                                                        \
                    (gemv){m, lanes, teams, unroll, KD_GEMV_##weights != KD_GEMV_row,                   \
                           KD_GEMV_##weights == KD_GEMV_b32_i4},                                        \
                    shared);                                                                            \
    }

KD_GEMV_VARIANTS(GEMV)
