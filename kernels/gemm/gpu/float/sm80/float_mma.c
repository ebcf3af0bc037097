/* gemm_float on NVIDIA's tensor cores. Rows of b are the MMA's 16 rows, and rows of a its 8 columns.
 *
 * An f32 goes in as two tf32, which miss only its last two bits, and a 16-bit float as one. Only bf16 times
 * bf16 goes in as it is. No operand may be subnormal, since the tensor cores would align the sum to its
 * leading zeros and lose as many bits; so f16 is widened, and the others are scaled up. Where that overflows,
 * or an infinity meets a piece that is zero, the result is not finite, and is computed again in f64.
 *
 * Both sides may take K in any order that they share. So of a slab of 32, a lane has 8 neighbours, which it
 * loads straight into its fragments. */
#include "arch/nvidia_float_matrix.h"
#include "gemm/gpu/float/tile.h"

enum {
    SLAB = 32,
    SLABS = KD_FLOAT_MMA_K / SLAB, /* of a step */
    QUAD = 4,                      /* lanes that share a row */
    PANEL = 32,                    /* rows of b in two MMAs, ordered so that a lane gets a vec4 of c */
    GROUP = 8,                     /* rows of a in one MMA */
    MOST_GROUPS = 4,
    MOST_PANELS = 2
};

typedef struct variant {
    int32_t a_type, b_type;
    int groups, panels; /* of a warp */
} variant;

/* A lane's share of a slab. */
typedef struct fragments {
    kd_i32x4 a[MOST_GROUPS][2], b[MOST_PANELS][4];
} fragments;

/* Each holds two columns of c, for two of its rows. */
typedef kd_f32x4 accumulators[MOST_GROUPS][MOST_PANELS][2];

KD_INLINE int a_chunks(variant v) {
    return v.a_type == KD_F32 ? 2 : 1;
}

KD_INLINE int a_row(int group) {
    return group * GROUP + kd_lane() / QUAD;
}

KD_INLINE int b_row(int panel, int i) {
    return panel * PANEL + kd_lane() / QUAD * 4 + i;
}

KD_INLINE float prescale(int32_t dtype) {
    return dtype == KD_F32 ? 0x1p24f : dtype == KD_BF16 ? 0x1p8f : 1;
}

/* Element `i` of a lane's 8. Only an f32 has a lower piece. */
KD_INLINE int32_t tf32_of(int32_t dtype, const kd_i32x4 *chunks, int i, bool upper) {
    if (dtype != KD_F32)
        return kd_bits_of(kd_half_of(dtype, chunks[0], i) * prescale(dtype));
    float value = kd_float_of(chunks[i / 4][i % 4]) * prescale(dtype);
    uint32_t high = kd_bits_of(value) & KD_TF32_MASK;
    return upper ? high : kd_bits_of(value - kd_float_of(high));
}

/* The MMA of one pair of a lane's elements, or for bf16 times bf16, of two pairs. */
KD_INLINE kd_f32x4 mma(variant v, const kd_i32x4 a[2], const kd_i32x4 b[2], int i, bool upper, kd_f32x4 acc) {
    bool direct = v.a_type == KD_BF16;
    kd_i32x4 rows;
    kd_i32x2 columns;
    KD_EACH (j, 4)
        rows[j] = direct ? kd_scale_bf16x2(b[j % 2][2 * i + j / 2], prescale(KD_BF16))
                         : tf32_of(v.b_type, &b[j % 2], 2 * i + j / 2, true);
    KD_EACH (j, 2)
        columns[j] = direct ? kd_scale_bf16x2(a[0][2 * i + j], prescale(KD_BF16))
                            : tf32_of(v.a_type, a, 2 * i + j, upper);
    return kd_mma_float(direct ? KD_BF16 : KD_F32, rows, columns, acc);
}

/* Lower pieces first, while the sum is small, spare it enough truncations for a chain of two slabs. Both
 * pieces of a pair in turn take fewer registers, but the chain must end after each slab. */
