/* repack, a byte to a thread, and gather_quant, a group to a thread. */
#include "planes/formula.h"
#include "rows/gpu/chunk.h"

KD_KERNEL(repack, KD_REPACK_THREADS, 1, kd_repack_work) {
    const int64_t first = (int64_t)kd_group_x() * KD_REPACK_BLOCKS;
    const uint32_t blocks = kd_lesser(args->count - first, KD_REPACK_BLOCKS);
    kd_pdl_sync();
    KD_EACH (which, KD_PLANES) {
        KD_ROLLED
        for (uint32_t at = kd_thread(); at < blocks * args->layout.plane[which].bytes;
             at += KD_REPACK_THREADS)
            kd_repack_byte(args, which, first, at);
    }
}

KD_INLINE void gather(const kd_gather_quant_call *call, kd_chunk_form form) {
    kd_row row = kd_row_open(&call->work.space, &call->plan, form);
    KD_ROLLED
    for (int64_t group = row.first; group < row.end; group += 1 << row.step_log2)
        kd_gather_group(&call->work, &row.start, group);
}

KD_ROW_KERNELS(gather, kd_gather_quant_call, strided, KD_STRIDED, 1, 128)
