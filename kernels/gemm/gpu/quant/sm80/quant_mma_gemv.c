/* gemm_quant's GEMV on NVIDIA's tensor cores. Weights are the MMA's rows and a its columns, which come in
 * steps of 8. As on dot4, a lane loads and decodes whole groups. It passes them through its warp's own stage
 * in shared memory, from which ldmatrix deals a group to four lanes.
 *
 * The warps that take the same steps along K load and stage the rows of a in turn. */
#include "arch/nvidia_matrix.h"
#include "arch/wave.h"
#include "gemm/gpu/quant/gemv.h"

enum {
    GROUPS = KD_MMA_GEMV_LANES, /* of a row, in a step */
    CHUNKS = 2 * GROUPS,
    PASS_ROWS = KD_WAVE / GROUPS, /* what a warp loads of the weights at once, and an MMA takes of a */
    A_LOAD_ROWS = KD_WAVE / CHUNKS,
    MOST_A_PASSES = 2,
    MOST_A_LOADS = MOST_A_PASSES * PASS_ROWS / A_LOAD_ROWS
};

/* A lane's half groups of a in one step, loaded but not yet waited for. */
typedef struct a_loads {
    kd_i32x4 codes[MOST_A_LOADS];
    float scale[MOST_A_LOADS];
} a_loads;

/* Codes lie as [chunk][row]. Factors lie as [plane][group], in vec4 that hold what one lane multiplies by.
 * The padding spreads a row's groups over the banks. */
typedef struct stage {
    KD_LOCAL kd_i32x4 *weights, *a;
    KD_LOCAL kd_f32x4 (*weight_factors)[GROUPS][PASS_ROWS + 2], (*a_factors)[GROUPS][PASS_ROWS / 2 + 2];
} stage;

KD_INLINE int weight_chunks(gemv_variant v) {
    return KD_STAYS_PACKED(v.decoder) ? 1 : 2;
}

KD_INLINE uint32_t chunk_at(int rows, int group_chunks, uint32_t group, uint32_t chunk, uint32_t row) {
    return (group * group_chunks + chunk) * (rows + 2 / group_chunks) + row;
}

KD_INLINE stage stage_of(gemv_variant v, uint32_t warp) {
    const int traits = kd_traits_of(v.decoder);
    stage own = {(KD_LOCAL void *)kd_dynamic_shared +
                 warp * KD_MMA_GEMV_STAGE_BYTES(v.decoder, traits, v.m, v.rows)};
    own.a = own.weights + chunk_at(wave_rows(v), weight_chunks(v), GROUPS, 0, 0);
    own.weight_factors = (KD_LOCAL void *)(own.a + chunk_at(v.m, 2, GROUPS, 0, 0));
    own.a_factors = (KD_LOCAL void *)(own.weight_factors + KD_QUANT_B_PLANES(traits));
    return own;
}

/* All lanes take part in an MMA, so those past the end repeat the last group. */
KD_INLINE uint32_t own_group(const kd_quant_inputs *in, uint32_t first_group) {
    return kd_min_u32(first_group + kd_lane() % GROUPS, in->groups - 1);
}

/* Rows and lanes are opaque in these four, or each row would keep its addresses in registers. */

KD_INLINE void load_weights(gemv_variant v, const kd_gemm_work *work, const kd_quant_inputs *in,
                            gemv_share share, uint32_t first_group, kd_packed_group *to) {
    const uint32_t row = kd_opaque(share.wave_n + row_in_wave(v, 0));
    KD_EACH (i, v.rows)
        to[i] = kd_load_weights(v.decoder, in, kd_first_group(work, row + i * PASS_ROWS),
                                own_group(in, first_group));
}

KD_INLINE void load_a(gemv_variant v, const kd_quant_inputs *in, gemv_share share, uint32_t first_group,
                      a_loads *to) {
    const uint32_t row = kd_opaque(share.m + kd_lane() / CHUNKS);
    const uint32_t group = kd_min_u32(first_group + kd_lane() % CHUNKS / 2, in->groups - 1);
    const uint32_t k = group * KD_GROUP_WEIGHTS + kd_lane() % 2 * KD_CHUNK_BYTES;
    KD_EACH (i, v.m / A_LOAD_ROWS) {
        const uint32_t m = kd_min_u32(row + i * A_LOAD_ROWS, in->last_m);
        to->codes[i] = kd_load_chunk(in->a.view.data + (m * (uint32_t)in->a.row + k));
        to->scale[i] = load_scale(in, false, m, group);
    }
}

