/* How the kernels that transpose b get at it, whatever its type and layout. */
#ifndef KD_GEMM_CPU_WEIGHTS_H
#define KD_GEMM_CPU_WEIGHTS_H

#include "gemm/cpu/operands.h"

/* KD_LANES rows of i8, each readable up to a whole cache line. */
typedef struct kd_weight_rows {
    const char *data;
    int64_t pitch;
} kd_weight_rows;

typedef char kd_weight_stage[KD_LANES][KD_PIECE];

#define kd_unpack_weights KD_ISA(kd_unpack_weights)
#define kd_stage_weights KD_ISA(kd_stage_weights)
#define kd_transpose_scales KD_ISA(kd_transpose_scales)

/* `length` values of row `n` from `k` on, as i8, padded with zeros to a cache line. */
void kd_unpack_weights(const kd_gemm_task *task, int n, int k, int length, char *to);

/* Copies `length` values from `k` on of the rows from `n` on, with zeros beyond the task. */
void kd_stage_weights(const kd_gemm_task *task, int n, int k, int length, kd_weight_stage stage);

/* The same values where they lie, if they can be read so. */
KD_INLINE kd_weight_rows kd_weights_at(const kd_gemm_task *task, int n, int k, int length,
                                       kd_weight_stage stage) {
    const kd_matrix *b = &task->operand[KD_GEMM_B];
    if (b->col == 1 && kd_task_format(task) == KD_FORMAT_i8 && length % KD_CACHE_LINE == 0 &&
        n + KD_LANES <= task->cols)
        return (kd_weight_rows){b->view.data + n * b->row + k, b->row};
    kd_stage_weights(task, n, k, length, stage);
    return (kd_weight_rows){stage[0], KD_PIECE};
}

/* The block scales of the piece at `k`, as KD_PIECE_BLOCKS runs of `vectors`: a lane for each row from `n`
 * on. */
void kd_transpose_scales(const kd_gemm_task *task, int n, int k, int vectors, kd_floats *to);

/* The weights that come next. A kernel spreads their fetching over its work on the present ones. */
typedef struct kd_lookahead {
    const char *data;
    int64_t at, pitch; /* in bytes */
} kd_lookahead;

/* For the piece after the one at (n, k), where strips of `rows` rows each run through `span` in turn. */
KD_INLINE kd_lookahead kd_lookahead_after(const kd_gemm_task *task, kd_span span, int rows, int n, int k) {
    const kd_matrix *b = &task->operand[KD_GEMM_B];
    k += KD_PIECE;
    if (k >= span.end) {
        n += rows;
        k = n < task->cols ? span.first : span.end;
        n = n < task->cols ? n : 0;
    }
    const int shift = kd_index_shift(kd_task_format(task));
    return (kd_lookahead){b->view.data, (n * b->row + k) >> shift, b->row >> shift};
}

KD_INLINE void kd_fetch_row(kd_lookahead *next) {
    KD_UNROLL
    for (int line = KD_CACHE_LINE - 1; line < KD_PIECE; line += KD_CACHE_LINE)
        kd_prefetch(next->data, next->at + line);
    next->at += next->pitch;
}

#endif
