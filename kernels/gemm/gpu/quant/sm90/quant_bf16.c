/* gemm_quant with precision=bf16, on wgmma. */
#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/quant/sm90/bf16.h"
#include "gemm/gpu/tiled/split_k.h"
#include "tile/scheduler.h"

KD_INLINE bf16_source source_of(bf16_tile t, const kd_gemm_grid_args *args, kd_tile_coord origin) {
    const kd_gemm_work *work = &args->work;
    const kd_quant_inputs in = kd_quant_inputs_of(work);
    const uint32_t split_groups = (uint32_t)args->split_length / KD_GROUP_WEIGHTS;
    bf16_source from = {in.a.view.data, .planes = in.planes, .rows = kd_min_u32(work->m - origin.m, t.m),
                        .begin = origin.split * split_groups,
                        .end = kd_min_u32((origin.split + 1) * split_groups, in.groups)};
    KD_EACH (pass, a_passes(t)) {
        const uint32_t row = origin.m + kd_min_u32(a_row(pass), from.rows - 1);
        from.a_offset[pass] = row * (uint32_t)in.a.row;
        from.a_scales[pass] = (KD_GLOBAL const float *)in.a_scales.view.data + row * in.a_scales.row;
    }
    KD_EACH (i, 2)
        from.first_group[i] = kd_first_group(work, origin.n + weight_column(i));
    return from;
}

/* A thread keeps its vec4 of columns, and goes down the rows. */
KD_INLINE void store_sums(const kd_gemm_grid_args *args, kd_tile_coord origin, uint32_t rows,
                          KD_LOCAL const kd_f32x4 *sums) {
    enum { ACROSS = KD_BF16_TILE_N / 4 };
    const uint32_t vec = kd_thread() % ACROSS, n = origin.n + 4 * vec;
    if (n >= args->work.n)
        return;
    const kd_epilogue out = kd_epilogue_of(args, true);
    const kd_columns columns = kd_columns_at(&args->work, true, n);
    KD_ROLLED
    for (uint32_t row = kd_thread() / ACROSS; row < rows; row += KD_BF16_THREADS / ACROSS) {
        const uint32_t m = origin.m + row;
        const kd_f32x4 values = sums[row * SUMS_PITCH + vec];
        if (args->partials.data)
            *(KD_GLOBAL kd_f32x4 *)(kd_partial_acc(args, origin.split) + (m * args->partials.pitch + n)) =
                values;
        else
            kd_epilogue_vec4(out, m, columns, values, 1);
    }
}

KD_INLINE void product(const kd_gemm_grid_args *args, bf16_tile t) {
    const kd_tile_coord origin =
        kd_schedule_tile(bf16_shape(t), args->tiles_m, args->tiles_n, args->partials.splits);
    const bf16_source from = source_of(t, args, origin);
    int32_t acc[MOST_BF16_M / 2] = {0};
    prefetch_first_steps(t, &from);
    kd_pdl_sync();
    bf16_mainloop(t, &from, acc);
    store_sums(args, origin, from.rows, share_sums(t, acc));
}

#define DEFINE(name, m, groups, decoders) \
    decoders(KD_BF16_KERNEL, gemm_quant, kd_gemm_grid_args, product, name, m, groups)
KD_QUANT_BF16_VARIANTS(DEFINE)
