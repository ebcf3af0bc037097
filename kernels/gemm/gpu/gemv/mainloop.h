/* One step of dl_gemv's mainloop. A thread holds a chunk of each of its rows of b, straight from global
 * memory, and takes it through every row of a. */
#ifndef KD_GEMM_GPU_GEMV_MAINLOOP_H
#define KD_GEMM_GPU_GEMV_MAINLOOP_H

#include "gemm/gpu/gemv/variants.h"
#include "gemm/gpu/operands.h"

enum { ROWS = KD_GEMV_ROWS, MAX_UNROLL = 8, MAX_OWN = 8, MAX_PARTS = 4, MAX_ACC = KD_GEMV_MAX_M * ROWS };

/* Every field is a constant in each kernel. */
typedef struct variant {
    int m, lanes, teams, unroll;
    bool blocked, has_zero_point;
    enum kd_format format;
} variant;

/* What meets one chunk of b: 16 values of a for each part that the chunk unpacks into, in that order. */
typedef struct a_fragment {
    kd_i32x4 parts[MAX_PARTS];
    float scale;
} a_fragment;

/* The loads for one chunk along K: of the rows of b, and of this team's own rows of a. */
typedef struct staged {
    kd_i32x4 b[ROWS], a[MAX_OWN][MAX_PARTS];
    kd_scalar_bits b_scales[ROWS], a_scales[MAX_OWN];
} staged;

typedef struct sources {
    kd_matrix a, b;
    kd_scalars a_scales, b_scales;
    KD_GLOBAL const char *a_scale_at[MAX_OWN], *b_scale_at[ROWS]; /* the lane's first ones */
    uint32_t first_m, first_n;                                    /* of the thread's rows */
    uint32_t last_m, last_n; /* rows past these repeat them; their results are never stored */
    int32_t flip;
    bool sums_b;
} sources;

KD_INLINE int parts(variant v) {
    return kd_weights_per_byte(v.format);
}

KD_INLINE int chunk_length(variant v) {
    return KD_CHUNK_BYTES * parts(v);
}

KD_INLINE int own_rows(variant v) {
    return v.m / v.teams;
}

/* A block that spans two lanes must be whole before it is scaled. So the pair trades halves, after which each
 * has whole blocks of every other row of b. */
KD_INLINE bool trades_halves(variant v) {
    return v.blocked && chunk_length(v) < KD_GEMM_BLOCK;
}

KD_INLINE int scaled_rows(variant v) {
    return trades_halves(v) ? ROWS / 2 : ROWS;
}

/* `x + y`, for accumulators that may be the bits of floats. */
KD_INLINE int32_t add(bool floating, int32_t x, int32_t y) {
    return floating ? (int32_t)kd_bits_of(kd_float_of(x) + kd_float_of(y)) : x + y;
}

/* One butterfly step of a reduce-scatter: the lane with `bit` clear gets the pair's `even`, and the other
 * `odd`. */
KD_INLINE int32_t butterfly(bool floating, int32_t even, int32_t odd, int bit) {
    bool takes_odd = kd_thread() >> bit & 1;
    return add(floating, takes_odd ? odd : even, (int32_t)kd_lane_xor(takes_odd ? even : odd, 1 << bit));
}

KD_INLINE KD_GLOBAL const char *row_of_b(variant v, const sources *from, uint32_t row) {
    return from->b.view.data + kd_min_u32(from->first_n + row, from->last_n) *
                                   (uint32_t)(from->b.row >> kd_index_shift(v.format));
}

KD_INLINE uint32_t lane_k(variant v) {
    return kd_thread() % v.lanes * chunk_length(v);
}

KD_INLINE KD_GLOBAL const char *lane_scale(variant v, kd_scalars scales, uint32_t row) {
    return scales.data + row * scales.row_bytes + lane_k(v) / KD_GEMM_BLOCK * scales.block_bytes;
}

KD_INLINE void locate_scales(variant v, sources *from) {
    KD_EACH (i, own_rows(v))
        from->a_scale_at[i] = lane_scale(v, from->a_scales, kd_min_u32(from->first_m + i, from->last_m));
    KD_EACH (i, scaled_rows(v)) {
        uint32_t row = trades_halves(v) ? 2 * i + kd_thread() % 2 : (uint32_t)i;
        from->b_scale_at[i] = lane_scale(v, from->b_scales, kd_min_u32(from->first_n + row, from->last_n));
    }
}

KD_INLINE void load_scales(kd_scalars scales, KD_GLOBAL const char *const first[], int count,
                           uint32_t first_k, kd_scalar_bits bits[]) {
    KD_GLOBAL const char *at[MAX_OWN];
    KD_EACH (i, count)
        at[i] = first[i] + first_k / KD_GEMM_BLOCK * scales.block_bytes;
    kd_load_scalars(scales, at, count, bits);
}

KD_INLINE void load_from_global(variant v, const sources *from, uint32_t first_k, staged *to) {
    uint32_t k = first_k + lane_k(v);
    KD_EACH (row, ROWS)
        to->b[row] = kd_load_once(row_of_b(v, from, row) + (k >> kd_index_shift(v.format)));
    KD_EACH (i, own_rows(v)) {
        KD_GLOBAL const char *row =
            from->a.view.data + kd_min_u32(from->first_m + i, from->last_m) * (uint32_t)from->a.row;
        KD_EACH (part, parts(v))
            to->a[i][part] = kd_load_chunk(row + k + part * KD_CHUNK_BYTES);
    }
    if (v.blocked) {
        load_scales(from->a_scales, from->a_scale_at, own_rows(v), first_k, to->a_scales);
        load_scales(from->b_scales, from->b_scale_at, scaled_rows(v), first_k, to->b_scales);
    }
}

