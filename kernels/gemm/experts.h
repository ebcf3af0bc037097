/* gemm_experts and gemm_glu, as their kernels receive them. A token's slot is called a pair. A dense gemm_glu
 * has one slot, and one expert. */
#ifndef KD_GEMM_EXPERTS_H
#define KD_GEMM_EXPERTS_H

#include "formats/layout.h"
#include "keys.h"

#include <kerndial/expert_ops.h>

enum {
    KD_KEY_SLOTS = KD_KEY_BATCH,
    KD_KEY_EXPERTS = KD_GEMM_KEYS, /* 0 without ids */
    KD_KEY_EXPERT_FORMAT,          /* a block format, KD_I8_ROWS, or KD_FLOAT_FORMATS plus a dtype */
    KD_KEY_EXPERT_PRECISION,
    KD_KEY_MIX,                /* of gemm_experts */
    KD_KEY_GLU_Q = KD_KEY_MIX, /* these two of gemm_glu */
    KD_KEY_GLU
};

/* The first is i8 weights with a scale for each row, as a then has. */
enum { KD_I8_ROWS = KD_BLOCK_FORMAT_COUNT, KD_FLOAT_FORMATS };

enum { KD_MOST_EXPERTS = 1 << 15, KD_EMPTY_SLOT = -1 };

/* The operands of both ops. */
enum kd_experts_operand {
    KD_EXPERTS_A,
    KD_EXPERTS_C,
    KD_EXPERTS_A_SCALE,
    KD_EXPERTS_PLANES, /* in the order of enum kd_plane */
    KD_EXPERTS_CODEBOOK = KD_EXPERTS_PLANES + KD_PLANES,
    KD_EXPERTS_IDS,
    KD_EXPERTS_BIAS,
    KD_EXPERTS_MIX,
    KD_EXPERTS_RESIDUAL,
    KD_EXPERTS_Q = KD_EXPERTS_MIX /* of gemm_glu; q_scale follows */
};

/* A row for each pair. Strides are in bytes. An absent tensor is all zeros, here and below. */
typedef struct kd_pair_rows {
    KD_GLOBAL char *data;
    int64_t token, slot, col;
} kd_pair_rows;

/* For each expert, N rows of a plane or N biases. `half` leads from the gate to up, and may be negative. */
typedef struct kd_expert_rows {
    KD_GLOBAL const char *data;
    int64_t half, expert, row;
} kd_expert_rows;

/* m, slots and n are at least 1; k and experts may be 0.
 * In the layout key, aligned says that the rows of a, c, q, the residual and weights without blocks
 * are dense and on 16 bytes, that those of a_scale are dense, and that a spans less than 4 GiB. */
typedef struct kd_experts_work {
    kd_pair_rows ids, a, a_scale;
    kd_expert_rows plane[KD_PLANES]; /* weights without blocks are the first */
    KD_GLOBAL const char *codebook;
    int64_t m;
    uint32_t slots, n, k, experts;
    int32_t format;      /* as its key */
    uint32_t row_groups; /* from one row of weights to the next, in groups of 32 */
    kd_expert_rows bias;
    kd_pair_rows c, mix, residual, q, q_scale;
    int64_t weight_col; /* these two of operands without blocks */
    int32_t a_type;
    int32_t gated; /* it is gemm_glu */
    int32_t glu;
    float limit;
} kd_experts_work;

typedef struct kd_pair {
    uint32_t token, slot;
} kd_pair;

KD_INLINE kd_pair kd_next_pair(const kd_experts_work *work, kd_pair pair) {
    return pair.slot + 1 == work->slots ? (kd_pair){pair.token + 1} : (kd_pair){pair.token, pair.slot + 1};
}

KD_INLINE int64_t kd_offset_of_pair(kd_pair_rows rows, kd_pair pair) {
    return pair.token * rows.token + pair.slot * rows.slot;
}

KD_INLINE KD_GLOBAL char *kd_row_of_pair(kd_pair_rows rows, kd_pair pair) {
    return rows.data + kd_offset_of_pair(rows, pair);
}

KD_INLINE KD_GLOBAL float *kd_float_of_pair(kd_pair_rows rows, kd_pair pair, uint32_t col) {
    return (KD_GLOBAL float *)(kd_row_of_pair(rows, pair) + col * rows.col);
}

/* Ids that name no expert count as two more: first the empty slots, and then those out of range. */
enum { KD_EXTRA_EXPERTS = 2 };

KD_INLINE uint32_t kd_expert_of(const kd_experts_work *work, kd_pair pair) {
    const int32_t id = work->ids.data ? *(KD_GLOBAL const int32_t *)kd_row_of_pair(work->ids, pair) : 0;
    return (uint32_t)id < work->experts ? (uint32_t)id : work->experts + (id != KD_EMPTY_SLOT);
}

KD_INLINE KD_GLOBAL const char *kd_rows_of_expert(kd_expert_rows rows, uint32_t expert, bool up) {
    return rows.data + (up ? rows.half : 0) + expert * rows.expert;
}

KD_INLINE kd_planes kd_planes_of_expert(const kd_experts_work *work, uint32_t expert, bool up) {
    return (kd_planes){{kd_rows_of_expert(work->plane[KD_PLANE_CODES], expert, up),
                        kd_rows_of_expert(work->plane[KD_PLANE_EXTRA], expert, up),
                        kd_rows_of_expert(work->plane[KD_PLANE_SCALES], expert, up)},
                       work->codebook};
}

/* What joins a product's sum. The extra experts have sums of 0, so this is their whole result. */
KD_INLINE float kd_expert_bias(const kd_experts_work *work, uint32_t expert, bool up, uint32_t n) {
    if (expert >= work->experts)
        return expert == work->experts ? 0 : __builtin_nanf("");
    if (!work->bias.data)
        return 0;
    return *(KD_GLOBAL const float *)(kd_rows_of_expert(work->bias, expert, up) + n * work->bias.row);
}

/* These two are of KD_I8_ROWS. */
KD_INLINE float kd_row_scale(const kd_experts_work *work, uint32_t expert, bool up, uint32_t n) {
    const kd_expert_rows scales = work->plane[KD_PLANE_SCALES];
    return *(KD_GLOBAL const float *)(kd_rows_of_expert(scales, expert, up) + n * scales.row);
}

KD_INLINE float kd_pair_scale(const kd_experts_work *work, kd_pair pair) {
    return *kd_float_of_pair(work->a_scale, pair, 0);
}

/* The work of `count` tokens, from `first` on. */
KD_INLINE kd_experts_work kd_slice_tokens(kd_experts_work work, int64_t first, int64_t count) {
    kd_pair_rows *const all[] = {&work.ids, &work.a,        &work.a_scale, &work.c,
                                 &work.mix, &work.residual, &work.q,       &work.q_scale};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (all[i]->data)
            all[i]->data += first * all[i]->token;
    work.m = count;
    return work;
}

/* Likewise of gemm_experts' columns. */
KD_INLINE kd_experts_work kd_slice_columns(kd_experts_work work, int64_t first, int64_t count) {
    kd_expert_rows *const rows[] = {&work.plane[0], &work.plane[1], &work.plane[2], &work.bias};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (rows[i]->data)
            rows[i]->data += first * rows[i]->row;
    work.c.data += first * work.c.col;
    if (work.residual.data)
        work.residual.data += first * work.residual.col;
    work.n = (uint32_t)count;
    return work;
}

#endif