KD_INLINE void multiply(variant v, const fragments *slab, bool lower_first, accumulators acc) {
    int tiles = 2 * v.panels, pieces = a_chunks(v), pairs = v.a_type == KD_BF16 ? 2 : 4;
    KD_EACH (turn, tiles * pieces * pairs) {
        int tile = lower_first ? turn / (pieces * pairs) : turn % tiles;
        int piece = lower_first ? turn / pairs % pieces : turn / tiles % pieces;
        int pair = lower_first ? turn % pairs : turn / (tiles * pieces);
        KD_EACH (group, v.groups) {
            kd_f32x4 *sum = &acc[group][tile / 2][tile % 2];
            *sum = mma(v, slab->a[group], &slab->b[tile / 2][tile % 2 * 2], pair, piece, *sum);
        }
    }
}

/* What rounding drops from the total starts the next chain, so the error does not grow with K. A chain has
 * at most 12 MMAs that truncate at full size, each by less than 6 * 2^-23 of the terms' magnitudes. */
KD_INLINE void end_chain(variant v, accumulators totals, accumulators acc) {
    KD_EACH (group, v.groups)
        KD_EACH (tile, 2 * v.panels) {
            kd_f32x4 *total = &totals[group][tile / 2][tile % 2], *sum = &acc[group][tile / 2][tile % 2];
            kd_f32x4 new_total = *total + *sum;
            *sum -= new_total - *total;
            *total = new_total;
        }
}

/* ---- The epilogue ---- */

/* A lane has a vec4 of c for each panel, in two rows of each group. */
KD_INLINE int c_row(int half_group) {
    return half_group / 2 * GROUP + kd_lane() % QUAD * 2 + half_group % 2;
}

KD_INLINE kd_f32x4 vec4_of(accumulators totals, int half_group, int panel) {
    const kd_f32x4 *pair = totals[half_group / 2][panel];
    return half_group % 2 ? (kd_f32x4){pair[0].y, pair[0].w, pair[1].y, pair[1].w}
                          : (kd_f32x4){pair[0].x, pair[0].z, pair[1].x, pair[1].z};
}

KD_INLINE float recompute(variant v, const kd_float_tile *tile, int row, int col) {
    kd_matrix a = tile->at.a, b = tile->at.b;
    a.view.dtype = v.a_type, b.view.dtype = v.b_type;
    double sum = 0;
    KD_ROLLED
    for (int k = 0; k < tile->k && !__builtin_isnan(sum); k++)
        sum = __builtin_fma(kd_load(a.view, row * a.row + k), kd_load(b.view, col * b.row + k), sum);
    return sum;
}

KD_INLINE kd_f32x4 unscaled(variant v, kd_f32x4 values) {
    return values * (1 / (prescale(v.a_type) * prescale(v.b_type)));
}

/* Declines, and stores nothing, unless that is one aligned store of finite values. */
KD_INLINE bool try_store_vec4(const kd_float_tile *tile, int row, int col, kd_f32x4 values) {
    kd_matrix c = tile->at.c;
    bool aligned =
        c.col == 1 && c.row % 4 == 0 && ((uintptr_t)c.view.data & (4 * c.view.element_bytes - 1)) == 0;
    if (!aligned || row >= tile->rows || col + 4 > tile->cols ||
        !__builtin_isfinite(values.x + values.y + values.z + values.w))
        return false;
    kd_store_vec4(c.view, row * c.row + col, values);
    return true;
}

KD_INLINE void store_element(variant v, const kd_float_tile *tile, int row, int col, float value) {
    kd_matrix c = tile->at.c;
    if (row < tile->rows && col < tile->cols)
        kd_store(c.view, row * c.row + col * c.col,
                 __builtin_isfinite(value) ? value : recompute(v, tile, row, col));
}

/* ---- Few rows of a: the warps share out K, and load from global memory ---- */

KD_INLINE void load_slab(variant v, const kd_float_tile *tile, uint32_t first, fragments *slab) {
    uint32_t k = first + kd_lane() % QUAD * KD_DOT_VECTOR;
    *slab = (fragments){0};
    if (k >= (uint32_t)tile->k)
        return;
    KD_EACH (i, 4)
        slab->b[0][i] = kd_load_once(kd_row_of(tile->at.b, b_row(0, i), tile->cols) + 2 * k);
    KD_EACH (group, v.groups)
        KD_EACH (i, a_chunks(v))
            slab->a[group][i] =
                kd_load_chunk(kd_row_of(tile->at.a, a_row(group), tile->rows) + 2 * a_chunks(v) * k + 16 * i);
}

