#include "gemm/plan_sm90.h"

#include "gemm/launch_grid.h"

#include <math.h>

enum { MOST_TAILS = 3, LEAVING_STEPS = 3 /* as long as a helper takes to leave its sums */ };

/* Costs, roughly in clocks. They were fitted so that, among the timed plans of 280 shapes on an H100 and an
 * H200, the cheapest is the quickest. A row is one of a or of c. */

/* In a step; the first and the last for each consumer. */
static const double b_loads = 94, row_load = 3.1, multicast_row_load = 1.8, row_mma = 1.5;
/* Between a compute unit's tiles, and before its first for each consumer. */
static const double next_tile = 3850, next_workgroup = 1100, start = 250;
/* In the last tile; rows for each consumer. */
static const double row_write = 12, split = 320, row_sum = 22;
/* Of a tail's sums in stream-K. */
static const double tail_left = 2150, row_left = 9, tail_added = 570, row_added = 5.5;
/* Of b from memory, and the part of it that each of the next three rows of tiles reads again. */
static const double byte_read = 1 / 4300.0, reread = 0.15;
/* Busy compute units slow the others' clock by this part of their work. */
static const double power = 0.3;
/* The part of the shorter of working and reading that the longer does not hide. */
static const double exposed = 0.8;

typedef struct search {
    const kd_wgmma_choices *choices;
    const kd_gemm_work *work;
    kd_wgmma_plan best;
    double least;
} search;

static uint32_t ceil_div(uint32_t value, uint32_t step) {
    return (value + step - 1) / step;
}

static uint32_t units_of(const kd_wgmma_plan *plan) {
    return plan->units_m * plan->units_n;
}

/* How many clusters make a wave. A cluster stays within one GPC, so larger ones leave gaps. */
static uint32_t wave_of(const search *s, const kd_wgmma_plan *plan) {
    const uint32_t size = plan->splits * plan->multicast;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the kernels decline k = 0, so there is a split
    return kd_max(s->choices->compute_units * (size > 2 ? 29 : 32) / 32 / size, 1);
}

static bool is_persistent(const search *s, const kd_wgmma_plan *plan) {
    return plan->tile.consumers > 1 && plan->splits == 1 && !s->work->blocked;
}

/* A step is bound by its loads or by its MMAs; with block scales, by scaling them. */
static double step_cost(const search *s, const kd_wgmma_plan *plan) {
    const kd_wgmma_tile tile = plan->tile;
    const double a_loads =
        (double)kd_min(tile.m, s->work->m) * (plan->multicast > 1 ? multicast_row_load : row_load);
    const double mma = s->work->blocked ? 215 + 6 * tile.m : row_mma * tile.m;
    return fmax(b_loads * tile.consumers + a_loads, mma * tile.consumers);
}

/* Of the busiest compute unit, until its last epilogue. */
static double working_cost(const search *s, const kd_wgmma_plan *plan, double step) {
    const kd_stream_k last = plan->stream_k;
    const double next = is_persistent(s, plan) ? next_tile : next_workgroup;
    const uint32_t whole_waves = ceil_div(units_of(plan) - last.owners, wave_of(s, plan));
    const double whole = whole_waves * (ceil_div(plan->steps, plan->splits) * step + next);
    if (!last.owners)
        return whole - next;
    const double helping = ceil_div(last.owners * last.tails, last.helpers) *
                           (last.tail_steps * step + tail_left + row_left * plan->tile.m);
    return whole + fmax(last.head_steps * step, helping) +
           last.tails * (tail_added + row_added * plan->tile.m);
}

static double cost_of(const search *s, const kd_wgmma_plan *plan) {
    const kd_wgmma_tile tile = plan->tile;
    const double step = step_cost(s, plan);
    const double mean_work =
        step * plan->steps * units_of(plan) * plan->multicast / s->choices->compute_units;
    const double working = working_cost(s, plan, step) + power * mean_work;
    const double reading =
        byte_read * (double)(s->work->n * s->work->k) * (1 + reread * (double)kd_min(plan->units_m - 1, 3));
    const double writing = row_write * (double)kd_min(tile.m, s->work->m) * tile.consumers / plan->splits;
    const double summing = plan->splits > 1 ? split + row_sum * tile.m * tile.consumers : 0;
    return fmax(working, reading) + exposed * fmin(working, reading) + start * tile.consumers + writing +
           summing;
}

