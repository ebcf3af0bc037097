/* The plans of the wgmma kernels, which no test without a GPU can run: their pieces must cover the product.
 */
#include "gemm/launch_grid.h"
#include "gemm/plan_sm90.h"
#include "support/suite.h"

#include <stdlib.h>

#define TILE(m, consumers) {m, consumers},
static const kd_wgmma_tile tiles[] = {KD_WGMMA_PREFILL_TILES(TILE){0}};
static const kd_wgmma_tile block_tiles[] = {KD_WGMMA_BLOCK_DECODE_TILES(TILE){0}};

/* From 1 to 2^bits, mostly small. */
static int draw_size(unsigned *seed, int bits) {
    const int limit = 1 << rand_r(seed) % (bits + 1);
    return 1 + rand_r(seed) % limit;
}

static void count_steps(kd_piece piece, uint32_t steps, uint8_t *counts) {
    ck_assert(piece.steps > 0 && piece.first_step + piece.steps <= steps);
    for (uint32_t step = 0; step < piece.steps; step++)
        counts[piece.unit * steps + piece.first_step + step]++;
}

static void check_last_wave(const kd_wgmma_plan *plan) {
    const kd_stream_k wave = plan->stream_k;
    ck_assert_uint_le(wave.owners + wave.helpers, plan->clusters);
    ck_assert_uint_eq((plan->units_m * plan->units_n - wave.owners) % plan->clusters, 0);
    const uint64_t warps = plan->multicast * plan->tile.consumers * KD_WGMMA_ROWS / KD_WGMMA_WARP_ROWS;
    ck_assert_uint_le(warps * wave.owners * wave.tails * KD_WGMMA_WARP_PARTIAL_BYTES(plan->tile.m),
                      KD_STREAM_K_BYTES);

    uint8_t *counts = calloc(wave.owners, plan->steps);
    for (uint32_t owner = 0; owner < wave.owners; owner++)
        count_steps(kd_head_piece(wave, owner), plan->steps, counts);
    for (uint32_t helper = 0; helper < wave.helpers; helper++) {
        kd_piece piece = {0};
        for (uint32_t tail = helper; !piece.is_last; tail += wave.helpers) {
            piece = kd_tail_piece(wave, tail);
            count_steps(piece, plan->steps, counts);
        }
    }
    uint32_t taken_once = 0;
    for (uint32_t i = 0; i < wave.owners * plan->steps; i++)
        taken_once += counts[i] == 1;
    free(counts);
    ck_assert_uint_eq(taken_once, (uint64_t)wave.owners * plan->steps);
}

START_TEST(a_plan_covers_its_product) {
    unsigned seed = 1;
    int with_stream_k = 0;
    for (int i = 0; i < 2000; i++) {
        kd_gemm_work work = {.m = draw_size(&seed, 14)};
        work.n = draw_size(&seed, 18);
        work.k = draw_size(&seed, 17);
        kd_wgmma_choices choices = {tiles, .stream_k = i % 3,
                                    .compute_units = i % 5 ? 132 : draw_size(&seed, 8)};
        choices.tile_m = i % 4 ? 0 : draw_size(&seed, 8);
        choices.split_k = i % 7 ? 0 : draw_size(&seed, 3);

        const kd_wgmma_plan plan = kd_plan_wgmma(&choices, &work);
        ck_assert_int_ge(plan.tile.m, choices.tile_m);
        ck_assert_int_eq(plan.units_m, kd_ceil_div(work.m, plan.tile.m));
        ck_assert_int_eq(plan.units_n,
                         kd_ceil_div(work.n, (int64_t)plan.multicast * plan.tile.consumers * KD_WGMMA_ROWS));
        ck_assert(plan.splits >= 1 && plan.splits <= plan.steps &&
                  plan.splits * plan.multicast <= KD_WGMMA_MOST_SPLITS);
        if (plan.tile.consumers == 1 || plan.splits > 1)
            ck_assert(plan.clusters == plan.units_m * plan.units_n && !plan.stream_k.owners);
        if (plan.stream_k.owners) {
            ck_assert_int_ne(choices.stream_k, KD_STREAM_K_NEVER);
            check_last_wave(&plan);
            with_stream_k++;
        }
    }
    ck_assert_int_gt(with_stream_k, 200);
}
END_TEST

START_TEST(a_long_sum_of_blocks_is_split) {
    const kd_gemm_work work = {
        .m = 8, .n = 1 << 20, .k = 3 * KD_LONGEST_BLOCKED_SUM + KD_GEMM_BLOCK, .blocked = true};
    const kd_wgmma_choices choices = {block_tiles, .tile_m = 8, .split_k = _i, .compute_units = 132};
    ck_assert_uint_eq(kd_plan_wgmma(&choices, &work).splits, 4);
}
END_TEST

START_TEST(a_sum_that_no_cluster_can_split_is_declined) {
    const kd_api *api = kd_test_api();
    kd_context *context;
    ck_assert_ok(api->context_create(
        &(kd_context_options){.size = sizeof(kd_context_options), .arch = "sm_90"}, &context));
    kd_choice choice = {.size = sizeof choice};
    kd_explain_args args = {sizeof args, "gemm_quant m=8 n=8192 k=163840 format=q8_0", "wgmma_decode",
                            .choice = &choice};
    ck_assert_ok(api->explain(context, &args));
    args.problem = "gemm_quant m=8 n=8192 k=163872 format=q8_0";
    ck_assert_fails(api->explain(context, &args), KD_UNSUPPORTED, "needs k up to 163840");
    api->context_destroy(context);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite = suite_create("wgmma-plan");
    TCase *all = tcase_create("all");
    tcase_add_test(all, a_plan_covers_its_product);
    tcase_add_loop_test(all, a_long_sum_of_blocks_is_split, 0, 3);
    tcase_add_test(all, a_sum_that_no_cluster_can_split_is_declined);
    suite_add_tcase(suite, all);
    return suite;
}