/* A scale loses its last two bits, so that its product with KD_MAGIC is exact. Past the end it is 0. */
KD_INLINE void stage_a(gemv_variant v, stage to, const a_loads *from, int32_t groups_left) {
    const int traits = kd_traits_of(v.decoder), parts = KD_QUANT_PARTS(traits);
    enum { A_PLANE = sizeof *to.a_factors / sizeof(float) };
    const uint32_t lane = kd_opaque(kd_lane()), group = lane % CHUNKS / 2, half = lane % 2;
    KD_EACH (i, v.m / A_LOAD_ROWS) {
        const uint32_t row = lane / CHUNKS + i * A_LOAD_ROWS % PASS_ROWS, pass = i * A_LOAD_ROWS / PASS_ROWS;
        const float scale = (int32_t)group < groups_left ? kd_float_of(kd_bits_of(from->scale[i]) & ~3U) : 0;
        to.a[chunk_at(v.m, 2, group, half, pass * PASS_ROWS + row)] = from->codes[i];
        KD_LOCAL float *factors = (KD_LOCAL float *)to.a_factors[0][group] + row / 2 * 4 + 2 * pass + row % 2;
        int32_t sum = kd_dot16(from->codes[i], KD_BYTE_ONES, 0);
        if (!(traits & KD_MINIMUM)) {
            *factors = scale;
        } else if (parts == 1) {
            sum += (int32_t)kd_lane_xor(sum, 1);
            factors[half * A_PLANE] = half ? (float)sum * scale : scale;
        } else {
            *factors = scale;
            factors[(1 + half) * A_PLANE] = (float)sum * scale;
        }
    }
}

KD_INLINE void stage_weights(gemv_variant v, stage to, const kd_packed_group *from, uint32_t group_in_row) {
    const int traits = kd_traits_of(v.decoder), parts = KD_QUANT_PARTS(traits);
    const uint32_t lane = kd_opaque(kd_lane()), group = lane % GROUPS, row = lane / GROUPS;
    kd_f32x4 scales[2] = {0}, minimums[2] = {0};
    KD_EACH (i, v.rows) {
        const kd_group weights = kd_unpack_group(v.decoder, from[i], kd_group_in_row(0, group_in_row));
        KD_EACH (chunk, weight_chunks(v))
            to.weights[chunk_at(wave_rows(v), weight_chunks(v), group, chunk, row + i * PASS_ROWS)] =
                kd_half_of_group(KD_STAYS_PACKED(v.decoder) ? from[i].codes : weights.codes, chunk);
        KD_EACH (part, parts) {
            scales[part][i] = weights.scale[part];
            minimums[part][i] = weights.minimum[part];
        }
    }
    KD_EACH (part, parts)
        to.weight_factors[part][group][row] = scales[part];
    KD_EACH (part, sums_of(traits))
        to.weight_factors[parts + part][group][row] = minimums[part];
}

/* Of 16 rows. */
KD_INLINE kd_i32x4 weight_fragment(gemv_variant v, stage from, int group, int tile) {
    const uint32_t row = 2 * PASS_ROWS * tile + kd_lane() % (2 * PASS_ROWS);
    if (!KD_STAYS_PACKED(v.decoder))
        return kd_ldmatrix_x4(
            kd_address_of(&from.weights[chunk_at(wave_rows(v), 2, group, kd_lane() / 16, row)]));
    const kd_i32x2 words =
        kd_ldmatrix_x2(kd_address_of(&from.weights[chunk_at(wave_rows(v), 1, group, 0, row)]));
    const kd_group both =
        kd_unpack_group(v.decoder, (kd_packed_group){{words.x, words.y}}, (kd_group_index){0});
    return (kd_i32x4){both.codes[0], both.codes[1], both.codes[KD_GROUP_WORDS / 2],
                      both.codes[KD_GROUP_WORDS / 2 + 1]};
}

/* Of 8 rows. */
KD_INLINE kd_i32x2 a_fragment(gemv_variant v, stage from, int group, int pass) {
    const uint32_t row = PASS_ROWS * pass + kd_lane() % PASS_ROWS;
    return kd_ldmatrix_x2(kd_address_of(&from.a[chunk_at(v.m, 2, group, kd_lane() / PASS_ROWS % 2, row)]));
}

/* KD_MAGIC plus the products of one part of a group. */
KD_INLINE kd_f32x4 products_of(int parts, int part, kd_i32x4 weights, kd_i32x2 a) {
    const kd_i32x4 magic = (int32_t)kd_bits_of(KD_MAGIC);
    return (kd_f32x4)(parts == 1 ? kd_mma_sync(weights, a, magic)
                                 : kd_mma_sync_16(part ? weights.hi : weights.lo, a[part], magic));
}

/* Spreads factors over an MMA's results: two rows of weights, each with two of a. */

KD_INLINE kd_f32x4 by_weights(kd_f32x4 factors, int tile) {
    return tile ? factors.zzww : factors.xxyy;
}

KD_INLINE kd_f32x4 by_a(kd_f32x4 factors, int pass) {
    return pass ? factors.zwzw : factors.xyxy;
}