KD_INLINE void prefetch_step(const kd_float_tile *tile, uint32_t k) {
    if (k < (uint32_t)tile->k)
        kd_prefetch_l2(kd_row_of(tile->at.b, kd_lane(), tile->cols) + 2 * k);
}

KD_INLINE void decode(const kd_float_grid_args *args, variant v, int warps) {
    enum { VECS = KD_FLOAT_MMA_DECODE_M * PANEL / 4 / KD_WAVE };
    KD_LOCAL kd_f32x4(*of_warp)[VECS][KD_WAVE] = (KD_LOCAL void *)kd_dynamic_shared;
    kd_float_tile tile = kd_float_tile_of(args, KD_FLOAT_MMA_DECODE_M, KD_FLOAT_MMA_DECODE_N, 1, 0);
    uint32_t first = kd_wave() * KD_FLOAT_MMA_K, stride = warps * KD_FLOAT_MMA_K;
    prefetch_step(&tile, first);
    kd_pdl_sync();
    if (tile.rows <= 0)
        return;

    accumulators totals = {0}, acc = {0};
    KD_ROLLED
    for (uint32_t k = first; k < (uint32_t)tile.k; k += stride) {
        prefetch_step(&tile, k + stride);
        KD_ROLLED
        for (int i = 0; i < SLABS; i++) {
            fragments slab;
            load_slab(v, &tile, k + i * SLAB, &slab);
            multiply(v, &slab, false, acc);
            end_chain(v, totals, acc);
        }
    }

    KD_EACH (vec, VECS)
        of_warp[kd_wave()][vec][kd_lane()] = vec4_of(totals, vec, 0);
    kd_barrier();
    if (kd_wave() >= VECS)
        return;
    kd_f32x4 sum = 0;
    KD_EACH (warp, warps)
        sum += of_warp[warp][kd_wave()][kd_lane()];
    sum = unscaled(v, sum);
    if (try_store_vec4(&tile, c_row(kd_wave()), b_row(0, 0), sum))
        return;
    KD_ROLLED
    for (int i = 0; i < 4; i++, sum = sum.yzwx)
        store_element(v, &tile, c_row(kd_wave()), b_row(0, i), sum.x);
}

/* ---- Many rows: two by two warps, and two stages in shared memory ---- */

enum {
    ROW_CHUNKS = KD_FLOAT_MMA_K / 8, /* of 16-bit elements */
    B_PITCH = ROW_CHUNKS + 1,
    B_CHUNKS = KD_FLOAT_TILE_N * B_PITCH,
    WARP_M = MOST_GROUPS * GROUP,
    WARP_N = MOST_PANELS * PANEL
};

/* With these pitches, two neighbouring quads read different banks. */
KD_INLINE int a_pitch(variant v) {
    return v.a_type == KD_F32 ? 2 * ROW_CHUNKS + 1 : ROW_CHUNKS + QUAD;
}

/* It holds b and then a. */
KD_INLINE KD_LOCAL kd_i32x4 *stage_at(uint32_t k) {
    return (KD_LOCAL kd_i32x4 *)(kd_dynamic_shared + k / KD_FLOAT_MMA_K % 2 * KD_FLOAT_MMA_STAGE_BYTES);
}

KD_INLINE void copy_rows(kd_matrix matrix, int bytes, int count, int rows, uint32_t first, uint32_t end,
                         KD_LOCAL kd_i32x4 *to, int pitch) {
    int chunks = KD_FLOAT_MMA_K * bytes / 16, per_pass = KD_FLOAT_MMA_THREADS / chunks;
    int row = kd_thread() / chunks, chunk = kd_thread() % chunks;
    uint32_t k = first + chunk * (16 / bytes);
    KD_GLOBAL const char *from = matrix.view.data + (row * matrix.row + k) * bytes;
    KD_EACH (pass, count / per_pass) {
        kd_cp_async(kd_address_of(to + (row + pass * per_pass) * pitch + chunk), from,
                    k < end && row + pass * per_pass < rows);
        from = kd_opaque_address(from + per_pass * matrix.row * bytes);
    }
}

KD_INLINE void copy_step(variant v, const kd_float_tile *tile, uint32_t k) {
    if (k >= (uint32_t)tile->k)
        return;
    copy_rows(tile->at.b, 2, KD_FLOAT_TILE_N, tile->cols, k, tile->k, stage_at(k), B_PITCH);
    copy_rows(tile->at.a, 2 * a_chunks(v), KD_FLOAT_TILE_M, tile->rows, k, tile->k, stage_at(k) + B_CHUNKS,
              a_pitch(v));
    kd_cp_async_commit();
}

