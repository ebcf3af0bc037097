/* gemm_quant's GEMV on the dot4 instruction. A lane takes one group of a few rows in each step. Nothing is
 * unrolled: it hides latency by its many waves. */
#ifndef KD_GEMM_GPU_QUANT_DOT4_GEMV_H
#define KD_GEMM_GPU_QUANT_DOT4_GEMV_H

#include "gemm/gpu/quant/activations.h"

KD_INLINE float dot_group(int traits, const activations *a, const kd_group *weights) {
    float sum = -0.0f;
    KD_EACH (part, KD_QUANT_PARTS(traits)) {
        sum = __builtin_fmaf(dot_part(KD_QUANT_PARTS(traits), part, a->codes, weights->codes),
                             weights->scale[part], sum);
        if (traits & KD_MINIMUM)
            sum = __builtin_fmaf(a->sums[part], weights->minimum[part], sum);
    }
    return sum;
}

KD_INLINE activations next_activations(gemv_variant v, bool strided, const kd_quant_inputs *in,
                                       gemv_share share, KD_LOCAL staged_row *stage, int m, uint32_t group) {
    if (shares_quarters(v, strided))
        return exchange_quarters(v, in, share.m, group, stage);
    return stages_activations(v) ? read_staged(v, &stage[m])
                                 : load_activations(in, strided, share.m + m, group);
}

/* `first` has the first group of each of the lane's rows. `stage` is the wave's own; gemm_experts and
 * gemm_glu, with one row of a and several of weights, need none. */
KD_INLINE void dot4_mainloop(gemv_variant v, bool strided, const kd_quant_inputs *in, gemv_share share,
                             const uint32_t *first, KD_LOCAL staged_row *stage, float (*acc)[MOST_ROWS]) {
    const int traits = kd_traits_of(v.decoder);
    /* Rows of a are read one ahead, where registers allow. */
    const int ahead = !stages_activations(v) || v.decoder != KD_DECODER_q5_k;
    KD_ROLLED
    for (uint32_t group = share.first_group + kd_lane() % v.lanes; group < in->groups; group += share.step) {
        kd_packed_group packed[MOST_ROWS];
        kd_group weights[MOST_ROWS];
        activations a[MOST_M];
        KD_EACH (i, v.rows)
            packed[i] = kd_load_weights(v.decoder, in, first[i], group);
        if (stages_activations(v))
            stage_activations(v, in, share.m, group, stage);
        if (ahead)
            a[0] = next_activations(v, strided, in, share, stage, 0, group);
        KD_EACH (m, v.m) {
            if (!ahead)
                kd_sched_barrier();
            if (m + ahead < v.m)
                a[m + ahead] = next_activations(v, strided, in, share, stage, m + ahead, group);
            KD_EACH (i, v.rows) {
                kd_sched_barrier(); /* else all loads and unpacking come first, in too many registers */
                if (m == 0)
                    weights[i] = kd_unpack_group(v.decoder, packed[i], kd_group_in_row(first[i], group));
                if (i == 0 && !stages_activations(v))
                    a[m] = with_sums(traits, a[m]);
                acc[m][i] = __builtin_fmaf(dot_group(traits, &a[m], &weights[i]), a[m].scale, acc[m][i]);
                kd_pin_value(acc[m][i]);
            }
        }
    }
}

/* Where a wave leaves its sum for a row of a and one of its rows of weights. */
KD_INLINE KD_LOCAL float *partial_at(gemv_variant v, KD_LOCAL float *partials, uint32_t wave, uint32_t m,
                                     uint32_t row) {
    return &partials[(m * GEMV_WAVES + wave) * wave_rows(v) + row];
}

/* Adds the waves' sums in their order, and applies the epilogue. */
KD_INLINE void add_waves(gemv_variant v, const kd_gemm_grid_args *args, gemv_share share,
                         KD_LOCAL float *partials) {
    const kd_gemm_work *work = &args->work;
    const uint32_t rows_log2 = __builtin_ctz(wave_rows(v) * GEMV_WAVES) - args->k_waves_log2;
    kd_barrier();
    KD_ROLLED
    for (uint32_t at = kd_thread(); at < (uint32_t)v.m << rows_log2; at += KD_GEMV_THREADS) {
        const uint32_t m = at >> rows_log2, row = at - (m << rows_log2), n = share.n + row;
        if (share.m + m >= work->m || n >= work->n)
            continue;
        const kd_matrix bias = kd_batch_matrix(work, KD_GEMM_BIAS);
        float sum = 0;
        KD_ROLLED
        for (uint32_t i = 0; i < 1u << args->k_waves_log2; i++)
            sum += *partial_at(v, partials, (row / wave_rows(v) << args->k_waves_log2) + i, m,
                               row % wave_rows(v));
        kd_epilogue_element(work, share.m + m, n,
                            bias.view.data ? sum + kd_load(bias.view, n * bias.row) : sum);
    }
}

KD_INLINE void dot4_gemv(const kd_gemm_grid_args *args, gemv_variant v, bool strided,
                         KD_LOCAL staged_row *stages, KD_LOCAL float *partials) {
    const kd_gemm_work *work = &args->work;
    const gemv_share share = share_of(v, args);
    const kd_quant_inputs in = kd_quant_inputs_of(work);
    uint32_t first[MOST_ROWS];
    KD_EACH (i, v.rows)
        first[i] = kd_first_group(work, share.wave_n + row_in_wave(v, i));
    prefetch_weights(v, args, share, 0);
    kd_pdl_sync();

    float acc[MOST_M][MOST_ROWS] = {0};
    dot4_mainloop(v, strided, &in, share, first, &stages[kd_readfirstlane(kd_wave()) * v.m], acc);
    KD_EACH (m, v.m) {
        KD_EACH (i, v.rows) {
            const float sum = sum_over_lanes(v, acc[m][i]);
            if (kd_lane() % v.lanes == 0)
                *partial_at(v, partials, kd_wave(), m, row_in_wave(v, i)) = sum;
        }
    }
    add_waves(v, args, share, partials);
}

/* A decoder that is not tuned holds its groups unpacked, and so cannot keep to the fewest registers. */
#define KD_DOT4_GEMV(decoder, m, rows, groups, strided)                                                   \
    KD_KERNEL(gemm_quant_dl_gemv_##m##_##decoder, KD_GEMV_THREADS,                                        \
              KD_IS_TUNED_##decoder ? (groups) : ((groups) + 1) / 2, kd_gemm_grid_args) {                 \
        _Static_assert((m) <= MOST_M && (rows) <= MOST_ROWS, "a thread's arrays must hold its part");     \
        KD_SHARED float partials[(m) * (rows) * KD_GEMV_THREADS / KD_DL_GEMV_LANES];                      \
        KD_SHARED staged_row stages[GEMV_WAVES * (m)];                                                    \
        dot4_gemv(args, (gemv_variant){KD_DECODER_##decoder, m, KD_DL_GEMV_LANES, rows}, strided, stages, \
                  partials);                                                                              \
    }

#endif