/* Permuting a to match the unpacked weights costs less than permuting those, which are many more. */
KD_INLINE a_fragment own_fragment(variant v, const sources *from, const staged *in, int row) {
    a_fragment a = {0};
    if (v.blocked)
        a.scale =
            kd_scalar_float(from->a_scales, &in->a_scales[row]) / (float)(1 << kd_unpack_shift(v.format));
    int32_t words[4 * MAX_PARTS];
    KD_EACH (i, 4 * parts(v))
        words[i] = in->a[row][i / 4][i % 4];
    KD_EACH (i, 4 * parts(v))
        a.parts[i / 4][i % 4] = kd_match_word(v.format, &words[i % 4 * parts(v)], i / 4);
    return a;
}

/* LDS holds planes of [unroll][m][lanes]: one for each part, and then one of scales. */
KD_INLINE uint32_t fragment_index(variant v, int chunk, uint32_t m) {
    return (chunk * v.m + m) * v.lanes + kd_thread() % v.lanes;
}

KD_INLINE void store_fragment(variant v, KD_LOCAL kd_i32x4 *lds, uint32_t index, a_fragment a) {
    int plane = v.unroll * v.m * v.lanes;
    KD_EACH (part, parts(v))
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it does not know the variant
        lds[part * plane + index] = a.parts[part];
    if (v.blocked)
        ((KD_LOCAL float *)&lds[plane * parts(v)])[index] = a.scale;
}

KD_INLINE a_fragment read_fragment(variant v, KD_LOCAL const kd_i32x4 *lds, uint32_t index) {
    int plane = v.unroll * v.m * v.lanes;
    a_fragment a = {0};
    KD_EACH (part, parts(v))
        a.parts[part] = lds[part * plane + index];
    if (v.blocked)
        a.scale = ((KD_LOCAL const float *)&lds[plane * parts(v)])[index];
    return a;
}

KD_INLINE void share_a(variant v, const sources *from, const staged in[], KD_LOCAL kd_i32x4 *lds) {
    kd_barrier();
    KD_EACH (chunk, v.unroll) {
        KD_EACH (i, own_rows(v))
            store_fragment(v, lds, fragment_index(v, chunk, from->first_m + i),
                           own_fragment(v, from, &in[chunk], i));
    }
    kd_barrier();
}

KD_INLINE void prepare_zero_point(variant v, const sources *from, staged *in, int32_t b_sums[]) {
    KD_EACH (i, own_rows(v))
        in->a[i][0] ^= from->flip;
    if (!from->sums_b)
        return;
    KD_EACH (row, ROWS)
        b_sums[row] = kd_dot16(in->b[row], KD_BYTE_ONES, b_sums[row]);
}

/* One row of a has an accumulator for each row of b, or for each that the lane scales. */
KD_INLINE void accumulate(variant v, const sources *from, const staged *in, a_fragment a, int32_t acc[]) {
    int32_t dots[ROWS];
    KD_EACH (row, ROWS) {
        dots[row] = v.blocked ? 0 : acc[row];
        KD_EACH (i, 4 * parts(v))
            dots[row] =
                kd_dot4(a.parts[i / 4][i % 4], kd_unpack_word(v.format, in->b[row][i % 4], i / 4), dots[row]);
    }
    KD_EACH (i, scaled_rows(v)) {
        int32_t dot = trades_halves(v) ? butterfly(false, dots[2 * i], dots[2 * i + 1], 0) : dots[i];
        float b_scale = kd_scalar_float(from->b_scales, &in->b_scales[i]);
        acc[i] = v.blocked
                     ? (int32_t)kd_bits_of(kd_dequantize((float)dot, a.scale, b_scale, kd_float_of(acc[i])))
                     : dot;
    }
}

/* Chunks past `length` count as zero. */
KD_INLINE void mainloop_step(variant v, const sources *from, uint32_t first_k, uint32_t length,
                             KD_LOCAL kd_i32x4 *lds, int32_t acc[], int32_t b_sums[]) {
    staged in[MAX_UNROLL];
    KD_EACH (chunk, v.unroll) {
        uint32_t k = first_k + chunk * v.lanes * chunk_length(v);
        in[chunk] = (staged){0};
        if (k + lane_k(v) < length)
            load_from_global(v, from, k, &in[chunk]);
    }
    if (v.has_zero_point) {
        KD_EACH (chunk, v.unroll)
            prepare_zero_point(v, from, &in[chunk], b_sums);
    }
    if (v.teams > 1)
        share_a(v, from, in, lds);
    a_fragment next = v.teams > 1 ? read_fragment(v, lds, fragment_index(v, 0, 0)) : (a_fragment){0};
    KD_EACH (i, v.unroll * v.m) {
        int chunk = i / v.m, m = i % v.m;
        a_fragment a = v.teams > 1 ? next : own_fragment(v, from, &in[chunk], m);
        if (v.teams > 1 && i + 1 < v.unroll * v.m)
            next = read_fragment(v, lds, fragment_index(v, 0, i + 1));
        kd_sched_barrier(); /* or the scheduler reads all of a at once, and spills */
        accumulate(v, from, &in[chunk], a, &acc[m * scaled_rows(v)]);
        kd_sched_barrier();
    }
}

#endif