static void consider(search *s, const kd_wgmma_plan *plan) {
    const bool comes_last = s->choices->stream_k == KD_STREAM_K_ALWAYS && !plan->stream_k.owners;
    const double cost = cost_of(s, plan) * (comes_last ? 1e9 : 1);
    if (cost < s->least) {
        s->least = cost;
        s->best = *plan;
    }
}

/* The tails are as long as lets the helpers end with the owners. */
static void consider_stream_k(search *s, kd_wgmma_plan plan) {
    const uint32_t wave = wave_of(s, &plan), owners = units_of(&plan) % wave;
    const uint64_t tail_bytes = (uint64_t)plan.multicast * plan.tile.consumers * KD_WGMMA_ROWS /
                                KD_WGMMA_WARP_ROWS * KD_WGMMA_WARP_PARTIAL_BYTES(plan.tile.m);
    for (uint32_t tails = 1; owners && tails <= MOST_TAILS && tails < plan.steps; tails++) {
        if (tail_bytes * owners * tails > KD_STREAM_K_BYTES)
            break;
        const uint32_t helpers = kd_min(wave - owners, (int64_t)owners * tails),
                       turns = ceil_div(owners * tails, helpers);
        const uint32_t tail_steps =
            kd_max((int64_t)((plan.steps - (double)turns * LEAVING_STEPS) / (turns + tails) + 0.3), 1);
        plan.stream_k = (kd_stream_k){owners, helpers, tails, plan.steps - tails * tail_steps, tail_steps};
        plan.clusters = kd_min(units_of(&plan) + helpers, wave);
        consider(s, &plan);
    }
}

/* A split is only worth trying while it has few waves. With block scales, a long K must be split. */
static void consider_splits(search *s, kd_wgmma_plan plan) {
    const uint32_t needed = s->work->blocked ? ceil_div(s->work->k, KD_LONGEST_BLOCKED_SUM) : 1;
    const uint32_t fewest = kd_max(kd_min(s->choices->split_k, plan.steps), needed);
    const uint32_t most =
        kd_min(s->choices->split_k ? fewest : plan.steps, KD_WGMMA_MOST_SPLITS / plan.multicast);
    const uint32_t most_waves = plan.tile.consumers > 1 || s->work->blocked ? 1 : 3;
    for (plan.splits = fewest; plan.splits <= most; plan.splits++) {
        const uint32_t wave = wave_of(s, &plan);
        if (plan.splits > fewest && units_of(&plan) > most_waves * wave)
            break;
        plan.clusters = is_persistent(s, &plan) ? kd_min(units_of(&plan), wave) : units_of(&plan);
        consider(s, &plan);
        if (is_persistent(s, &plan) && s->choices->stream_k != KD_STREAM_K_NEVER)
            consider_stream_k(s, plan);
    }
}

/* Pairs of tiles may multicast their rows of a, in halves of at least 8 rows. */
static void consider_tile(search *s, int entry) {
    const kd_wgmma_tile tile = s->choices->tiles[entry];
    const uint32_t m = s->work->m, n = s->work->n, width = tile.consumers * KD_WGMMA_ROWS;
    const bool may_multicast = !s->work->blocked && tile.m > 16 && n > width && s->choices->compute_units > 1;
    for (uint32_t multicast = 1; multicast <= 1U + may_multicast; multicast++)
        consider_splits(s, (kd_wgmma_plan){entry, tile, .multicast = multicast, ceil_div(m, tile.m),
                                           ceil_div(n, width * multicast), ceil_div(s->work->k, KD_WGMMA_K)});
}

/* The lowest that holds `rows`, or else the tallest. */
static int height_for(const kd_wgmma_tile *tile, int rows) {
    while (tile->m < rows && tile[1].m)
        tile++;
    return tile->m;
}

kd_wgmma_plan kd_plan_wgmma(const kd_wgmma_choices *choices, const kd_gemm_work *work) {
    search s = {choices, work, .least = INFINITY};
    const int asked = choices->tile_m ? height_for(choices->tiles, choices->tile_m) : 0;
    uint32_t lower_units[] = {0, 0}; /* of the last tile of each width: a taller one must need fewer */
    for (int entry = 0; choices->tiles[entry].m; entry++) {
        const kd_wgmma_tile tile = choices->tiles[entry];
        const uint32_t units_m = ceil_div(work->m, tile.m);
        if (asked ? tile.m == asked : units_m != lower_units[tile.consumers - 1])
            consider_tile(&s, entry);
        lower_units[tile.consumers - 1] = units_m;
    }
    return s.best;
}
