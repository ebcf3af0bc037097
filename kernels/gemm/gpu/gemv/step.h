/* One step of dl_gemv along K. A thread holds a chunk of each of its rows of b, straight from memory, and
 * takes it through every row of a. */
#ifndef KD_GEMM_GPU_GEMV_STEP_H
#define KD_GEMM_GPU_GEMV_STEP_H

#include "gemm/gpu/operands.h"
#include "gemm/gpu/tiled/variants.h"

enum { ROWS = KD_GEMV_ROWS, MAX_OWN = 4, MAX_SUMS = KD_GEMV_MAX_M * ROWS };

/* Every field is a constant in each kernel. */
typedef struct gemv {
    int m, lanes, teams, unroll;
    bool blocked, packed;
} gemv;

/* What a thread needs of a for one chunk of b: 16 values, or for i4 the even and the odd ones of 32. */
typedef struct a_piece {
    kd_i32x4 values[2];
    float scale;
} a_piece;

/* The loads for one chunk along K: of the rows of b, and of this team's share of the rows of a. */
typedef struct loaded {
    kd_i32x4 b[ROWS], a[MAX_OWN][2];
    kd_term_bits b_scales[ROWS], a_scales[MAX_OWN];
} loaded;

typedef struct sources {
    kd_matrix a, b;
    kd_terms a_scales, b_scales;
    KD_GLOBAL const char *a_scale_at[MAX_OWN], *b_scale_at[ROWS]; /* the lane's first ones */
    uint32_t first_m, first_n;                                    /* of the thread's rows */
    uint32_t last_m, last_n; /* rows past these repeat them; their results are never stored */
    int32_t flip;
    bool has_zero_point, sums_b;
} sources;

KD_INLINE int chunk_length(gemv shape) {
    return KD_GEMM_CHUNK << shape.packed;
}

KD_INLINE int own_rows(gemv shape) {
    return shape.m / shape.teams;
}

/* A block of i8 spans two lanes, and must be whole before it is scaled. So the pair trades halves, after
 * which each has whole blocks of every other row of b. */
KD_INLINE bool trades_halves(gemv shape) {
    return shape.blocked && !shape.packed;
}

KD_INLINE int scaled_rows(gemv shape) {
    return trades_halves(shape) ? ROWS / 2 : ROWS;
}

/* `x + y`, for sums that may be the bits of floats. */
KD_INLINE int32_t add(bool floating, int32_t x, int32_t y) {
    return floating ? (int32_t)kd_bits_of(kd_float_of(x) + kd_float_of(y)) : x + y;
}

/* Adds over two partners, for two sums at once: the lane with `bit` clear gets `even`, and the other
 * `odd`. */
KD_INLINE int32_t fold(bool floating, int32_t even, int32_t odd, int bit) {
    bool takes_odd = kd_thread() >> bit & 1;
    return add(floating, takes_odd ? odd : even, (int32_t)kd_lane_xor(takes_odd ? even : odd, 1 << bit));
}

KD_INLINE KD_GLOBAL const char *row_of_b(gemv shape, const sources *from, uint32_t row) {
    return from->b.view.data +
           kd_min_u32(from->first_n + row, from->last_n) * (uint32_t)(from->b.row >> shape.packed);
}

KD_INLINE uint32_t lane_k(gemv shape) {
    return kd_thread() % shape.lanes * chunk_length(shape);
}

KD_INLINE KD_GLOBAL const char *lane_scale(gemv shape, kd_terms scales, uint32_t row) {
    return scales.data + row * scales.row_bytes + lane_k(shape) / KD_GEMM_BLOCK * scales.block_bytes;
}

KD_INLINE void locate_scales(gemv shape, sources *from) {
    KD_EACH (i, own_rows(shape))
        from->a_scale_at[i] = lane_scale(shape, from->a_scales, kd_min_u32(from->first_m + i, from->last_m));
    KD_EACH (i, scaled_rows(shape)) {
        uint32_t row = trades_halves(shape) ? 2 * i + kd_thread() % 2 : (uint32_t)i;
        from->b_scale_at[i] =
            lane_scale(shape, from->b_scales, kd_min_u32(from->first_n + row, from->last_n));
    }
}

KD_INLINE void load_scales(kd_terms scales, KD_GLOBAL const char *const first[], int count, uint32_t first_k,
                           kd_term_bits bits[]) {
    KD_GLOBAL const char *at[ROWS];
    KD_EACH (i, count)
        at[i] = first[i] + first_k / KD_GEMM_BLOCK * scales.block_bytes;
    kd_load_terms(scales, at, count, bits);
}

