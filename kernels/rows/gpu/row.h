/* A thread's share of a kd_plan: its row, and the chunks of it that are its own.
 *
 * Vectors along cols start where one operand, the anchor, is aligned for them. The few elements before the
 * first and after the last are the row's edges, and come as chunks of one element. So no access leaves a
 * tensor, and rows that start anywhere are still moved 16 bytes at a time. */
#ifndef KD_ROWS_GPU_ROW_H
#define KD_ROWS_GPU_ROW_H

#include "rows/gpu/team.h"

enum { KD_MAX_VALUES = 64 }; /* of a chunk */

/* What is known of a kernel while it compiles. */
typedef struct kd_chunk_form {
    enum kd_schedule schedule;
    int width;      /* the elements of a vector */
    int vecs;       /* of a chunk */
    int lead_bytes; /* the element size of operand 0, or 0 if it is known at run time only */
    int anchor;     /* operand 0, unless the op names its output: misaligned stores cost more than loads */
} kd_chunk_form;

/* Defines the kernels of one line of an op's list of variants. Each calls body(args, form). */
#define KD_ROW_KERNELS(body, type, name, schedule, values, registers) \
    KD_KERNELS_FOR_##schedule(body##_##name, body, type, schedule, values, registers)

#define KD_ROW_KERNEL(threads, width, lead_bytes, symbol, body, type, schedule, values, registers) \
    KD_KERNEL_BETWEEN(symbol, KD_WAVE, threads, KD_GROUPS_AT(threads, registers), type) {          \
        body(args, (kd_chunk_form){schedule, width, (values) / (width), lead_bytes});              \
    }

