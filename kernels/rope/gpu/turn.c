/* rope, a pair to a thread. */
#include "rope/formula.h"
#include "rope/variants.h"
#include "rows/gpu/chunk.h"

KD_INLINE void turn(const kd_rope_call *call, kd_form form) {
    const kd_rope_work *work = &call->work;
    kd_line line = kd_line_open(&work->space, &call->plan, form);
    KD_ROLLED
    for (int64_t pair = line.first; pair < line.end; pair += 1 << line.step_log2) {
        double position = kd_rope_position(work, &line.start);
        double frequency = pair < work->pair_count ? kd_rope_frequency(work, (int32_t)pair) : 0;
        kd_rope_pair(work, &line.start, pair, kd_rope_rotation(position * frequency, work->alpha));
    }
}

KD_LINE_KERNELS(turn, kd_rope_call, strided, KD_STRIDED, 1, 64)
