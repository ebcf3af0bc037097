/* repack's CPU kernel, as its launcher calls it. */
#ifndef KD_PLANES_CPU_REPACK_H
#define KD_PLANES_CPU_REPACK_H

#include "planes/args.h"

/* Converts `count` blocks from `first` on, a plane at a time, so they should fit in cache. */
void kd_repack_blocks(const kd_repack_work *work, int32_t format, int64_t first, int count);

#endif
