/* A thread's share of a kd_plan: its line, and the chunks of it that are its own.
 *
 * Packs along cols start where operand 0 is on 16 bytes. The few elements before the first and after the last
 * are the line's edges, and come as chunks of one element. So no access leaves a tensor, and rows that start
 * anywhere are still moved 16 bytes at a time. */
#ifndef KD_ROWS_GPU_LINE_H
#define KD_ROWS_GPU_LINE_H

#include "rows/gpu/team.h"

enum { KD_MAX_VALUES = 64 }; /* of a chunk */

/* What is known of a kernel while it compiles. */
typedef struct kd_form {
    enum kd_schedule schedule;
    int width;      /* the elements of a pack */
    int packs;      /* of a chunk */
    int lead_bytes; /* the element size of operand 0, or 0 if it is known at run time only */
} kd_form;

/* Defines the kernels of one line of an op's list of variants. Each calls body(args, form). */
#define KD_LINE_KERNELS(body, type, name, schedule, values, registers) \
    KD_KERNELS_FOR_##schedule(body##_##name, body, type, schedule, values, registers)

#define KD_LINE_KERNEL(threads, width, lead_bytes, symbol, body, type, schedule, values, registers) \
    KD_KERNEL_BETWEEN(symbol, KD_WAVE, threads, KD_GROUPS_AT(threads, registers), type) {           \
        body(args, (kd_form){schedule, width, (values) / (width), lead_bytes});                     \
    }

