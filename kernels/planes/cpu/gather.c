/* gather_quant. A tile is some groups of one row. */
#include "planes/formula.h"
#include "rows/cpu/tile.h"

static void finish(const kd_tile *tile, const void *work, const kd_partial *partials, void *scratch) {
    (void)partials, (void)scratch;
    for (int64_t group = tile->first; group < tile->end; group++)
        kd_gather_group(work, &tile->origin, (uint32_t)group);
}

KD_CPU_ROW_KERNEL(kd_gather_quant_rows, NULL, NULL, finish);
