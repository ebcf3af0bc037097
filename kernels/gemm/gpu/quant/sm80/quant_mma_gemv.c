/* gemm_quant's GEMV on NVIDIA's tensor cores. Weights are the MMA's rows and a its columns, which come in
 * passes of 8. Scaling each group's products takes two FMAs apiece, and bounds the kernel. Minimums would
 * take a third. So they meet the sums of a's groups in one more product for each step, in tf32. */
#include "arch/nvidia_float_matrix.h"
#include "arch/wave.h"
#include "gemm/gpu/quant/sm80/gemv_loader.h"

typedef kd_f32x4 accumulator[MOST_ROWS / 2][MOST_PASSES];

/* ---- Codes times codes ---- */

/* Two or four matrices, as kd_ldmatrix_x4 takes them. */
KD_INLINE kd_i32x4 load_matrices(int count, KD_LOCAL const char *row) {
    return count == 4 ? kd_ldmatrix_x4(kd_address_of(row)) : kd_ldmatrix_x2(kd_address_of(row)).xyxy;
}

/* Words lane % 4 and that plus 4 of a group, from the word of nibbles that has both. */
KD_INLINE kd_i32x2 unpack_word(variant v, stage from, int group, int i, uint32_t nibbles) {
    const kd_gemv_stages s = v.stages;
    kd_packed_group packed = {{nibbles}};
    if (s.extra_bits) {
        const uint32_t word = kd_lane() % QUAD;
        const uint32_t at = swizzled(s.extra_pitch, row_in_wave(v.frame, 0), 4 * (word % s.extra_bits)) ^
                            4 * group * s.extra_bits;
        packed.extra[0] =
            *(KD_LOCAL const uint32_t *)(from.weights + s.extra_at + i * PASS_ROWS * s.extra_pitch + at) >>
            (word - word % s.extra_bits);
    }
    const kd_group unpacked = kd_unpack_group(v.frame.decoder, packed, (kd_group_index){0});
    return (kd_i32x2){unpacked.codes[0], unpacked.codes[KD_GROUP_WORDS / 2]};
}

/* One for each 16 rows. */
KD_INLINE void weight_fragments(variant v, stage from, int group, kd_i32x4 *fragments) {
    const kd_gemv_stages s = v.stages;
    const uint32_t byte = group * s.code_bytes;
    if (s.code_bytes == KD_GROUP_WEIGHTS) {
        const uint32_t at =
            swizzled(KD_GEMV_LINE_BYTES, kd_lane() % 16, kd_lane() / 16 * KD_CHUNK_BYTES) ^ byte;
        KD_EACH (tile, v.frame.rows / 2)
            fragments[tile] = load_matrices(4, from.weights + 16 * tile * KD_GEMV_LINE_BYTES + at);
        return;
    }
    const kd_i32x4 nibbles = load_matrices(
        v.frame.rows, from.weights + swizzled(KD_GEMV_LINE_BYTES, kd_lane() % wave_rows(v.frame), byte));
    KD_EACH (i, v.frame.rows) {
        const kd_i32x2 words = unpack_word(v, from, group, i, nibbles[i]);
        fragments[i / 2][i % 2] = words.x;
        fragments[i / 2][2 + i % 2] = words.y;
    }
}

/* Two words for each pass. */
KD_INLINE kd_i32x4 a_fragments(variant v, stage from, int group) {
    const uint32_t row = (kd_lane() % PASS_ROWS + kd_lane() / 16 * PASS_ROWS) % v.frame.m;
    const uint32_t at = swizzled(v.stages.a_pitch, row, kd_lane() / PASS_ROWS % 2 * KD_CHUNK_BYTES);
    return load_matrices(2 * v.passes, from.a + (at ^ group * KD_GROUP_WEIGHTS));
}

/* KD_MAGIC plus the products of one part of a group. */
KD_INLINE kd_f32x4 products_of(int parts, int part, kd_i32x4 weights, kd_i32x2 a) {
    const kd_i32x4 magic = (int32_t)kd_bits_of(KD_MAGIC);
    return (kd_f32x4)(parts == 1 ? kd_mma_sync(weights, a, magic)
                                 : kd_mma_sync_16(part ? weights.hi : weights.lo, a[part], magic));
}

