/* A thread's share of a kd_plan: its line, and the chunks of it that are its own.
 *
 * Packs along cols start where operand 0 is on 16 bytes. The few elements before the first and after the last
 * are the line's edges, and come as chunks of one element. So no access leaves a tensor, and rows that start
 * anywhere are still moved 16 bytes at a time. */
#ifndef KD_COMMON_LINE_H
#define KD_COMMON_LINE_H

#include "common/team.h"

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
#define KD_KERNELS_FOR_KD_RESIDENT(...) KD_PACKED_KERNELS(KD_MAX_THREADS, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_STREAM(...) KD_PACKED_KERNELS(KD_SWEEP_THREADS, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_COLUMNS(...) KD_LINE_KERNEL(KD_SWEEP_THREADS, KD_COLUMNS_PACK, 0, __VA_ARGS__)
#define KD_KERNELS_FOR_KD_STRIDED(...) KD_LINE_KERNEL(KD_SWEEP_THREADS, 1, 0, __VA_ARGS__)
#if KD_HAS_CLUSTERS
#define KD_KERNELS_FOR_KD_CLUSTER(...) KD_PACKED_KERNELS(KD_MAX_THREADS, __VA_ARGS__)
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
    uint32_t step_log2;
    uint32_t head, edges; /* the edges are the first `head` and the last edges - head elements */
} kd_line;

/* It holds no pointer to its line: that would keep the form in memory, where loops cannot unroll by it. */
typedef struct kd_chunk {
    kd_form form;
    const kd_space *space;
    kd_offsets start, within; /* of its line, and of its first pack from there */
    int64_t col;              /* of that pack */
    uint32_t progress;        /* the columns from the thread's first pack to that one */
    uint32_t step_log2;
    int live;    /* how many of its packs exist */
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

KD_INLINE kd_offsets kd_line_start(const kd_space *space, int64_t index) {
    int64_t row = space->inner.size == 1 ? index : (int64_t)((uint64_t)index / (uint64_t)space->inner.size);
    kd_offsets start = kd_dims_offsets(&space->rows, row);
    KD_UNROLL
    for (int operand = 0; operand < KD_SPACE_OPERANDS; operand++)
        start.of[operand] += (index - row * space->inner.size) * space->inner.stride[operand];
    return start;
}

/* Where a line is known to be short, saying so spares the 64-bit arithmetic. */
KD_INLINE int64_t kd_length_of(const kd_space *space, kd_form form) {
    bool is_short = form.schedule == KD_RESIDENT || form.schedule == KD_CLUSTER;
    return is_short ? space->cols.count & 0xffffff : space->cols.count;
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

/* Finds the thread's share, and then waits until it may touch memory. */
KD_INLINE kd_line kd_line_open(const kd_space *space, const kd_plan *plan, kd_form form) {
    bool packed = kd_packs_along_cols(form);
    uint32_t size_log2 = plan->team_size_log2, stride_log2 = packed ? 0 : plan->team_stride_log2;
    uint32_t team =
        kd_thread() >> (size_log2 + stride_log2) << stride_log2 | (kd_thread() & ((1u << stride_log2) - 1));
    uint32_t group = kd_group_z() * plan->groups_y + kd_group_y();

    kd_line line = {form, space, plan, kd_team_of(size_log2, stride_log2)};
    line.index = (int64_t)((uint64_t)group * plan->teams + team) * (packed ? 1 : form.width);
    line.exists = line.index < plan->lines;
    line.start = packed ? kd_dims_offsets(&space->rows, line.index) : kd_line_start(space, line.index);
    line.end = line.exists ? kd_length_of(space, form) : 0;
    if (packed)
        kd_line_trim(&line);

    uint32_t width_log2 = packed ? __builtin_ctz(form.width) : 0;
    int64_t begin = line.head + (form.schedule == KD_RESIDENT ? 0 : kd_group_x() * plan->span);
    line.first = begin + (kd_team_member(&line.team) << width_log2);
    line.end = form.schedule == KD_RESIDENT ? line.end : kd_lesser(line.end, begin + plan->span);
    line.step_log2 = size_log2 + width_log2;
    kd_wait_for_previous();
    return line;
}

/* Whether this is the one thread that writes what there is one of per team. */
KD_INLINE bool kd_line_leads(const kd_line *line) {
    return line->exists && kd_team_member(&line->team) == 0;
}

KD_INLINE kd_chunk kd_dense_chunk(const kd_line *line, kd_form form, int64_t col) {
    return (kd_chunk){
        form,           line->space, line->start, {{col, col, col, col}}, col, (uint32_t)(col - line->first),
        line->step_log2};
}

/* The chunk that starts at `col`. With several dimensions in cols, it stops where the first wraps around. */
KD_INLINE kd_chunk kd_chunk_at(const kd_line *line, int64_t col) {
    const kd_dims *cols = &line->space->cols;
    kd_chunk chunk = kd_dense_chunk(line, line->form, col);
    int64_t left = line->end - col;
    if (!kd_packs_along_cols(line->form))
        chunk.within = kd_dims_offsets(cols, col);
    if (line->form.schedule == KD_STRIDED && cols->rank > 1)
        left = kd_lesser(left, cols->dim[0].size - (int64_t)((uint64_t)col % (uint64_t)cols->dim[0].size));
    int32_t reach = (int32_t)kd_lesser(left, line->form.packs << line->step_log2);
    chunk.live = left > 0 ? ((reach - 1) >> line->step_log2) + 1 : 0;
    return chunk;
}

KD_INLINE kd_chunk kd_edge_at(const kd_line *line, uint32_t edge) {
    int64_t col = edge < line->head ? edge : kd_length_of(line->space, line->form) - (line->edges - edge);
    if (line->form.schedule == KD_RESIDENT)
        col = (uint32_t)col;
    kd_chunk chunk = kd_dense_chunk(line, (kd_form){line->form.schedule, 1, 1, line->form.lead_bytes}, col);
    chunk.live = edge < line->edges;
    return chunk;
}

/* With KD_RESIDENT these two are all that a thread has. Either may have no live pack. */
KD_INLINE kd_chunk kd_only_chunk(const kd_line *line) {
    return kd_chunk_at(line, line->first);
}

KD_INLINE kd_chunk kd_only_edge(const kd_line *line) {
    return kd_edge_at(line, kd_team_member(&line->team));
}

/* Runs the statement with `chunk` as each of the thread's edges in turn, and then as each of its chunks. */
#define KD_SWEEP(line, chunk, ...)                                                  \
    do {                                                                            \
        KD_ROLLED                                                                   \
        for (uint32_t edge_ = kd_team_member(&(line)->team); edge_ < (line)->edges; \
             edge_ += kd_team_size(&(line)->team)) {                                \
            kd_chunk chunk = kd_edge_at(line, edge_);                               \
            __VA_ARGS__;                                                            \
        }                                                                           \
        KD_ROLLED                                                                   \
        for (int64_t col_ = (line)->first; col_ < (line)->end;) {                   \
            kd_chunk chunk = kd_chunk_at(line, col_);                               \
            __VA_ARGS__;                                                            \
            if (chunk.form.schedule == KD_MAP)                                      \
                break;                                                              \
            col_ += chunk.live << (line)->step_log2;                                \
        }                                                                           \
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