KD_INLINE int warp_m(void) {
    return kd_wave() / 2 * WARP_M;
}

KD_INLINE int warp_n(void) {
    return kd_wave() % 2 * WARP_N;
}

KD_INLINE void read_slab(variant v, KD_LOCAL const kd_i32x4 *stage, int index, fragments *slab) {
    int chunk = index * QUAD + kd_lane() % QUAD;
    KD_EACH (group, v.groups)
        KD_EACH (i, a_chunks(v))
            slab->a[group][i] =
                stage[B_CHUNKS + (warp_m() + a_row(group)) * a_pitch(v) + chunk * a_chunks(v) + i];
    KD_EACH (i, 4 * v.panels)
        slab->b[i / 4][i % 4] = stage[(warp_n() + b_row(i / 4, i % 4)) * B_PITCH + chunk];
}

/* What cannot go out as a vec4 waits in shared memory for a rolled loop, which keeps the code short. */
KD_INLINE void store_tile(variant v, const kd_float_tile *tile, accumulators totals) {
    KD_LOCAL kd_f32x4(*waiting)[KD_FLOAT_MMA_THREADS] = (KD_LOCAL void *)kd_dynamic_shared;
    uint32_t left = 0;
    kd_barrier();
    KD_EACH (vec, 2 * v.groups * v.panels) {
        int row = warp_m() + c_row(vec / v.panels), col = warp_n() + b_row(vec % v.panels, 0);
        kd_f32x4 values = unscaled(v, vec4_of(totals, vec / v.panels, vec % v.panels));
        if (!try_store_vec4(tile, row, col, values) && row < tile->rows && col < tile->cols) {
            waiting[vec][kd_thread()] = values;
            left |= 1u << vec;
        }
    }
    KD_ROLLED
    for (; left; left &= left - 1) {
        int vec = __builtin_ctz(left);
        kd_f32x4 values = waiting[vec][kd_thread()];
        KD_ROLLED
        for (int i = 0; i < 4; i++, values = values.yzwx)
            store_element(v, tile, warp_m() + c_row(vec / v.panels), warp_n() + b_row(vec % v.panels, i),
                          values.x);
    }
}

KD_INLINE void prefill(const kd_float_grid_args *args, variant v) {
    kd_float_tile tile = kd_float_tile_of(args, KD_FLOAT_TILE_M, KD_FLOAT_TILE_N, 1, 0);
    kd_pdl_sync();
    if (tile.rows <= 0)
        return;

    accumulators totals = {0}, acc = {0};
    copy_step(v, &tile, 0);
    KD_ROLLED
    for (uint32_t k = 0; k < (uint32_t)tile.k; k += KD_FLOAT_MMA_K) {
        kd_cp_async_wait(0);
        kd_barrier();
        copy_step(v, &tile, k + KD_FLOAT_MMA_K);
        if (warp_m() >= tile.rows || warp_n() >= tile.cols)
            continue;
        KD_EACH (i, SLABS) {
            fragments slab;
            read_slab(v, stage_at(k), i, &slab);
            multiply(v, &slab, true, acc);
        }
        end_chain(v, totals, acc);
    }
    store_tile(v, &tile, totals);
}

#define DECODE(name, a_type, b_type, warps)                                                       \
    KD_KERNEL(mma_decode_##warps##_##name, (warps) * KD_WAVE, 16 / (warps), kd_float_grid_args) { \
        decode(args, (variant){a_type, b_type, KD_FLOAT_MMA_DECODE_M / GROUP, 1}, warps);         \
    }
KD_FLOAT_MMA_TYPES(DECODE, 4)
KD_FLOAT_MMA_TYPES(DECODE, 16)

#define PREFILL(name, a_type, b_type, ...)                                      \
    KD_KERNEL(mma_64x128_##name, KD_FLOAT_MMA_THREADS, 2, kd_float_grid_args) { \
        prefill(args, (variant){a_type, b_type, MOST_GROUPS, MOST_PANELS});     \
    }
KD_FLOAT_MMA_TYPES(PREFILL)