/* An MMA's results are two rows of weights, each with two of a. */
KD_INLINE void multiply_group(variant v, stage from, int group, accumulator acc) {
    const uint32_t row = kd_lane() / QUAD, pair = kd_lane() % QUAD;
    const kd_f32x4 a_scales = v.passes == MOST_PASSES
                                  ? from.a_scales[group][pair]
                                  : ((KD_LOCAL kd_f32x2 *)from.a_scales[group])[pair].xxyy;
    const kd_i32x4 both = a_fragments(v, from, group);
    kd_i32x4 weights[MOST_ROWS / 2];
    weight_fragments(v, from, group, weights);
    KD_EACH (pass, v.passes) {
        const kd_i32x2 a = pass ? both.hi : both.lo;
        const kd_f32x4 a_scale = pass ? a_scales.ywyw : a_scales.xzxz;
        KD_EACH (part, v.parts) {
            const kd_f32x4 scales = from.weight_scales[group * v.parts + part][row];
            KD_EACH (tile, v.frame.rows / 2) {
                const kd_f32x4 scaled =
                    kd_fma_vec4(products_of(v.parts, part, weights[tile], a), a_scale, -KD_MAGIC * a_scale);
                acc[tile][pass] = kd_fma_vec4(scaled, tile ? scales.zzww : scales.xxyy, acc[tile][pass]);
            }
        }
    }
}

/* ---- Minimums times sums ---- */

/* The first 11 bits of each value, or the rest. */
KD_INLINE kd_i32x4 tf32_of(kd_f32x4 values, bool first) {
    const kd_i32x4 high = (kd_i32x4)values & (int32_t)KD_TF32_MASK;
    return first ? high : (kd_i32x4)(values - (kd_f32x4)high);
}

#define LIFT 0x1p13f /* takes the last bit of a subnormal scale into tf32 */

/* Of the lane's row of a, where the weights have one of its minimums. */
KD_INLINE float lifted_sum(variant v, stage from, int minimum, int pass) {
    const int which = minimum / v.parts, pitch = v.stages.a_pitch;
    const uint32_t at = swizzled(pitch, row_in_wave(v.frame, 0), group_in_step(which) * KD_GROUP_WEIGHTS);
    int32_t sum = 0;
    KD_EACH (half, 2 / v.parts) {
        KD_LOCAL const char *codes =
            from.a + pass * PASS_ROWS * pitch + (at ^ (minimum % v.parts + half) * KD_CHUNK_BYTES);
        sum = kd_dot16(*(KD_LOCAL const kd_i32x4 *)codes, KD_BYTE_ONES, sum);
    }
    return (float)sum * (LIFT * *a_scale_at(v, from, which, pass));
}

/* Three products in tf32 are good to 2^-19. */
KD_INLINE void add_minimums(variant v, stage from, const lane_minimums *own, accumulator acc) {
    KD_EACH (pass, v.passes) {
        const kd_f32x4 sums = {lifted_sum(v, from, 0, pass), lifted_sum(v, from, 1, pass)};
        KD_EACH (tile, v.frame.rows / 2) {
            kd_f32x4 minimums, products = 0;
            KD_EACH (i, 4)
                minimums[i] = own->of[i / 2][2 * tile + i % 2] / LIFT;
            KD_EACH (term, 3)
                products =
                    kd_mma_float(KD_F32, tf32_of(minimums, term != 0), tf32_of(sums, term != 1).lo, products);
            acc[tile][pass] += products;
        }
    }
}

/* ---- The workgroup ---- */

KD_INLINE void multiply_step(variant v, stage from, const lane_minimums *own, accumulator acc) {
    if (v.has_minimums)
        add_minimums(v, from, own, acc);
    KD_EACH (group, v.stages.groups)
        multiply_group(v, from, group, acc);
}

/* Among the warps that share the stages of a. */
KD_INLINE void sync_warps(const kd_gemm_grid_args *args) {
    if (1 << args->k_waves_log2 < GEMV_WAVES)
        kd_barrier();
    else
        kd_wave_sync();
}

