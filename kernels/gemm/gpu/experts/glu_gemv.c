/* gemm_glu for a few tokens. A workgroup computes one block of 32 results of one pair, so that it can also
 * quantize them. Its even waves take the gate, and its odd waves up. */
#include "gemm/gpu/experts/gemv.h"
#include "gemm/gpu/experts/glu.h"

KD_INLINE void glu_gemv(const kd_expert_gemv_args *args, gemv_variant v, int threads, bool strided,
                        multiply_fn *multiply, KD_LOCAL float (*products)[KD_GROUP_WEIGHTS]) {
    const kd_experts_work *work = &args->work;
    const uint32_t wave = kd_readfirstlane(kd_wave()), first = kd_group_x() * KD_GROUP_WEIGHTS;
    const uint32_t rows_per_pass = threads / KD_WAVE / 2 * wave_rows(v);
    wave_task task = {.pair = {kd_group_z(), kd_group_y()},
                      .up = wave % 2,
                      .n = first + wave / 2 * wave_rows(v),
                      .k_waves = 1};
    if (!work->ids.data)
        prefetch_task(v, args, task);
    kd_pdl_sync();
    task.expert = kd_readfirstlane(kd_expert_of(work, task.pair));
    if (work->ids.data)
        prefetch_task(v, args, task);

    KD_ROLLED
    for (uint32_t pass = 0; pass < KD_GROUP_WEIGHTS / rows_per_pass; pass++, task.n += rows_per_pass) {
        float acc[1][MOST_ROWS] = {0};
        KD_EACH (i, v.rows)
            if (kd_lane() % v.lanes == 0)
                acc[0][i] = kd_expert_bias(work, task.expert, task.up, weight_row(v, work, task, i));
        if (task.expert < work->experts)
            multiply(v, strided, work, task, acc);
        KD_EACH (i, v.rows) {
            const float sum = sum_over_lanes(v, acc[0][i]);
            if (kd_lane() % v.lanes == 0)
                products[task.up][task.n - first + row_in_wave(v, i)] = sum;
        }
    }
    kd_barrier();
    if (wave)
        return;
    const uint32_t row = kd_lane() % KD_GROUP_WEIGHTS;
    const float value = kd_glu_value(work->glu, work->limit, products[0][row], products[1][row]);
    kd_store_glu(work, task.pair, first + row, row == kd_lane() && first + row < work->n, 1, &value);
}

#define KERNEL(decoder, multiply, name, threads, rows, groups, strided)                                \
    KD_KERNEL(gemm_glu_##name, threads, groups, kd_expert_gemv_args) {                                 \
        KD_SHARED float products[2][KD_GROUP_WEIGHTS];                                                 \
        glu_gemv(args, (gemv_variant){decoder, 1, KD_DL_GEMV_LANES, rows}, threads, strided, multiply, \
                 products);                                                                            \
    }
#define BLOCKS(decoder, name, ...) \
    KERNEL(KD_DECODER_##decoder, multiply_blocks, name##_##decoder, __VA_ARGS__)
#define I8(name, ...) KERNEL(0, multiply_i8, name##_i8, __VA_ARGS__)
#define DEFINE(...) KD_TUNED_DECODERS(BLOCKS, __VA_ARGS__, false) I8(__VA_ARGS__, false)

KD_GLU_GEMV_VARIANTS(DEFINE)
BLOCKS(any, generic, 256, 1, 1, true)
I8(generic, 256, 1, 1, true)