#define KD_PACKED_KERNELS(threads, symbol, ...)              \
    KD_LINE_KERNEL(threads, 8, 2, symbol##_b16, __VA_ARGS__) \
    KD_LINE_KERNEL(threads, 4, 4, symbol##_b32, __VA_ARGS__)

#define KD_KERNELS_FOR_KD_MAP(...) KD_PACKED_KERNELS(KD_SWEEP_THREADS, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_RESIDENT(symbol, body, type, schedule, values, registers) \
    KD_PACKED_KERNELS(KD_MOST_THREADS(registers), symbol, body, type, schedule, values, registers)
#define KD_KERNELS_FOR_KD_STREAM(...) KD_PACKED_KERNELS(KD_SWEEP_THREADS, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_COLUMNS(symbol, ...)                                      \
    KD_LINE_KERNEL(KD_SWEEP_THREADS, KD_COLUMNS_PACK, 2, symbol##_b16, __VA_ARGS__) \
    KD_LINE_KERNEL(KD_SWEEP_THREADS, KD_COLUMNS_PACK, 4, symbol##_b32, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_STRIDED(...) KD_LINE_KERNEL(KD_SWEEP_THREADS, 1, 0, __VA_ARGS__)
#if KD_HAS_CLUSTERS
#define KD_KERNELS_FOR_KD_CLUSTER KD_KERNELS_FOR_KD_RESIDENT
#else
#define KD_KERNELS_FOR_KD_CLUSTER(...)
#endif

typedef struct kd_line {
    kd_form form;
    const kd_space *space;
    const kd_plan *plan;
    kd_team team;
    int64_t index; /* with KD_COLUMNS, of the first of the pack's lines */
    bool exists;   /* if not, the thread has no chunks and only joins the reductions */
    kd_offsets start;
    int64_t first, end; /* the thread's packs start at columns first, first + step, ... below end */
    int64_t packs;      /* how many those are */
    uint32_t step_log2;
    uint32_t head, edges; /* the edges are the first `head` and the last edges - head elements */
} kd_line;

/* It holds no pointer to its line: that would keep the form in memory, where loops cannot unroll by it. */
typedef struct kd_chunk {
    kd_form form;
    const kd_space *space;
    kd_offsets start, within; /* of its line, and of its first pack from there */
    int64_t col;              /* of that pack */
    uint32_t progress;        /* the thread's packs before that one */
    uint32_t step_log2;
    int live;    /* the packs below this one exist */
    int skipped; /* in a slice, the chunk's packs before its own first */
} kd_chunk;

KD_INLINE bool kd_packs_along_cols(kd_form form) {
    return form.schedule < KD_COLUMNS;
}

KD_INLINE int kd_values_of(kd_form form) {
    return form.packs * form.width;
}

KD_INLINE int64_t kd_lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

KD_INLINE int64_t kd_greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* A count of one thread's packs. Along cols each is 16 bytes of memory, so 32 bits are enough. */
KD_INLINE int64_t kd_count_for(kd_form form, int64_t count) {
    return kd_packs_along_cols(form) ? (int32_t)count : count;
}

KD_INLINE kd_offsets kd_offsets_along(const kd_dim *dim, int64_t index) {
    return (kd_offsets){
        {index * dim->stride[0], index * dim->stride[1], index * dim->stride[2], index * dim->stride[3]}};
}

/* kd_dims_offsets, without its loop in the usual case. */
KD_INLINE kd_offsets kd_offsets_in(const kd_dims *dims, int64_t index) {
    if (__builtin_expect(dims->rank > 1, false))
        return kd_dims_offsets(dims, index);
    return kd_offsets_along(dims->dim, index);
}

KD_INLINE kd_offsets kd_line_start(const kd_space *space, int64_t index) {
    if (space->rows.count == 1)
        return kd_offsets_along(&space->inner, index);
    int64_t row = space->inner.size == 1 ? index : (int64_t)((uint64_t)index / (uint64_t)space->inner.size);
    kd_offsets start = kd_offsets_in(&space->rows, row);
    KD_UNROLL
    for (int operand = 0; operand < KD_SPACE_OPERANDS; operand++)
        start.of[operand] += (index - row * space->inner.size) * space->inner.stride[operand];
    return start;
}

/* Where a line is known to be short, saying so spares the 64-bit arithmetic. */
KD_INLINE int64_t kd_length_of(const kd_space *space, kd_form form) {
    return kd_holds_line(form.schedule) ? space->cols.count & 0xffffff : space->cols.count;
}

/* Takes the edges off [0, end). */
KD_INLINE void kd_line_trim(kd_line *line) {
    uint32_t width = line->form.width;
    uint32_t position = (uintptr_t)line->space->operand[0].data / line->form.lead_bytes + line->start.of[0];
    line->head = kd_lesser(-position % width, line->end);
    uint32_t tail = (uint32_t)(line->end - line->head) % width;
    line->edges = kd_group_x() == 0 ? line->head + tail : 0;
    line->end -= tail;
}

KD_INLINE uint32_t kd_group_of_lines(const kd_plan *plan) {
    return kd_group_z() * plan->groups_y + kd_group_y();
}

KD_INLINE kd_line kd_line_find(const kd_space *space, const kd_plan *plan, kd_form form) {
    bool packed = kd_packs_along_cols(form);
    uint32_t size_log2 = plan->team_size_log2, stride_log2 = packed ? 0 : plan->team_stride_log2;
    uint32_t team =
        kd_thread() >> (size_log2 + stride_log2) << stride_log2 | (kd_thread() & ((1u << stride_log2) - 1));

    kd_line line = {form, space, plan, kd_team_of(size_log2, stride_log2)};
    line.index =
        (int64_t)((uint64_t)kd_group_of_lines(plan) * plan->teams + team) * (packed ? 1 : form.width);
    line.exists = line.index < plan->lines;
    line.start = packed ? kd_offsets_in(&space->rows, line.index) : kd_line_start(space, line.index);
    line.end = line.exists ? kd_length_of(space, form) : 0;
    if (packed && plan->has_edges)
        kd_line_trim(&line);

    uint32_t width_log2 = packed ? __builtin_ctz(form.width) : 0;
    int64_t begin = line.head + (form.schedule == KD_RESIDENT ? 0 : kd_group_x() * plan->span);
    line.first = begin + (kd_team_member(&line.team) << width_log2);
    line.end = form.schedule == KD_RESIDENT ? line.end : kd_lesser(line.end, begin + plan->span);
    line.step_log2 = size_log2 + width_log2;
    line.packs = kd_count_for(
        form, (uint64_t)kd_greater(line.end - line.first + (1 << line.step_log2) - 1, 0) >> line.step_log2);
    return line;
}

/* Finds the thread's share, and then waits until it may touch memory. */
KD_INLINE kd_line kd_line_open(const kd_space *space, const kd_plan *plan, kd_form form) {
    kd_line line = kd_line_find(space, plan, form);
    kd_pdl_sync();
    return line;
}

/* Whether this is the one thread that writes what there is one of per team. */
KD_INLINE bool kd_line_leads(const kd_line *line) {
    return line->exists && kd_team_member(&line->team) == 0;
}

KD_INLINE kd_chunk kd_dense_chunk(const kd_line *line, kd_form form, int64_t col, int live) {
    return (kd_chunk){form, line->space, line->start, {{col, col, col, col}}, col, 0, line->step_log2, live};
}

/* The chunk after the thread's first `done` packs. With several dimensions in cols, it stops where the first
 * wraps around. */
KD_INLINE kd_chunk kd_chunk_after(const kd_line *line, int64_t done) {
    const kd_dims *cols = &line->space->cols;
    int64_t col = line->first + (done << line->step_log2), left = line->packs - done;
    kd_chunk chunk = kd_dense_chunk(line, line->form, col, (int)left);
    chunk.progress = (uint32_t)done;
    if (kd_packs_along_cols(line->form))
        return chunk;
    if (line->form.schedule == KD_STRIDED && cols->rank > 1) {
        int64_t in_run = cols->dim[0].size - (int64_t)((uint64_t)col % (uint64_t)cols->dim[0].size);
        left = kd_lesser(left, ((in_run - 1) >> line->step_log2) + 1);
        chunk.within = kd_dims_offsets(cols, col);
    } else {
        chunk.within = kd_offsets_along(cols->dim, col);
    }
    chunk.live = (int)kd_lesser(left, line->form.packs);
    return chunk;
}

KD_INLINE kd_chunk kd_edge_at(const kd_line *line, uint32_t edge) {
    int64_t col = edge < line->head ? edge : kd_length_of(line->space, line->form) - (line->edges - edge);
    kd_form single = {line->form.schedule, 1, 1, line->form.lead_bytes};
    return kd_dense_chunk(line, single, kd_holds_line(single.schedule) ? (uint32_t)col : col,
                          edge < line->edges);
}

/* Where the line is held, these two are all that a thread has. Either may have no live pack. */
KD_INLINE kd_chunk kd_only_chunk(const kd_line *line) {
    return kd_chunk_after(line, 0);
}

KD_INLINE kd_chunk kd_only_edge(const kd_line *line) {
    return kd_edge_at(line, kd_team_member(&line->team));
}

/* Runs the statement with `chunk` as each of the thread's edges in turn, and then as each of its chunks. */
#define KD_SWEEP(line, chunk, ...)                                                      \
    do {                                                                                \
        KD_ROLLED                                                                       \
        for (uint32_t edge_ = kd_team_member(&(line)->team); edge_ < (line)->edges;     \
             edge_ += kd_team_size(&(line)->team)) {                                    \
            kd_chunk chunk = kd_edge_at(line, edge_);                                   \
            __VA_ARGS__;                                                                \
        }                                                                               \
        KD_ROLLED                                                                       \
        for (int64_t done_ = 0; kd_count_for((line)->form, done_) < (line)->packs;) {   \
            kd_chunk chunk = kd_chunk_after(line, kd_count_for((line)->form, done_));   \
            __VA_ARGS__;                                                                \
            if (chunk.form.schedule == KD_MAP)                                          \
                break;                                                                  \
            done_ += chunk.form.schedule == KD_STRIDED ? chunk.live : chunk.form.packs; \
        }                                                                               \
    } while (0)

/* Runs the statement with `partial` as each of the thread's share of what the parts of its line found. */
#define KD_SWEEP_PARTIALS(line, partial, ...)                                            \
    do {                                                                                 \
        uint32_t count_ = (line)->exists ? (line)->plan->partial_count : 0;              \
        KD_ROLLED                                                                        \
        for (uint32_t part_ = kd_team_member(&(line)->team); part_ < count_;             \
             part_ += kd_team_size(&(line)->team)) {                                     \
            kd_partial partial = (line)->plan->partials[(line)->index * count_ + part_]; \
            __VA_ARGS__;                                                                 \
        }                                                                                \
    } while (0)

KD_INLINE void kd_leave_partial(const kd_line *line, kd_partial partial) {
    if (kd_line_leads(line))
        line->plan->partials[line->index * line->plan->partial_count + kd_group_x()] = partial;
}

#endif
