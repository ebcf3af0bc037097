/* gemm_experts for a few tokens: a GEMV for each pair, which looks its expert up. With `mix`, a workgroup
 * takes all the slots of its token and adds them up. */
#include "gemm/gpu/experts/gemv.h"

/* Four weights at a time, or with `strided` one. */
KD_INLINE void multiply_floats(gemv_variant v, bool strided, const kd_experts_work *work, wave_task task,
                               float (*acc)[MOST_ROWS]) {
    const kd_expert_rows weights = work->plane[KD_PLANE_CODES];
    const uint32_t width = strided ? 1 : 4, step = task.k_waves * v.lanes * width;
    KD_GLOBAL char *a = kd_row_of_pair(work->a, task.pair);
    KD_ROLLED
    for (uint32_t k = (task.k_wave * v.lanes + kd_lane() % v.lanes) * width; k < work->k; k += step) {
        const kd_view x = {a + k * work->a.col, work->a_type};
        KD_EACH (i, v.rows) {
            const kd_view w = {(KD_GLOBAL char *)kd_rows_of_expert(weights, task.expert, false) +
                                   weight_row(v, work, task, i) * weights.row + k * work->weight_col,
                               work->format - KD_FLOAT_FORMATS};
            const kd_f32x4 terms =
                strided ? (kd_f32x4){kd_load(x, 0) * kd_load(w, 0)} : kd_load_vec4(x, 0) * kd_load_vec4(w, 0);
            acc[0][i] += strided ? terms.x : (terms.x + terms.y) + (terms.z + terms.w);
        }
    }
}

/* The ids that are mixed were made several kernels ago, so those weights can travel while the previous kernel
 * ends. Nothing promises that, so the id is a guess, and `volatile` keeps it out of the L1. */
KD_INLINE void prefetch_guess(gemv_variant v, const kd_expert_gemv_args *args, wave_task task) {
    if (!KD_HAS_PDL || !args->work.mix.data || task.pair.slot >= args->work.slots)
        return;
    task.expert = *(KD_GLOBAL const volatile uint32_t *)kd_row_of_pair(args->work.ids, task.pair);
    prefetch_task(v, args, task);
}

/* Adds the lanes' sums, and then the waves' in their order. */
KD_INLINE void store_sums(gemv_variant v, const kd_expert_gemv_args *args, float *sums,
                          KD_LOCAL float *partials) {
    const kd_experts_work *work = &args->work;
    KD_EACH (i, v.rows) {
        const float sum = sum_over_lanes(v, sums[i]);
        if (kd_lane() % v.lanes == 0)
            *partial_at(v, partials, kd_wave(), 0, row_in_wave(v, i)) = sum;
    }
    kd_barrier();
    const uint32_t sharing_log2 = args->k_waves_log2 + args->slot_waves_log2;
    const uint32_t rows = wave_rows(v) * GEMV_WAVES >> sharing_log2, row = kd_thread();
    const uint32_t n = kd_group_x() * rows + row;
    if (row >= rows || n >= work->n)
        return;
    const kd_pair pair = {kd_group_z(), kd_group_y()};
    const float residual = work->residual.data ? *kd_float_of_pair(work->residual, pair, n) : 0;
    float sum = 0;
    KD_ROLLED
    for (uint32_t i = 0; i < 1u << sharing_log2; i++)
        sum += *partial_at(v, partials, (row / wave_rows(v) << sharing_log2) + i, 0, row % wave_rows(v));
    *kd_float_of_pair(work->c, pair, n) = sum + residual;
}

KD_INLINE void gemv(const kd_expert_gemv_args *args, gemv_variant v, bool strided, multiply_fn *multiply,
                    KD_LOCAL float *partials) {
    const kd_experts_work *work = &args->work;
    const uint32_t wave = kd_readfirstlane(kd_wave()), slot_waves = 1 << args->slot_waves_log2;
    const uint32_t sharing_log2 = args->k_waves_log2 + args->slot_waves_log2;
    const uint32_t end = work->mix.data ? work->slots : kd_group_y() + 1;
    wave_task task = {.pair = {kd_group_z(), kd_group_y() + (wave >> args->k_waves_log2 & (slot_waves - 1))},
                      .n = ((kd_group_x() * GEMV_WAVES + wave) >> sharing_log2) * wave_rows(v),
                      .k_wave = wave & ((1 << args->k_waves_log2) - 1),
                      .k_waves = 1 << args->k_waves_log2};
    prefetch_guess(v, args, task);
    kd_pdl_sync();

    float sums[MOST_ROWS] = {0};
    KD_ROLLED
    for (; task.pair.slot < end; task.pair.slot += slot_waves) {
        task.expert = kd_readfirstlane(kd_expert_of(work, task.pair));
        const float factor = work->mix.data ? *kd_float_of_pair(work->mix, task.pair, 0) : 1;
        float acc[1][MOST_ROWS] = {0};
        KD_EACH (i, v.rows)
            if (task.k_wave == 0 && kd_lane() % v.lanes == 0)
                acc[0][i] = kd_expert_bias(work, task.expert, false, weight_row(v, work, task, i));
        if (task.expert < work->experts)
            multiply(v, strided, work, task, acc);
        KD_EACH (i, v.rows)
            sums[i] = __builtin_fmaf(factor, acc[0][i], sums[i]);
    }
    store_sums(v, args, sums, partials);
}

#define KERNEL(name, decoder, rows, groups, strided, multiply)                                       \
    KD_KERNEL(gemm_experts_##name, KD_GEMV_THREADS, groups, kd_expert_gemv_args) {                   \
        KD_SHARED float partials[(rows) * KD_GEMV_THREADS / KD_DL_GEMV_LANES];                       \
        gemv(args, (gemv_variant){decoder, 1, KD_DL_GEMV_LANES, rows}, strided, multiply, partials); \
    }
/* Q5_K holds the most of a packed group, and the decoders that are not tuned hold theirs unpacked. */
#define GROUPS(decoder) (!KD_IS_TUNED_##decoder ? 2 : KD_DECODER_##decoder == KD_DECODER_q5_k ? 3 : 4)
#define BLOCKS(decoder, ...)                                                                     \
    KERNEL(dl_gemv_##decoder, KD_DECODER_##decoder, KD_EXPERT_GEMV_ROWS, GROUPS(decoder), false, \
           multiply_blocks)

KD_OWN_DECODERS(BLOCKS)
KERNEL(dl_gemv_i8, 0, KD_EXPERT_GEMV_ROWS, 4, false, multiply_i8)
KERNEL(dl_gemv_floats, 0, KD_EXPERT_GEMV_ROWS, 4, false, multiply_floats)
KERNEL(generic_any, KD_DECODER_any, 1, 1, true, multiply_blocks)
KERNEL(generic_i8, 0, 1, 1, true, multiply_i8)
KERNEL(generic_floats, 0, 1, 1, true, multiply_floats)
