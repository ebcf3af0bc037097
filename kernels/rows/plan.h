/* How the host shares a row op or an elementwise op among GPU threads.
 *
 *   line   the cols elements that have one position in rows and inner
 *   team   the threads of one workgroup that work on one line; a power of two
 *   part   the stretch of a line that one team takes, where several workgroups share it
 *   pack   the neighbouring elements that one thread moves with one instruction
 *   chunk  the packs that one thread has in flight together
 *
 * An op lists its kernels once, for both the GPU and the host, as
 *
 *   X(name, schedule, values of a chunk, registers a thread may have on NVIDIA, summary) */
#ifndef KD_ROWS_PLAN_H
#define KD_ROWS_PLAN_H

#include "rows/space.h"

/* The first four take 16 bytes of operand 0 along cols as a pack, and need a dense layout with inner = 1. */
enum kd_schedule {
    KD_MAP,      /* one chunk a thread, and as many parts as that takes: for ops that reduce nothing */
    KD_RESIDENT, /* one chunk a thread and one part, so the line stays in registers */
    KD_CLUSTER,  /* likewise, but with a part for each workgroup of a cluster */
    KD_STREAM,   /* any number of chunks; parts meet in the workspace */
    KD_COLUMNS,  /* a pack crosses KD_COLUMNS_PACK neighbouring lines of an aligned layout */
    KD_STRIDED   /* a pack is one element, so any layout will do */
};

enum {
    KD_PACK_BYTES = 16,
    KD_SLICE = 8, /* values of a chunk to work on at once, where all of them would take too many registers */
    KD_COLUMNS_PACK = 4,
    KD_MAX_THREADS = 512,   /* more would leave a thread only 64 registers on gfx9 */
    KD_SWEEP_THREADS = 256, /* the most where a line need not fit: KD_STREAM, KD_COLUMNS and KD_STRIDED */
    KD_MAX_CLUSTER = 16
};

/* Of the kernels that hold their line. The largest workgroups can be held only to 64 or 128 registers. */
#define KD_MOST_THREADS(registers) ((registers) % 64 ? KD_MAX_THREADS / 2 : KD_MAX_THREADS)

static inline __attribute__((always_inline)) int kd_holds_line(enum kd_schedule schedule) {
    return schedule == KD_RESIDENT || schedule == KD_CLUSTER;
}

/* What a launch does. Parts that meet in the workspace take a launch for each. */
enum kd_phase { KD_GATHER = 1, KD_WRITE = 2 };

/* What one part found, in the op's own terms. */
typedef struct __attribute__((aligned(16))) kd_partial {
    float first, second;
    int64_t tally;
} kd_partial;

/* The grid has the parts along x, and the groups of lines along y and then z. */
typedef struct kd_plan {
    KD_GLOBAL kd_partial *partials; /* [line][partial_count] */
    int64_t lines;
    int64_t span;   /* the elements of a part */
    uint32_t teams; /* per workgroup */
    uint32_t team_size_log2;
    uint32_t team_stride_log2; /* a team's threads lie this far apart, with other lines' between them */
    uint32_t groups_y;
    uint32_t partial_count;
    uint32_t phases;
    uint32_t first_groups, first_parts; /* those that fill the device when the launch begins */
    uint32_t has_edges;                 /* some line starts or ends within a pack */
    uint32_t lines_ahead;               /* how far the L2 is asked to read ahead, or 0 */
} kd_plan;

/* Declares the one parameter of an op's kernels. */
#define KD_PLANNED(name, work_type) \
    typedef struct name {           \
        kd_plan plan;               \
        work_type work;             \
    } name

#endif