KD_INLINE void load(gemv shape, const sources *from, uint32_t first_k, loaded *to) {
    uint32_t k = first_k + lane_k(shape);
    KD_EACH (row, ROWS)
        to->b[row] = kd_load_once(row_of_b(shape, from, row) + (k >> shape.packed));
    KD_EACH (i, own_rows(shape)) {
        KD_GLOBAL const char *row =
            from->a.view.data + kd_min_u32(from->first_m + i, from->last_m) * (uint32_t)from->a.row;
        to->a[i][0] = kd_load_chunk(row + k);
        if (shape.packed)
            to->a[i][1] = kd_load_chunk(row + k + KD_GEMM_CHUNK);
    }
    if (shape.blocked) {
        load_scales(from->a_scales, from->a_scale_at, own_rows(shape), first_k, to->a_scales);
        load_scales(from->b_scales, from->b_scale_at, scaled_rows(shape), first_k, to->b_scales);
    }
}

KD_INLINE kd_i32x4 pick_bytes(kd_i32x4 first, kd_i32x4 second, uint32_t selector) {
    return (kd_i32x4){
        kd_permute_bytes(first.x, first.y, selector), kd_permute_bytes(first.z, first.w, selector),
        kd_permute_bytes(second.x, second.y, selector), kd_permute_bytes(second.z, second.w, selector)};
}

/* Sorting a to match the nibbles costs less than sorting those, which are many more. */
KD_INLINE a_piece own_piece(gemv shape, const sources *from, const loaded *in, int row) {
    const kd_i32x4 *a = in->a[row];
    if (!shape.blocked)
        return (a_piece){{a[0]}, 0};
    float scale = kd_float_term(from->a_scales, &in->a_scales[row]);
    if (!shape.packed)
        return (a_piece){{a[0]}, scale};
    return (a_piece){{pick_bytes(a[0], a[1], 0x6420), pick_bytes(a[0], a[1], 0x7531)},
                     scale / (1 << KD_I4_SHIFT)};
}

/* Shared memory holds planes of [unroll][m][lanes]: one or two of values, then one of scales. */
#define GEMV_PIECE_BYTES(weights) ((weights) == KD_GEMV_row ? 16 : (weights) == KD_GEMV_b32 ? 20 : 36)

KD_INLINE uint32_t piece_index(gemv shape, int part, uint32_t m) {
    return (part * shape.m + m) * shape.lanes + kd_thread() % shape.lanes;
}

KD_INLINE void share_piece(gemv shape, KD_LOCAL kd_i32x4 *shared, uint32_t index, a_piece piece) {
    int plane = shape.unroll * shape.m * shape.lanes;
    shared[index] = piece.values[0];
    if (shape.packed)
        shared[plane + index] = piece.values[1];
    if (shape.blocked)
        ((KD_LOCAL float *)&shared[plane << shape.packed])[index] = piece.scale;
}

KD_INLINE a_piece shared_piece(gemv shape, KD_LOCAL const kd_i32x4 *shared, uint32_t index) {
    int plane = shape.unroll * shape.m * shape.lanes;
    return (a_piece){{shared[index], shape.packed ? shared[plane + index] : 0},
                     shape.blocked ? ((KD_LOCAL const float *)&shared[plane << shape.packed])[index] : 0};
}

/* Adds one row of a's products to its sums: one for each row of b, or for each that the lane scales. */
KD_INLINE void multiply(gemv shape, const sources *from, const loaded *in, a_piece a, int32_t sums[]) {
    int32_t dots[ROWS];
    KD_EACH (row, ROWS) {
        if (shape.packed)
            dots[row] = kd_dot16(a.values[1], kd_odd_nibbles(in->b[row]),
                                 kd_dot16(a.values[0], kd_even_nibbles(in->b[row]), 0));
        else
            dots[row] = kd_dot16(a.values[0], in->b[row], shape.blocked ? 0 : sums[row]);
    }
    KD_EACH (i, scaled_rows(shape)) {
        int32_t dot = trades_halves(shape) ? fold(false, dots[2 * i], dots[2 * i + 1], 0) : dots[i];
        float b_scale = kd_float_term(from->b_scales, &in->b_scales[i]);
        sums[i] =
            shape.blocked
                ? (int32_t)kd_bits_of(kd_gemm_scaled((float)dot, a.scale, b_scale, kd_float_of(sums[i])))
                : dot;
    }
}

#endif
