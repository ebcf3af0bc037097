/* gemm_quant's GEMV on NVIDIA's tensor cores, for up to 16 rows of a. A warp takes 16 rows of weights, and
 * four groups of each in a step. A lane unpacks whole groups, as on dot4; an MMA wants each spread over four
 * lanes, so they pass through the warp's own shared memory. The rows of a go straight from global memory into
 * fragments. */
#include "arch/nvidia_matrix.h"
#include "gemm/gpu/quant/gemv.h"

enum { ROWS = 16, GROUPS = KD_MMA_GEMV_LANES, COLUMNS = 8, MOST_TILES = 2, STEPS_AHEAD = 3 };

typedef struct exchange {
    kd_i32x4 codes[ROWS][2 * GROUPS]; /* swizzled, so that neither the stores nor ldmatrix conflict */
    float floats[4][ROWS][GROUPS];    /* the scales of each part, and then the minimums */
} exchange;

/* A lane's share of a step of 8 rows of a: 8 bytes of each group of one row, and the scales of two rows. */
typedef struct fragments {
    kd_i32x2 codes[GROUPS];
    float scales[2][GROUPS];
} fragments;

KD_INLINE KD_LOCAL kd_i32x4 *chunk_at(KD_LOCAL exchange *own, uint32_t row, uint32_t chunk) {
    return &own->codes[row][chunk ^ row % 8];
}

/* With halves, each chunk is one of those. Otherwise they are the even and the odd words, since a lane then
 * loads two neighbouring words of a. */
KD_INLINE void share_group(int traits, KD_LOCAL exchange *own, uint32_t row, kd_group group) {
    const uint32_t column = kd_lane() % GROUPS, *codes = group.codes;
    const int apart = traits & KD_HALVES ? 1 : 2, second = traits & KD_HALVES ? 4 : 1;
    KD_EACH (i, 2) {
        const uint32_t *from = codes + i * second;
        *chunk_at(own, row, 2 * column + i) =
            (kd_i32x4){from[0], from[apart], from[2 * apart], from[3 * apart]};
    }
    KD_EACH (part, KD_QUANT_PARTS(traits)) {
        own->floats[part][row][column] = group.scale[part];
        if (traits & KD_MINIMUM)
            own->floats[2 + part][row][column] = group.minimum[part];
    }
}

/* Groups past the end repeat the last, with a scale of 0. */
KD_INLINE fragments load_fragments(int traits, const kd_quant_inputs *in, uint32_t m, uint32_t first,
                                   bool whole) {
    const kd_matrix a = in->a, scales = in->a_scales;
    const uint32_t last = in->groups - 1, quarter = kd_lane() % 4;
    KD_GLOBAL const char *row =
        a.view.data + kd_min_u32(m + kd_lane() / 4, in->last_m) * a.row + first * KD_GROUP_WEIGHTS;
    fragments loaded;
    KD_EACH (i, GROUPS) {
        const uint32_t group = whole ? i : kd_min_u32(first + i, last) - first;
        KD_GLOBAL const int32_t *words = (KD_GLOBAL const int32_t *)row + group * KD_GROUP_WORDS;
        loaded.codes[i] = traits & KD_HALVES ? (kd_i32x2){words[quarter], words[4 + quarter]}
                                             : ((KD_GLOBAL const kd_i32x2 *)words)[quarter];
    }
    KD_EACH (j, 2) {
        KD_GLOBAL const float *from = (KD_GLOBAL const float *)scales.view.data +
                                      kd_min_u32(m + 2 * quarter + j, in->last_m) * scales.row + first;
        const kd_f32x4 vector = whole ? *(KD_GLOBAL const kd_f32x4 *)from : 0;
        KD_EACH (i, GROUPS)
            loaded.scales[j][i] = whole ? vector[i] : first + i <= last ? from[i] : 0;
    }
    return loaded;
}

KD_INLINE kd_f32x4 part_products(int traits, int part, kd_i32x4 weights, kd_i32x2 a) {
    const int32_t magic = (int32_t)kd_bits_of(KD_MAGIC);
    return (kd_f32x4)(traits & KD_HALVES ? kd_mma_sync_16(part ? weights.hi : weights.lo, a[part], magic)
                                         : kd_mma_sync(weights, a, magic)) -
           KD_MAGIC;
}

KD_INLINE fragments load_step(int traits, const kd_quant_inputs *in, uint32_t m, uint32_t first, bool whole) {
    return whole ? load_fragments(traits, in, m, first, true) : load_fragments(traits, in, m, first, false);
}

KD_INLINE kd_f32x4 multiply(int traits, KD_LOCAL exchange *own, const fragments *a, kd_f32x4 acc) {
    KD_EACH (group, GROUPS) {
        const kd_i32x4 weights = kd_ldmatrix_x4(kd_address_of(chunk_at(own, kd_lane() % ROWS, 2 * group + kd_lane() / ROWS)));
        kd_f32x4 sum = -0.0f;
        KD_EACH (term, 4) {
            const int part = term % 2;
            const bool is_minimum = term >= 2;
            if (part >= KD_QUANT_PARTS(traits) || (is_minimum && !(traits & KD_MINIMUM)))
                continue;
            const kd_f32x2 factors = {(*(KD_LOCAL const kd_f32x4 *)own->floats[term][kd_lane() / 4])[group],
                                      (*(KD_LOCAL const kd_f32x4 *)own->floats[term][kd_lane() / 4 + 8])[group]};
            const kd_f32x4 products = part_products(traits, part, is_minimum ? KD_BYTE_ONES : weights, a->codes[group]);
            sum = kd_fma_vec4(is_minimum ? products.xyxy : products, factors.xxyy, sum);
        }
        const kd_f32x2 scales = {a->scales[0][group], a->scales[1][group]};
        acc = kd_fma_vec4(sum, scales.xyxy, acc);
    }
    return acc;
}

