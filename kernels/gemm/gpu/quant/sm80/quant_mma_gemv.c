/* gemm_quant's GEMV on NVIDIA's tensor cores. As on dot4, a lane unpacks whole groups and keeps their scales.
 * An MMA adds over the four lanes that hold a row's four groups, so its other operand is block diagonal:
 * columns 2 q and 2 q + 1 hold group q of two rows of a, and zeros elsewhere. Each lane then gets the sums of
 * its own groups, and nothing passes through shared memory. */
#include "arch/nvidia_matrix.h"
#include "gemm/gpu/quant/gemv.h"

enum { GROUPS = KD_MMA_GEMV_LANES };

/* Of one part of the lane's groups in two rows of weights, each with two rows of a. Without weights, the sums
 * of a's codes. */
KD_INLINE kd_f32x4 products_of(int parts, int part, const uint32_t *a, const kd_group *weights) {
    kd_i32x4 sums = (int32_t)kd_bits_of(KD_MAGIC);
    KD_EACH (i, KD_GROUP_WORDS / 2 / parts) {
        const int word = part * KD_GROUP_WORDS / parts + 2 * i;
        const kd_i32x4 rows = weights ? (kd_i32x4){weights[0].codes[word], weights[1].codes[word],
                                                   weights[0].codes[word + 1], weights[1].codes[word + 1]}
                                      : KD_BYTE_ONES;
        sums = kd_mma_sync(rows, (kd_i32x2){a[word], a[word + 1]}, sums);
    }
    return (kd_f32x4)sums - KD_MAGIC;
}

/* Adds the lane's groups times rows `m` and `m + 1` of a to those rows' sums. */
KD_INLINE void multiply_pair(gemv_variant v, const kd_quant_inputs *in, uint32_t m, uint32_t group, bool adds,
                             const kd_group *weights, float (*acc)[MOST_ROWS]) {
    const int traits = kd_traits_of(v.decoder), parts = KD_QUANT_PARTS(traits);
    const uint32_t column = kd_lane() / GROUPS;
    uint32_t codes[KD_GROUP_WORDS] = {0};
    if (column / 2 == kd_lane() % GROUPS)
        load_codes(in, false, m + column % 2, group, codes);
    const float scales[2] = {load_scale(in, false, m, group), load_scale(in, false, m + 1, group)};
    kd_f32x4 code_sums[2];
    KD_EACH (part, traits & KD_MINIMUM ? parts : 0)
        code_sums[part] = products_of(parts, part, codes, NULL).xyxy;
    KD_EACH (tile, v.rows / 2) {
        const kd_group *two = &weights[2 * tile];
        kd_f32x4 sums = -0.0f;
        KD_EACH (part, parts) {
            sums = kd_fma_vec4(products_of(parts, part, codes, two),
                               (kd_f32x2){two[0].scale[part], two[1].scale[part]}.xxyy, sums);
            if (traits & KD_MINIMUM)
                sums = kd_fma_vec4(code_sums[part],
                                   (kd_f32x2){two[0].minimum[part], two[1].minimum[part]}.xxyy, sums);
        }
        KD_EACH (i, 4) {
            float *sum = &acc[i % 2][2 * tile + i / 2];
            *sum = adds ? __builtin_fmaf(sums[i], scales[i % 2], *sum) : *sum;
        }
    }
}

KD_INLINE void mma_gemv(const kd_gemm_grid_args *args, gemv_variant v, KD_LOCAL float *partials) {
    const kd_gemm_work *work = &args->work;
    const gemv_share share = share_of(v, args);
    const kd_quant_inputs in = kd_quant_inputs_of(work);
    uint32_t first[MOST_ROWS];
    KD_EACH (i, v.rows)
        first[i] = kd_first_group(work, share.wave_n + row_in_wave(v, i));
    prefetch_weights(v, args, share);
    kd_pdl_sync();

    /* All lanes take part in an MMA, so those past the end repeat the last group, and add nothing. */
    const uint32_t own = kd_lane() % GROUPS, last = in.groups - 1;
    float acc[MOST_M][MOST_ROWS] = {0};
    kd_packed_group packed[MOST_ROWS];
    KD_EACH (i, v.rows)
        packed[i] = kd_load_weights(v.decoder, &in, first[i], kd_min_u32(share.first_group + own, last));
    KD_ROLLED
    for (uint32_t at = share.first_group; at <= last; at += share.step) {
        const uint32_t group = kd_min_u32(at + own, last);
        const uint32_t m = kd_opaque(share.m); /* else the address of each row of a keeps two registers */
        kd_group weights[MOST_ROWS];
        KD_EACH (i, v.rows)
            weights[i] = kd_unpack_group(v.decoder, packed[i], kd_group_in_row(first[i], group));
        KD_EACH (pair, v.m / 2) {
            multiply_pair(v, &in, m + 2 * pair, group, at + own <= last, weights, &acc[2 * pair]);
            /* Loads return in order, so the next weights must not hold up the first rows of a. */
            KD_EACH (i, pair == 0 ? v.rows : 0)
                packed[i] = kd_load_weights(v.decoder, &in, first[i], kd_min_u32(group + share.step, last));
        }
    }
    finish(v, args, share, acc, partials);
}

#define KERNEL(decoder, m, rows, groups) \
    KD_GEMV(mma_gemv, decoder, m, KD_MMA_GEMV_LANES, rows, groups, mma_gemv(args, v, partials))
#define DEFINE(m, decoders, rows, groups) decoders(KERNEL, m, rows, groups)
KD_QUANT_MMA_GEMV_VARIANTS(DEFINE)