#define KD_PACKED_KERNELS(threads, symbol, ...)             \
    KD_ROW_KERNEL(threads, 8, 2, symbol##_b16, __VA_ARGS__) \
    KD_ROW_KERNEL(threads, 4, 4, symbol##_b32, __VA_ARGS__)

#define KD_KERNELS_FOR_KD_MAP(...) KD_PACKED_KERNELS(KD_SWEEP_THREADS, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_RESIDENT(symbol, body, type, schedule, values, registers) \
    KD_PACKED_KERNELS(KD_MOST_THREADS(registers), symbol, body, type, schedule, values, registers)
#define KD_KERNELS_FOR_KD_STREAM(...) KD_PACKED_KERNELS(KD_SWEEP_THREADS, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_COLUMNS(symbol, ...)                                    \
    KD_ROW_KERNEL(KD_SWEEP_THREADS, KD_COLUMNS_VEC, 2, symbol##_b16, __VA_ARGS__) \
    KD_ROW_KERNEL(KD_SWEEP_THREADS, KD_COLUMNS_VEC, 4, symbol##_b32, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_STRIDED(...) KD_ROW_KERNEL(KD_SWEEP_THREADS, 1, 0, __VA_ARGS__)
#if KD_HAS_CLUSTERS
#define KD_KERNELS_FOR_KD_CLUSTER KD_KERNELS_FOR_KD_RESIDENT
#else
#define KD_KERNELS_FOR_KD_CLUSTER(...)
#endif

typedef struct kd_row {
    kd_chunk_form form;
    const kd_space *space;
    const kd_plan *plan;
    kd_team team;
    int64_t index; /* with KD_COLUMNS, of the first of the vector's rows */
    bool exists;   /* if not, the thread has no chunks and only joins the reductions */
    kd_offsets start;
    int64_t first, end; /* the thread's vectors start at columns first, first + step, ... below end */
    int64_t vecs;       /* how many those are */
    uint32_t step_log2;
    uint32_t head, edges; /* the edges are the first `head` and the last edges - head elements */
} kd_row;

/* It holds no pointer to its row: that would keep the form in memory, where loops cannot unroll by it. */
typedef struct kd_chunk {
    kd_chunk_form form;
    const kd_space *space;
    kd_offsets start, within; /* of its row, and of its first vector from there */
    int64_t col;              /* of that vector */
    uint32_t progress;        /* the thread's vectors before that one */
    uint32_t step_log2;
    int live;    /* the vectors below this one exist */
    int skipped; /* in a slice, the chunk's vectors before its own first */
} kd_chunk;

KD_INLINE bool kd_vecs_along_cols(kd_chunk_form form) {
    return form.schedule < KD_COLUMNS;
}

KD_INLINE int kd_values_of(kd_chunk_form form) {
    return form.vecs * form.width;
}

KD_INLINE int64_t kd_lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

KD_INLINE int64_t kd_greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* A count of one thread's vectors. Along cols each is 16 bytes of memory, so 32 bits are enough. */
KD_INLINE int64_t kd_count_for(kd_chunk_form form, int64_t count) {
    return kd_vecs_along_cols(form) ? (int32_t)count : count;
}

KD_INLINE kd_offsets kd_offsets_along(const kd_dim *dim, int64_t index) {
    kd_offsets offsets;
    KD_UNROLL
    for (int operand = 0; operand < KD_SPACE_OPERANDS; operand++)
        offsets.of[operand] = index * dim->stride[operand];
    return offsets;
}

/* kd_row_offsets, without its loop in the usual case. */
KD_INLINE kd_offsets kd_outer_start(const kd_space *space, int64_t index) {
    if (__builtin_expect(space->rows.rank > 1, false))
        return kd_row_offsets(space, index);
    return kd_offsets_along(&space->dim[KD_ROW], index);
}

KD_INLINE kd_offsets kd_row_start(const kd_space *space, int64_t index) {
    if (space->rows.count == 1)
        return kd_offsets_along(&space->inner, index);
    int64_t outer = space->inner.size == 1 ? index : (int64_t)((uint64_t)index / (uint64_t)space->inner.size);
    kd_offsets start = kd_outer_start(space, outer);
    KD_UNROLL
    for (int operand = 0; operand < KD_SPACE_OPERANDS; operand++)
        start.of[operand] += (index - outer * space->inner.size) * space->inner.stride[operand];
    return start;
}

/* Where a row is known to be short, saying so spares the 64-bit arithmetic. */
KD_INLINE int64_t kd_length_of(const kd_space *space, kd_chunk_form form) {
    return kd_holds_row(form.schedule) ? space->cols.count & 0xffffff : space->cols.count;
}

/* Takes the edges off [0, end). */
KD_INLINE void kd_row_trim(kd_row *row) {
    uint32_t width = row->form.width;
    kd_view anchor = row->space->operand[row->form.anchor];
    bool wide = (row->form.anchor ? anchor.element_bytes : row->form.lead_bytes) == 4;
    uint32_t position =
        ((uint32_t)(uintptr_t)anchor.data >> (wide ? 2 : 1)) + row->start.of[row->form.anchor];
    row->head = kd_lesser(-position % width, row->end);
    uint32_t tail = (uint32_t)(row->end - row->head) % width;
    row->edges = kd_group_x() == 0 ? row->head + tail : 0;
    row->end -= tail;
}

KD_INLINE uint32_t kd_group_of_rows(const kd_plan *plan) {
    return kd_group_z() * plan->groups_y + kd_group_y();
}

KD_INLINE kd_row kd_row_find(const kd_space *space, const kd_plan *plan, kd_chunk_form form) {
    bool packed = kd_vecs_along_cols(form);
    uint32_t size_log2 = plan->team_size_log2, stride_log2 = packed ? 0 : plan->team_stride_log2;
    uint32_t team =
        kd_thread() >> (size_log2 + stride_log2) << stride_log2 | (kd_thread() & ((1u << stride_log2) - 1));

    kd_row row = {form, space, plan, kd_team_of(size_log2, stride_log2)};
    row.index = (int64_t)((uint64_t)kd_group_of_rows(plan) * plan->teams + team) * (packed ? 1 : form.width);
    row.exists = row.index < plan->rows;
    row.start = packed ? kd_outer_start(space, row.index) : kd_row_start(space, row.index);
    row.end = row.exists ? kd_length_of(space, form) : 0;
    if (packed && plan->has_edges)
        kd_row_trim(&row);

    uint32_t width_log2 = packed ? __builtin_ctz(form.width) : 0;
    int64_t begin = row.head + (form.schedule == KD_RESIDENT ? 0 : kd_group_x() * plan->span);
    row.first = begin + (kd_team_member(&row.team) << width_log2);
    row.end = form.schedule == KD_RESIDENT ? row.end : kd_lesser(row.end, begin + plan->span);
    row.step_log2 = size_log2 + width_log2;
    row.vecs = kd_count_for(form, (uint64_t)kd_greater(row.end - row.first + (1 << row.step_log2) - 1, 0) >>
                                      row.step_log2);
    return row;
}

/* Finds the thread's share, and then waits until it may touch memory. */
KD_INLINE kd_row kd_row_open(const kd_space *space, const kd_plan *plan, kd_chunk_form form) {
    kd_row row = kd_row_find(space, plan, form);
    kd_pdl_sync();
    return row;
}

/* Whether this is the one thread that writes what there is one of per team. */
KD_INLINE bool kd_row_leads(const kd_row *row) {
    return row->exists && kd_team_member(&row->team) == 0;
}

KD_INLINE kd_chunk kd_dense_chunk(const kd_row *row, kd_chunk_form form, int64_t col, int live) {
    kd_offsets within;
    KD_UNROLL
    for (int operand = 0; operand < KD_SPACE_OPERANDS; operand++)
        within.of[operand] = col;
    return (kd_chunk){form, row->space, row->start, within, col, 0, row->step_log2, live};
}

/* The chunk after the thread's first `done` vectors. With several dimensions in cols, it stops where the
 * first wraps around. */
KD_INLINE kd_chunk kd_chunk_after(const kd_row *row, int64_t done) {
    const kd_dim *fastest = &row->space->dim[KD_COL];
    int64_t col = row->first + (done << row->step_log2), left = row->vecs - done;
    kd_chunk chunk = kd_dense_chunk(row, row->form, col, (int)left);
    chunk.progress = (uint32_t)done;
    if (kd_vecs_along_cols(row->form))
        return chunk;
    if (row->form.schedule == KD_STRIDED && row->space->cols.rank > 1) {
        int64_t in_run = fastest->size - (int64_t)((uint64_t)col % (uint64_t)fastest->size);
        left = kd_lesser(left, ((in_run - 1) >> row->step_log2) + 1);
        chunk.within = kd_col_offsets(row->space, col);
    } else {
        chunk.within = kd_offsets_along(fastest, col);
    }
    chunk.live = (int)kd_lesser(left, row->form.vecs);
    return chunk;
}

KD_INLINE kd_chunk kd_edge_at(const kd_row *row, uint32_t edge) {
    int64_t col = edge < row->head ? edge : kd_length_of(row->space, row->form) - (row->edges - edge);
    kd_chunk_form single = {row->form.schedule, 1, 1, row->form.lead_bytes};
    return kd_dense_chunk(row, single, kd_holds_row(single.schedule) ? (uint32_t)col : col,
                          edge < row->edges);
}

/* Where the row is held, these two are all that a thread has. Either may have no live vector. */
KD_INLINE kd_chunk kd_only_chunk(const kd_row *row) {
    return kd_chunk_after(row, 0);
}

KD_INLINE kd_chunk kd_only_edge(const kd_row *row) {
    return kd_edge_at(row, kd_team_member(&row->team));
}

/* Runs the statement with `chunk` as each of the thread's edges in turn, and then as each of its chunks. */
#define KD_SWEEP(row, chunk, ...)                                                      \
    do {                                                                               \
        KD_ROLLED                                                                      \
        for (uint32_t edge_ = kd_team_member(&(row)->team); edge_ < (row)->edges;      \
             edge_ += kd_team_size(&(row)->team)) {                                    \
            kd_chunk chunk = kd_edge_at(row, edge_);                                   \
            __VA_ARGS__;                                                               \
        }                                                                              \
        KD_ROLLED                                                                      \
        for (int64_t done_ = 0; kd_count_for((row)->form, done_) < (row)->vecs;) {     \
            kd_chunk chunk = kd_chunk_after(row, kd_count_for((row)->form, done_));    \
            __VA_ARGS__;                                                               \
            if (chunk.form.schedule == KD_MAP)                                         \
                break;                                                                 \
            done_ += chunk.form.schedule == KD_STRIDED ? chunk.live : chunk.form.vecs; \
        }                                                                              \
    } while (0)

/* Runs the statement with `partial` as each of the thread's share of what the parts of its row found. */
#define KD_SWEEP_PARTIALS(row, partial, ...)                                               \
    do {                                                                                   \
        uint32_t count_ = (row)->exists ? (row)->plan->partial_count : 0;                  \
        KD_ROLLED                                                                          \
        for (uint32_t part_ = kd_team_member(&(row)->team); part_ < count_;                \
             part_ += kd_team_size(&(row)->team)) {                                        \
            kd_row_partial partial = (row)->plan->partials[(row)->index * count_ + part_]; \
            __VA_ARGS__;                                                                   \
        }                                                                                  \
    } while (0)

KD_INLINE void kd_store_partial(const kd_row *row, kd_row_partial partial) {
    if (kd_row_leads(row))
        row->plan->partials[row->index * row->plan->partial_count + kd_group_x()] = partial;
}

#endif