/* All warps take as many turns, for the barriers' sake. */
KD_INLINE void mainloop(variant v, const kd_gemm_grid_args *args, gemv_share share, accumulator acc) {
    const kd_quant_inputs in = kd_quant_inputs_of(&args->work);
    const uint32_t warp = kd_readfirstlane(kd_wave()), k_wave = share.first_group / QUAD;
    const uint32_t first = k_wave * v.stages.groups, step = v.stages.groups << args->k_waves_log2;
    const copies plan = plan_copies(v, args, &in, share, warp);
    lane_loads loads;
    kd_pdl_sync();
    load_scales(v, &args->work, &in, share, first, step, &loads);
    KD_EACH (number, KD_GEMV_STAGES)
        start_copies(v, &plan, first + number * step, in.groups, stage_of(v, warp, k_wave, number));
    KD_ROLLED
    for (uint32_t at = first, number = 0; at - first < in.groups; at += step, number ^= 1) {
        const stage now = stage_of(v, warp, k_wave, number);
        const lane_minimums own = stage_scales(v, &in, at, &loads, now);
        load_scales(v, &args->work, &in, share, at + step, step, &loads);
        kd_cp_async_wait(1);
        sync_warps(args);
        if (at < in.groups)
            multiply_step(v, now, &own, acc);
        sync_warps(args);
        start_copies(v, &plan, at + KD_GEMV_STAGES * step, in.groups, now);
    }
}

/* A row of c holds the sums of each warp in turn. The padding keeps a warp's stores in different banks. */
KD_INLINE KD_LOCAL float *partial_sums(variant v, uint32_t m, uint32_t warp) {
    return (KD_LOCAL float *)kd_dynamic_shared + m * (GEMV_WAVES * wave_rows(v.frame) + 4) +
           warp * wave_rows(v.frame);
}

KD_INLINE void share_sums(variant v, accumulator acc) {
    kd_barrier();
    KD_EACH (tile, v.frame.rows / 2) {
        KD_EACH (pass, v.passes) {
            KD_EACH (i, 4) {
                const uint32_t m = PASS_ROWS * pass + kd_lane() % QUAD * 2 + i % 2;
                partial_sums(v, m, kd_wave())[row_in_wave(v.frame, 2 * tile + i / 2)] = acc[tile][pass][i];
            }
        }
    }
    kd_barrier();
}

/* Adds the warps' sums in their order. A thread keeps its vec4 of columns, and goes down the rows. */
KD_INLINE void store_sums(variant v, const kd_gemm_grid_args *args, gemv_share share) {
    const uint32_t across_log2 = __builtin_ctz(wave_rows(v.frame) * GEMV_WAVES / 4) - args->k_waves_log2;
    const uint32_t column = 4 * (kd_thread() & ((1 << across_log2) - 1));
    const uint32_t first_warp = column / wave_rows(v.frame) << args->k_waves_log2;
    const uint32_t rows = kd_min_u32(v.frame.m, args->work.m - share.m);
    if (share.n + column >= args->work.n)
        return;
    const kd_epilogue out = kd_epilogue_of(args, true);
    const kd_columns columns = kd_columns_at(&args->work, true, share.n + column);
    KD_ROLLED
    for (uint32_t m = kd_thread() >> across_log2; m < rows; m += KD_GEMV_THREADS >> across_log2) {
        kd_f32x4 sums = 0;
        KD_EACH (i, GEMV_WAVES)
            if (i < 1 << args->k_waves_log2)
                sums +=
                    *(KD_LOCAL kd_f32x4 *)(partial_sums(v, m, first_warp + i) + column % wave_rows(v.frame));
        kd_epilogue_vec4(out, share.m + m, columns, sums, 1);
    }
}

KD_INLINE void mma_gemv(const kd_gemm_grid_args *args, gemv_variant frame) {
    const int traits = kd_traits_of(frame.decoder);
    const variant v = {frame, kd_gemv_stages_of(frame.decoder, frame.m, (int)wave_rows(frame)),
                       frame.m / PASS_ROWS, KD_QUANT_PARTS(traits), traits & KD_MINIMUM};
    const gemv_share share = share_of(v.frame, args);
    KD_ROLLED
    for (uint32_t first = 0; first < workgroup_rows(v.frame, args); first += PREFETCH_ROWS)
        prefetch_weights(v.frame, args, share, first);
    accumulator acc = {0};
    mainloop(v, args, share, acc);
    share_sums(v, acc);
    store_sums(v, args, share);
}

/* Beside the most rows, two workgroups have no room for wide groups. */
#define KERNEL(decoder, name, m, rows)                                                 \
    KD_KERNEL(gemm_quant_##name##_##m##_##decoder, KD_GEMV_THREADS,                    \
              (rows) == MOST_ROWS && KD_IS_WIDE(decoder) ? 1 : 2, kd_gemm_grid_args) { \
        mma_gemv(args, (gemv_variant){KD_DECODER_##decoder, m, QUAD, rows});           \
    }
#define DEFINE(...) KD_QUANT_MMA_GEMV_ENTRIES(KERNEL, __VA_ARGS__)
KD_QUANT_MMA_GEMV_VARIANTS(DEFINE)
