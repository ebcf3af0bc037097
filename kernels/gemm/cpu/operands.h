/* How CPU kernels pack a. Every packing is exact; accumulators may wrap on the way to the true sum. */
#ifndef KD_GEMM_CPU_OPERANDS_H
#define KD_GEMM_CPU_OPERANDS_H

#include "arch/cpu/vectors.h"
#include "formats/formats.h"
#include "formats/layout.h"
#include "gemm/cpu/task.h"
#include "gemm/zero_point.h"

enum kd_packing {
    KD_AS_I16,      /* for b widened likewise; with block scales, a less its zero point */
    KD_AS_I8,       /* u8 less 128; for b plus kd_unsigned_bias */
    KD_AS_EVEN_ODD, /* as KD_AS_I8 with the odd k in the second half, for two weights to a byte */
    /* The magnitudes of KD_AS_I8, and in the second half a mask of the negative ones. That complements b, and
     * |a| ~b = a b + a. */
    KD_AS_MAGNITUDES
};

enum {
    KD_PIECE_BLOCKS = KD_PIECE / KD_GEMM_BLOCK,
    KD_BLOCK_WORDS = KD_GEMM_BLOCK / 4,
    KD_SECOND_HALF = KD_PIECE,
    KD_SUMS_PITCH = KD_GEMM_TASK_COLS + 16 /* not a power of two, so that rows spread over the cache's sets */
};

/* A piece of one row of a, padded with zeros. */
typedef struct kd_packed_row {
    _Alignas(KD_CACHE_LINE) char values[2 * KD_PIECE];
    uint32_t excess[KD_PIECE_BLOCKS]; /* what each block's products hold too much */
    float scale[KD_PIECE_BLOCKS];
} kd_packed_row;

/* A row of a task's accumulators in memory: integers, or with block scales floats. */
typedef uint32_t kd_sums_row[KD_SUMS_PITCH];

/* A stretch of K, such as the one for which a is packed at one time. gemm_i8 counts it in values of k, from
 * the start of a piece. */
typedef struct kd_span {
    int first, end;
} kd_span;

KD_INLINE int kd_least(int a, int b) {
    return a < b ? a : b;
}

KD_INLINE int kd_round_up(int value, int step) {
    return (value + step - 1) / step * step;
}

KD_INLINE int kd_piece_length(const kd_gemm_task *task, int k) {
    return kd_least(task->work->k - k, KD_PIECE);
}

KD_INLINE int kd_piece_blocks(const kd_gemm_task *task, int k) {
    return (kd_piece_length(task, k) + KD_GEMM_BLOCK - 1) / KD_GEMM_BLOCK;
}

KD_INLINE enum kd_format kd_task_format(const kd_gemm_task *task) {
    return kd_format_of(task->operand[KD_GEMM_B].view.dtype);
}

/* Of gemm_quant's weights. */
KD_INLINE const kd_matrix *kd_task_plane(const kd_gemm_task *task, enum kd_plane which) {
    const enum kd_gemm_operand operands[KD_PLANES] = {KD_GEMM_B, KD_GEMM_B_EXTRA, KD_GEMM_B_SCALE};
    return &task->operand[operands[which]];
}

KD_INLINE kd_planes kd_planes_of_row(const kd_gemm_task *task, int n) {
    kd_planes planes = {.codebook = task->work->codebook};
    KD_UNROLLED_FOR (which, KD_PLANES) {
        const kd_matrix *plane = kd_task_plane(task, which);
        planes.plane[which] = plane->view.data ? plane->view.data + n * plane->row : NULL;
    }
    return planes;
}

/* As kd_i8_zero_point. */
KD_INLINE int64_t kd_zero_at(const kd_gemm_task *task, int row, int block) {
    const kd_matrix *zero = &task->operand[KD_GEMM_A_ZERO];
    const int32_t *values = (const int32_t *)zero->view.data;
    return kd_i8_zero_point(task->work, values ? values[row * zero->row + block * zero->col] : 0);
}

/* Where the epilogue needs the sums of b's rows, a further row of ones in a computes them. */
KD_INLINE int kd_packed_rows(const kd_gemm_task *task) {
    return task->rows + (!task->work->blocked && kd_lacks_b_sums(task->work));
}

KD_INLINE kd_words kd_negative_bytes(kd_words bytes) {
    return (kd_words)((kd_signed_bytes)bytes < 0);
}

KD_INLINE kd_words kd_byte_magnitudes(kd_words bytes) {
    const kd_bytes negative = (kd_bytes)kd_negative_bytes(bytes);
    return (kd_words)(((kd_bytes)bytes ^ negative) - negative);
}

KD_INLINE uint32_t kd_piece_excess(const kd_packed_row *row) {
    kd_words total = {0};
    KD_UNROLL
    for (int block = 0; block < KD_PIECE_BLOCKS; block += KD_LANES)
        total += kd_load_words(row->excess + block);
    return kd_total_of_words(total);
}

#define kd_pack_values KD_ISA(kd_pack_values)
#define kd_pack_a KD_ISA(kd_pack_a)
#define kd_gather_or KD_ISA(kd_gather_or)
#define kd_gemm_epilogue KD_ISA(kd_gemm_epilogue)

/* Packs the values and scales of the piece at `k` of one of kd_packed_rows. */
void kd_pack_values(const kd_gemm_task *task, enum kd_packing packing, int m, int k, kd_packed_row *row);

/* Packs the piece that starts at `k` of each of kd_packed_rows, with its excess. */
void kd_pack_a(const kd_gemm_task *task, enum kd_packing packing, int k, kd_packed_row *rows);

/* `count` elements of an optional matrix, or as many times `absent`. */
void kd_gather_or(const kd_matrix *matrix, int64_t at, int64_t stride, int count, float absent, float *to);

/* Runs the epilogue, and writes the task's tile of c. */
void kd_gemm_epilogue(const kd_gemm_task *task, kd_sums_row *sums);

#endif
