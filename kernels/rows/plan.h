/* How the host shares a row op or an elementwise op among GPU threads.
 *
 *   row     the cols elements that have one position in a space's rows and inner
 *   team    the threads of one workgroup that work on one row; a power of two
 *   part    the stretch of a row that one team takes, where several workgroups split it
 *   vector  the neighbouring elements that one thread moves with one instruction
 *   chunk   the vectors that one thread has in flight together
 *
 * An op lists its kernels once, for both the GPU and the host, as
 *
 *   X(name, schedule, values of a chunk, registers a thread may have on NVIDIA, summary) */
#ifndef KD_ROWS_PLAN_H
#define KD_ROWS_PLAN_H

#include "rows/space.h"

/* The first four take 16 bytes of operand 0 along cols as a vector, and need a dense layout with inner = 1.
 */
enum kd_schedule {
    KD_MAP,      /* one chunk a thread, and as many parts as that takes: for ops that reduce nothing */
    KD_RESIDENT, /* one chunk a thread and one part, so the row stays in registers */
    KD_CLUSTER,  /* likewise, but with a part for each workgroup of a cluster */
    KD_STREAM,   /* any number of chunks; parts meet in the workspace */
    KD_COLUMNS,  /* a vector crosses KD_COLUMNS_VEC neighbouring rows of an aligned layout */
    KD_STRIDED   /* a vector is one element, so any layout will do */
};

enum {
    KD_VEC_BYTES = 16,
    KD_SLICE = 8, /* values of a chunk to work on at once, where all of them would take too many registers */
    KD_COLUMNS_VEC = 4,
    KD_MAX_THREADS = 512,   /* more would leave a thread only 64 registers on gfx9 */
    KD_SWEEP_THREADS = 256, /* the most where a row need not fit: KD_STREAM, KD_COLUMNS and KD_STRIDED */
    KD_MAX_CLUSTER = 16
};

/* Of the kernels that hold their row. The largest workgroups can be held only to 64 or 128 registers. */
#define KD_MOST_THREADS(registers) ((registers) % 64 ? KD_MAX_THREADS / 2 : KD_MAX_THREADS)

static inline __attribute__((always_inline)) int kd_holds_row(enum kd_schedule schedule) {
    return schedule == KD_RESIDENT || schedule == KD_CLUSTER;
}

/* What a launch does. Parts that meet in the workspace take a launch for each. */
enum kd_phase { KD_PHASE_REDUCE = 1, KD_PHASE_WRITE = 2 };

/* What one part found, in the op's own terms. */
typedef struct __attribute__((aligned(16))) kd_row_partial {
    float first, second;
    int64_t tally;
} kd_row_partial;

/* The grid has the parts along x, and the groups of rows along y and then z. */
typedef struct kd_plan {
    KD_GLOBAL kd_row_partial *partials; /* [row][partial_count] */
    int64_t rows;
    int64_t span;   /* the elements of a part */
    uint32_t teams; /* per workgroup */
    uint32_t team_size_log2;
    uint32_t team_stride_log2; /* a team's threads lie this far apart, with other rows' between them */
    uint32_t groups_y;
    uint32_t partial_count;
    uint32_t phases;
    uint32_t first_groups, first_parts; /* those that fill the device when the launch begins */
    uint32_t has_edges;                 /* some row starts or ends within a vector */
    uint32_t rows_ahead;                /* how far the L2 is asked to read ahead, or 0 */
} kd_plan;

/* Room for any row op's work, so that launchers can copy it. */
typedef union kd_row_work {
    kd_space space;
    char bytes[sizeof(kd_space) + 256];
} kd_row_work;

/* Declares the one parameter of an op's GPU kernels. The work opens with its kd_space. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a declared name and a type
#define KD_ROW_CALL(name, work_type)                                                                         \
    typedef struct name {                                                                                    \
        kd_plan plan;                                                                                        \
        work_type work;                                                                                      \
    } name;                                                                                                  \
    _Static_assert(sizeof(work_type) <= sizeof(kd_row_work) && _Alignof(work_type) == _Alignof(kd_row_work), \
                   "the work must fit kd_row_work")
// NOLINTEND(bugprone-macro-parentheses)

#endif
