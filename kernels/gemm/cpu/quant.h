/* What gemm_quant's vector kernels share. They take K in runs of KD_LANES groups, with a lane for each. */
#ifndef KD_GEMM_CPU_QUANT_H
#define KD_GEMM_CPU_QUANT_H

#include "formats/vectors.h"
#include "gemm/cpu/operands.h"

enum { KD_RUN_WEIGHTS = KD_LANES * KD_GROUP_WEIGHTS };

/* A run of one row of a. The pairs have an entry for each of kd_scale_parts. */
typedef struct kd_a_run {
    kd_words values[KD_GROUP_WORDS]; /* for signed codes, as KD_AS_MAGNITUDES with `negative` */
    kd_floats scale;
    kd_words excess[2]; /* what the products hold too much */
    kd_floats sum[2];   /* of the values, scaled */
    kd_words start[2];  /* a partial sum of kd_dot_bytes, which takes the center from the codes */
    kd_words negative[KD_GROUP_WORDS];
} kd_a_run;

/* Room for a row of weights that is shorter than a run. No plane has more than a byte for a weight. */
typedef char kd_padded_row[KD_PLANES][KD_RUN_WEIGHTS];

KD_INLINE int kd_run_count(const kd_gemm_task *task) {
    return (task->work->k + KD_RUN_WEIGHTS - 1) / KD_RUN_WEIGHTS;
}

/* A run's first group. The last run ends with the row, so that no load passes that. Where it then overlaps
 * the one before, a's scales are zero. */
KD_INLINE uint32_t kd_run_start(const kd_gemm_task *task, int run) {
    const int last = task->work->k / KD_GROUP_WEIGHTS - KD_LANES;
    return last < 0 ? 0 : kd_least(run * KD_LANES, last);
}

KD_INLINE kd_planes kd_skip_groups(kd_planes planes, int format, uint32_t groups) {
    const kd_block_layout layout = kd_layout_of(format);
    KD_EACH (which, KD_PLANES)
        if (layout.plane[which].bytes)
            planes.plane[which] += groups / (layout.length / KD_GROUP_WEIGHTS) * layout.plane[which].bytes;
    return planes;
}

/* Of one plane, in a run. */
KD_INLINE int kd_run_bytes(int format, enum kd_plane which) {
    const kd_block_layout layout = kd_layout_of(format);
    return KD_RUN_WEIGHTS / layout.length * layout.plane[which].bytes;
}

/* Adds the products of four weights in each lane to a partial sum. */
KD_INLINE kd_words kd_dot_codes(kd_words partial, kd_words codes, kd_words values, kd_words negative,
                                bool is_signed) {
    if (is_signed)
        return kd_dot_pairs(partial, kd_multiply_bytes(values, codes ^ negative), kd_words_of(0x00010001));
    return kd_dot_bytes(partial, codes, values);
}

KD_INLINE kd_words kd_code_total(kd_words partial, bool is_signed) {
    return is_signed ? partial : kd_partial_total(partial);
}

#define kd_pack_a_run KD_ISA(kd_pack_a_run)
#define kd_pad_row KD_ISA(kd_pad_row)
#define kd_unpack_run KD_ISA(kd_unpack_run)

/* Rows beyond the task are zero. */
void kd_pack_a_run(const kd_gemm_task *task, int m, int run, kd_a_run *to);

void kd_pad_row(const kd_gemm_task *task, kd_planes *row, kd_padded_row padded);

/* Row `n` of the weights, at least a run long. Rows beyond the task repeat its last. */
KD_INLINE kd_planes kd_readable_row(const kd_gemm_task *task, int n, kd_padded_row padded) {
    kd_planes row = kd_planes_of_row(task, kd_least(n, task->cols - 1));
    if (task->work->k < KD_RUN_WEIGHTS)
        kd_pad_row(task, &row, padded);
    return row;
}

/* The run from group `first` on, in any format. */
void kd_unpack_run(int32_t format, const kd_planes *row, uint32_t first, kd_groups *to);

#endif