KD_INLINE void multiply_group(gemv_variant v, stage from, int group, kd_f32x4 (*acc)[MOST_A_PASSES]) {
    const int traits = kd_traits_of(v.decoder), parts = KD_QUANT_PARTS(traits);
    const uint32_t row = kd_lane() / GROUPS, pair = kd_lane() % GROUPS;
    const kd_f32x4 a_scales = from.a_factors[0][group][pair];
    kd_i32x2 a[MOST_A_PASSES];
    KD_EACH (pass, v.m / PASS_ROWS)
        a[pass] = a_fragment(v, from, group, pass);
    KD_EACH (tile, v.rows / 2) {
        const kd_i32x4 weights = weight_fragment(v, from, group, tile);
        KD_EACH (part, parts) {
            KD_EACH (pass, v.m / PASS_ROWS) {
                const kd_f32x4 a_scale = by_a(a_scales, pass);
                const kd_f32x4 scaled =
                    kd_fma_vec4(products_of(parts, part, weights, a[pass]), a_scale, -KD_MAGIC * a_scale);
                kd_f32x4 *sums = &acc[tile][pass];
                *sums = kd_fma_vec4(scaled, by_weights(from.weight_factors[part][group][row], tile), *sums);
                if (traits & KD_MINIMUM)
                    *sums =
                        kd_fma_vec4(by_a(from.a_factors[1 + part][group][pair], pass),
                                    by_weights(from.weight_factors[parts + part][group][row], tile), *sums);
            }
        }
    }
}

#define IS_LARGEST(m, rows) ((m) == MOST_A_PASSES * PASS_ROWS && (rows) == MOST_ROWS)

/* Where registers are short, since ptxas reads far ahead in an unrolled step. */
KD_INLINE bool is_rolled(gemv_variant v) {
    return IS_LARGEST(v.m, v.rows) || kd_traits_of(v.decoder) & KD_HALVES;
}

KD_INLINE void multiply_step(gemv_variant v, stage from, kd_f32x4 (*acc)[MOST_A_PASSES]) {
    kd_wave_sync();
    if (is_rolled(v)) {
        KD_ROLLED
        for (int group = 0; group < GROUPS; group++)
            multiply_group(v, from, group, acc);
    } else {
        KD_EACH (group, GROUPS)
            multiply_group(v, from, group, acc);
    }
    kd_wave_sync();
}

/* In a round, each warp stages one step of a. The next loads follow all staging, since ptxas would otherwise
 * wait for them along with the last. */
KD_INLINE void mainloop(gemv_variant v, const kd_gemm_grid_args *args, gemv_share share,
                        kd_f32x4 (*acc)[MOST_A_PASSES]) {
    enum { ROUND = GEMV_WAVES * GROUPS };
    const kd_quant_inputs in = kd_quant_inputs_of(&args->work);
    const uint32_t warp = kd_readfirstlane(kd_wave());
    const bool shares_a = share.step < ROUND;
    const stage own = stage_of(v, warp);
    kd_packed_group weights[MOST_ROWS];
    a_loads a;
    load_a(v, &in, share, warp * GROUPS, &a);
    load_weights(v, &args->work, &in, share, share.first_group, weights);
    KD_ROLLED
    for (uint32_t done = 0; done < in.groups; done += share.step) {
        const uint32_t at = done + share.first_group;
        const bool starts_round = done % ROUND == 0;
        stage_weights(v, own, weights, own_group(&in, at));
        if (starts_round) {
            if (shares_a)
                kd_barrier();
            stage_a(v, own, &a, (int32_t)(in.groups - done - warp * GROUPS));
            if (done + ROUND < in.groups)
                load_a(v, &in, share, done + ROUND + warp * GROUPS, &a);
        }
        if (done + share.step < in.groups)
            load_weights(v, &args->work, &in, share, at + share.step, weights);
        if (starts_round && shares_a)
            kd_barrier();
        const stage holder = stage_of(v, at % ROUND / GROUPS);
        multiply_step(v, (stage){own.weights, holder.a, own.weight_factors, holder.a_factors}, acc);
    }
}

KD_INLINE void mma_gemv(const kd_gemm_grid_args *args, gemv_variant v) {
    const gemv_share share = share_of(v, args);
    prefetch_weights(v, args, share);
    kd_pdl_sync();
    kd_f32x4 acc[MOST_ROWS / 2][MOST_A_PASSES] = {0};
    mainloop(v, args, share, acc);

    KD_LOCAL float *partials = (KD_LOCAL float *)kd_dynamic_shared;
    kd_barrier();
    KD_EACH (tile, v.rows / 2) {
        KD_EACH (pass, v.m / PASS_ROWS) {
            KD_EACH (i, 4) {
                const uint32_t m = PASS_ROWS * pass + kd_lane() % GROUPS * 2 + i % 2;
                *partial_at(v, partials, kd_wave(), m, row_in_wave(v, 2 * tile + i / 2)) = acc[tile][pass][i];
            }
        }
    }
    add_waves(v, args, share, partials);
}

/* Beside the largest accumulator, two workgroups have no registers for wide groups. */
#define KERNEL(decoder, name, m, rows)                                                     \
    KD_GEMV_KERNEL(name, decoder, m, IS_LARGEST(m, rows) && KD_IS_WIDE(decoder) ? 1 : 2) { \
        mma_gemv(args, (gemv_variant){KD_DECODER_##decoder, m, GROUPS, rows});             \
    }
#define DEFINE(name, rows) KD_QUANT_MMA_GEMV_ENTRIES(KERNEL, name, rows)
KD_QUANT_MMA_GEMV_VARIANTS(DEFINE)
