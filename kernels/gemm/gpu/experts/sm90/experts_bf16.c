/* gemm_experts and gemm_glu with precision=bf16, on wgmma. In gemm_glu, one warpgroup has the gate and the
 * other up. */
#include "gemm/gpu/experts/epilogue.h"
#include "gemm/gpu/quant/sm90/bf16.h"

KD_INLINE bf16_source source_of(bf16_tile t, const kd_expert_tile_args *args, kd_grouped_tile at) {
    const kd_experts_work *work = &args->work;
    bf16_source from = {work->a.data,
                        .planes = kd_planes_of_expert(work, at.group, kd_thread() >= KD_WARPGROUP),
                        .rows = at.rows, .end = work->k / KD_GROUP_WEIGHTS};
    KD_EACH (pass, a_passes(t)) {
        const kd_pair pair = kd_pair_in_tile(args, at, a_row(pass));
        from.a_offset[pass] = (uint32_t)kd_offset_of_pair(work->a, pair);
        from.a_scales[pass] = kd_float_of_pair(work->a_scale, pair, 0);
    }
    KD_EACH (i, 2)
        from.first_group[i] = kd_first_group_in_tile(work, bf16_shape(t), at, weight_column(i));
    return from;
}

KD_INLINE void product(const kd_expert_tile_args *args, bf16_tile t) {
    const kd_grouped_tile at = kd_schedule_expert_tile(args, bf16_shape(t));
    if (!at.rows)
        return;
    int32_t acc[MOST_BF16_M / 2] = {0};
    if (at.group < args->work.experts) {
        const bf16_source from = source_of(t, args, at);
        prefetch_first_steps(t, &from);
        bf16_mainloop(t, &from, acc);
    }
    kd_store_expert_tile(bf16_shape(t), args, at, share_sums(t, acc), SUMS_PITCH);
}

/* With its third plane, u4_128 is a few registers short of two workgroups on 64 rows. */
#define KERNEL(decoder, name, m, groups)                                         \
    KD_BF16_KERNEL(decoder, gemm_experts, kd_expert_tile_args, product, name, m, \
                   (m) >= 64 && KD_DECODER_##decoder == KD_DECODER_u4_128 ? 1 : (groups))
#define DEFINE(...) KD_TUNED_DECODERS(KERNEL, __VA_ARGS__)
KD_EXPERT_BF16_VARIANTS(DEFINE)