/* A warp has one step's loads in flight, which is too few to cover memory's latency; the L2 reads further ahead. */
KD_INLINE void prefetch_group(int decoder, const kd_quant_inputs *in, uint32_t number) {
    if (decoder >= KD_BLOCK_FORMAT_COUNT)
        return;
    const kd_block_layout layout = kd_layout_of(decoder);
    KD_EACH (which, KD_PLANES)
        if (layout.plane[which].bytes)
            kd_prefetch_l2(in->planes.plane[which] + (uint64_t)number * layout.plane[which].bytes / (layout.length / KD_GROUP_WEIGHTS));
}

KD_INLINE void mma_gemv(const kd_gemm_grid_args *args, gemv_variant v, KD_LOCAL exchange *exchanges) {
    const kd_gemm_work *work = &args->work;
    const gemv_share share = share_of(v, args);
    const kd_quant_inputs in = kd_quant_inputs_of(work);
    const kd_matrix a_scales = in.a_scales;
    const uint32_t groups = in.groups;
    const bool whole =
        (groups | (uint32_t)a_scales.row | (uint32_t)(uintptr_t)a_scales.view.data / 4) % GROUPS == 0;
    const int traits = kd_traits_of(v.decoder);
    KD_LOCAL exchange *own = &exchanges[kd_wave()];
    uint32_t first[KD_MMA_GEMV_ROWS];
    KD_EACH (i, v.rows)
        first[i] = kd_first_group(work, share.wave_n + row_in_wave(v, i));
    prefetch_weights(v, args, share);
    kd_pdl_sync();

    kd_packed_group packed[KD_MMA_GEMV_ROWS];
    kd_f32x4 acc[MOST_TILES] = {0};
    uint32_t group = kd_min_u32(share.first_group + kd_lane() % GROUPS, groups - 1);
    KD_EACH (i, v.rows)
        packed[i] = kd_load_weights(v.decoder, &in, first[i], group);
    KD_ROLLED
    for (uint32_t at = share.first_group; at < groups; at += share.step) {
        fragments a = load_step(traits, &in, share.m, at, whole);
        kd_sync_warp();
        KD_EACH (i, v.rows)
            share_group(traits, own, row_in_wave(v, i),
                        kd_unpack_group(v.decoder, packed[i], kd_group_in_row(first[i], group)));
        kd_sync_warp();
        group = kd_min_u32(group + share.step, groups - 1);
        if (at + share.step < groups) {
            KD_EACH (i, v.rows)
                packed[i] = kd_load_weights(v.decoder, &in, first[i], group);
        }
        if (group + STEPS_AHEAD * share.step < groups) {
            KD_EACH (i, v.rows)
                prefetch_group(v.decoder, &in, first[i] + group + STEPS_AHEAD * share.step);
        }
        KD_ROLLED /* to spare registers; so the accumulators take turns in the first place */
        for (int tile = 1; tile <= v.m / COLUMNS; tile++) {
            const kd_f32x4 sum = multiply(traits, own, &a, acc[0]);
            acc[0] = acc[v.m / COLUMNS - 1];
            acc[v.m / COLUMNS - 1] = sum;
            if (tile < v.m / COLUMNS)
                a = load_step(traits, &in, share.m + tile * COLUMNS, at, whole);
        }
    }

    KD_LOCAL float *partials = (KD_LOCAL float *)exchanges;
    kd_barrier();
    KD_EACH (tile, v.m / COLUMNS) {
        KD_EACH (i, 4)
            *partial_at(v, partials, kd_wave(), tile * COLUMNS + kd_lane() % 4 * 2 + i % 2,
                        row_in_wave(v, i / 2)) = acc[tile][i];
    }
    finish(v, args, share, partials);
}

#define KERNEL(decoder, m, rows, groups)                                                                  \
    KD_KERNEL(gemm_quant_mma_gemv_##m##_##decoder, KD_GEMV_THREADS, KD_TRAITS_##decoder == KD_BOTH ? 1 : (groups), \
              kd_gemm_grid_args) {                                                                        \
        KD_SHARED exchange exchanges[GEMV_WAVES];                                                         \
        _Static_assert((m) <= MOST_TILES * COLUMNS && (m) * ROWS * sizeof(float) <= sizeof(exchange),     \
                       "the sums must fit");                                                              \
        mma_gemv(args, (gemv_variant){KD_DECODER_##decoder, m, KD_MMA_GEMV_LANES, rows}, exchanges);      \
    }
#define DEFINE(m, decoders, rows, groups) decoders(KERNEL, m, rows, groups)
KD_QUANT_MMA_GEMV_VARIANTS(DEFINE)
