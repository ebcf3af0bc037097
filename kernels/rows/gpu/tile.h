/* Copies a workgroup's tile of a kd_tiling from x to shared memory, and from there to y. */
#ifndef KD_ROWS_GPU_TILE_H
#define KD_ROWS_GPU_TILE_H

#include "arch/pipeline.h"
#include "arch/wave.h"
#include "rows/gpu/chunk.h"
#include "rows/tiling.h"

#ifdef __NVPTX__
#include "arch/nvidia_matrix.h"
#endif

enum { KD_TILE_X, KD_TILE_Y }; /* the operands */

/* What is known of a staged kernel while it compiles. */
typedef struct kd_staged_form {
    int bytes;       /* of an element */
    int rows, depth; /* a chunk has `depth` values from each of `rows` */
    bool loops;      /* a fragment may have several chunks */
} kd_staged_form;

/* Defines a kernel for 16-bit elements and one for 32-bit ones. Each calls body(args, form). */
#define KD_STAGED_KERNELS(symbol, body, type, depth, loops)     \
    KD_STAGED_KERNEL(symbol##_b16, body, type, 2, depth, loops) \
    KD_STAGED_KERNEL(symbol##_b32, body, type, 4, depth, loops)
#define KD_STAGED_KERNEL(symbol, body, type, bytes, depth, loops)                                     \
    KD_KERNEL_BETWEEN(symbol, KD_WAVE, KD_SWEEP_THREADS,                                              \
                      KD_GROUPS_AT(KD_SWEEP_THREADS, (loops) && (depth) == KD_SPLIT_DEPTH ? 80 : 64), \
                      type) {                                                                         \
        if (kd_tile_index(&args->tiling) < args->tiling.tiles)                                        \
            body(args, (kd_staged_form){bytes, KD_ROWS_OF_CHUNK(depth), depth, loops});               \
    }

typedef struct kd_row_tile {
    kd_staged_form form;
    const kd_space *space;
    const kd_tiling *tiling;
    int64_t slab, col, inner;    /* where it starts */
    uint32_t slabs, cols, width; /* less than the tiling's at a tensor's end */
} kd_row_tile;

/* One operand's share of a tile, in bytes. */
typedef struct kd_runs {
    KD_GLOBAL char *start;
    uint32_t count, length, pitch;
} kd_runs;

KD_INLINE KD_LOCAL char *kd_tile_memory(void) {
#ifdef __NVPTX__
    return kd_dynamic_shared;
#else
    KD_SHARED char memory[KD_STATIC_TILE_BYTES];
    return memory;
#endif
}

KD_INLINE uint32_t kd_multiply_high(uint32_t a, uint32_t b) {
#ifdef __NVPTX__ /* clang would make it a wide product, which ptxas pads with moves */
    __asm__("mul.hi.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    return (uint64_t)a * b >> 32;
#endif
}

KD_INLINE uint32_t kd_tile_index(const kd_tiling *tiling) {
    return kd_group_z() * tiling->groups_y + kd_group_y();
}

/* This workgroup's tile, over the first of the cols. */
KD_INLINE kd_row_tile kd_find_tile(const kd_space *space, const kd_tiling *tiling, kd_staged_form form) {
    uint32_t index = kd_tile_index(tiling), down = index;
    if (tiling->tiles_across > 1)
        down = index < tiling->tiles_across ? 0 : index / tiling->tiles_across;
    kd_row_tile tile = {form, space, tiling, .slab = (int64_t)((uint64_t)down * tiling->slabs),
                        .inner = (int64_t)((uint64_t)(index - down * tiling->tiles_across) * tiling->width)};
    tile.slabs = kd_lesser(tiling->slabs, space->rows.count - tile.slab);
    tile.cols = tiling->cols;
    tile.width = kd_lesser(tiling->width, space->inner.size - tile.inner);
    return tile;
}

/* Of the tile's first row among all. The others follow it. */
KD_INLINE int64_t kd_first_row(const kd_row_tile *tile) {
    return tile->slab * tile->space->inner.size + tile->inner;
}

KD_INLINE kd_runs kd_runs_of(const kd_row_tile *tile, int operand) {
    const kd_space *space = tile->space;
    uint32_t bytes = tile->form.bytes;
    int64_t slab_stride = space->dim[KD_ROW].stride[operand], col_stride = space->dim[KD_COL].stride[operand];
    KD_GLOBAL char *start = space->operand[operand].data +
                            (tile->slab * slab_stride + tile->col * col_stride + tile->inner) * bytes;
    uint32_t length = tile->width * bytes;
    switch (tile->tiling->run_kind) {
    case KD_RUN_PER_COL: return (kd_runs){start, tile->cols, length, (uint32_t)col_stride * bytes};
    case KD_RUN_PER_SLAB:
        return (kd_runs){start, tile->slabs, tile->cols * length, (uint32_t)slab_stride * bytes};
    default: return (kd_runs){start, 1, tile->slabs * tile->cols * length, 0};
    }
}

KD_INLINE uint32_t kd_misalignment(kd_runs runs) {
    return (uintptr_t)runs.start % KD_VEC_BYTES;
}

KD_INLINE bool kd_has_edges(kd_runs runs) {
    return (kd_misalignment(runs) | runs.pitch | runs.length) % KD_VEC_BYTES;
}

/* Where the tile's first element is in shared memory. */
KD_INLINE uint32_t kd_staged_at(const kd_row_tile *tile) {
    return kd_misalignment(kd_runs_of(tile, KD_TILE_X));
}

/* The bytes of shared memory that the runs reach over. */
KD_INLINE uint32_t kd_staged_bytes(const kd_tiling *tiling, kd_runs runs) {
    return kd_misalignment(runs) + (runs.count - 1) * tiling->run_pitch + runs.length;
}

/* An aligned vector of memory, which may start before its run or end after it. */
typedef struct kd_run_vector {
    KD_GLOBAL char *address;
    int32_t within; /* its run, in bytes */
} kd_run_vector;

/* The one that belongs at offset `at` of shared memory. Between two runs it is beyond the former's length. */
KD_INLINE kd_run_vector kd_run_vector_at(const kd_tiling *tiling, kd_runs runs, uint32_t at) {
    int32_t from_start = (int32_t)(at - kd_misalignment(runs));
    int32_t run = (int32_t)kd_multiply_high(from_start + KD_VEC_BYTES - 1, tiling->run_pitch_inverse);
    int32_t skip = (int32_t)(runs.pitch - tiling->run_pitch);
    return (kd_run_vector){runs.start - kd_misalignment(runs) + at + (int64_t)run * skip,
                           from_start - run * (int32_t)tiling->run_pitch};
}

KD_INLINE bool kd_in_run(kd_runs runs, kd_run_vector vector) {
    return vector.within < (int32_t)runs.length;
}

/* Whether all of it is its run's. */
KD_INLINE bool kd_is_inner_vector(kd_runs runs, kd_run_vector vector) {
    return vector.within >= 0 && vector.within + KD_VEC_BYTES <= (int32_t)runs.length;
}

/* Loops with `at` as the offset of each of the thread's vectors, or of the first of each `batch`. */
#define KD_EACH_TILE_VECTOR(tiling, runs, at, batch)                                       \
    KD_ROLLED                                                                              \
    for (uint32_t at = (kd_thread() + kd_wave() * KD_WAVE * ((batch) - 1)) * KD_VEC_BYTES; \
         (at) < kd_staged_bytes(tiling, runs); (at) += (tiling)->threads * KD_VEC_BYTES * (batch))

enum { KD_BATCH = 4, KD_BATCH_STEP = KD_WAVE * KD_VEC_BYTES }; /* a wave's batch is contiguous */

/* Starts the copies of a batch of vectors. Where there is cp.async they end with kd_await_vectors. On AMD
 * `spare` is read for those that do not exist, since a load in a branch would be waited for there. */
KD_INLINE void kd_load_vectors(uint32_t at, int count, KD_GLOBAL char *const *from, const bool *exists,
                               KD_GLOBAL char *spare) {
#ifdef __NVPTX__
    (void)spare;
    KD_EACH (i, count)
        __asm__ volatile(
            "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(
                kd_address_of(kd_tile_memory()) + at + i * KD_BATCH_STEP),
            "l"(from[i]), "r"((int)exists[i])
            : "memory");
#else
    uint32_t words[KD_BATCH][4];
    KD_EACH (i, count)
        kd_load_words(exists[i] ? from[i] : spare, 4, words[i]);
    KD_EACH (i, count)
        kd_pin_vector(words[i], 4);
    KD_EACH (i, count)
        if (exists[i])
            *(KD_LOCAL kd_i32x4 *)(kd_tile_memory() + at + i * KD_BATCH_STEP) =
                (kd_i32x4){words[i][0], words[i][1], words[i][2], words[i][3]};
#endif
}

KD_INLINE void kd_await_vectors(void) {
#ifdef __NVPTX__
    kd_cp_async_commit();
    kd_cp_async_wait(0);
#endif
}

/* The bytes beside a run come along with it. */
KD_INLINE void kd_load_runs(const kd_tiling *tiling, kd_runs runs, bool single) {
    KD_EACH_TILE_VECTOR (tiling, runs, first, KD_BATCH) {
        KD_GLOBAL char *from[KD_BATCH];
        bool exists[KD_BATCH];
        KD_EACH (i, KD_BATCH) {
            uint32_t at = first + i * KD_BATCH_STEP;
            kd_run_vector vector = kd_run_vector_at(tiling, runs, at);
            from[i] =
                single ? runs.start - kd_misalignment(runs) + first + i * KD_BATCH_STEP : vector.address;
            exists[i] = at < kd_staged_bytes(tiling, runs) && (single || kd_in_run(runs, vector));
        }
        kd_load_vectors(first, KD_BATCH, from, exists, runs.start - kd_misalignment(runs));
    }
}

KD_INLINE bool kd_may_read(const kd_row_tile *tile, KD_GLOBAL const char *start, KD_GLOBAL const char *end) {
    return start >= tile->space->operand[KD_TILE_X].data && end <= tile->tiling->readable_end;
}

/* The same where some of those bytes may not be read. */
KD_INLINE void kd_load_runs_exactly(const kd_row_tile *tile, kd_runs runs) {
    KD_EACH_TILE_VECTOR (tile->tiling, runs, at, 1) {
        kd_run_vector vector = kd_run_vector_at(tile->tiling, runs, at);
        if (!kd_in_run(runs, vector))
            continue;
        if (kd_is_inner_vector(runs, vector) ||
            kd_may_read(tile, vector.address, vector.address + KD_VEC_BYTES)) {
            kd_load_vectors(at, 1, &vector.address, &(bool){true}, vector.address);
            continue;
        }
        uint16_t halves[KD_VEC_BYTES / 2]; /* beyond the run they repeat its end, which spares a branch */
        KD_EACH (i, KD_VEC_BYTES / 2) {
            int32_t within = vector.within + 2 * i, last = (int32_t)runs.length - 2;
            within = within < 0 ? 0 : within > last ? last : within;
            halves[i] = *(KD_GLOBAL const uint16_t *)(vector.address + (within - vector.within));
        }
        KD_EACH (i, KD_VEC_BYTES / 2)
            ((KD_LOCAL uint16_t *)(kd_tile_memory() + at))[i] = halves[i];
    }
}

KD_INLINE bool kd_may_read_vectors(const kd_row_tile *tile, kd_runs runs) {
    KD_GLOBAL const char *end = runs.start + (uint64_t)(runs.count - 1) * runs.pitch + runs.length;
    return !kd_has_edges(runs) ||
           kd_may_read(tile, runs.start - kd_misalignment(runs), end + -(uintptr_t)end % KD_VEC_BYTES);
}

/* Returns once all of the workgroup can read the tile. */
KD_INLINE void kd_load_tile(const kd_row_tile *tile) {
    kd_runs runs = kd_runs_of(tile, KD_TILE_X);
    if (__builtin_expect(!kd_may_read_vectors(tile, runs), false))
        kd_load_runs_exactly(tile, runs);
    else if (tile->tiling->run_kind == KD_ONE_RUN)
        kd_load_runs(tile->tiling, runs, true);
    else
        kd_load_runs(tile->tiling, runs, false);
    kd_await_vectors();
    kd_barrier();
}

/* The first workgroups ask the L2 for their tile, while the previous kernel drains. */
KD_INLINE void kd_prefetch_first_tile(const kd_row_tile *tile) {
    if (!KD_HAS_PDL || kd_tile_index(tile->tiling) >= tile->tiling->first_tiles)
        return;
    kd_runs runs = kd_runs_of(tile, KD_TILE_X);
    KD_EACH_TILE_VECTOR (tile->tiling, runs, at, 1) {
        kd_run_vector vector = kd_run_vector_at(tile->tiling, runs, at);
        if (kd_in_run(runs, vector))
            kd_prefetch_l2(vector.address);
    }
}

/* 16 bytes of shared memory that start on any even address. */
KD_INLINE kd_i32x4 kd_read_shifted(KD_LOCAL const char *from) {
    uint32_t skew = (uint32_t)(uintptr_t)from % 4;
    KD_LOCAL const uint32_t *words = (KD_LOCAL const uint32_t *)(from - skew);
    kd_i32x4 vector;
    KD_EACH (i, 4)
        vector[i] = (int32_t)(skew ? words[i] >> 16 | words[i + 1] << 16 : words[i]);
    return vector;
}

KD_INLINE void kd_store_inner_vector(kd_runs runs, kd_run_vector vector, KD_LOCAL const char *from,
                                     bool shifted) {
    if (kd_is_inner_vector(runs, vector))
        *(KD_GLOBAL kd_i32x4 *)vector.address =
            shifted ? kd_read_shifted(from) : *(KD_LOCAL const kd_i32x4 *)from;
}

/* Stores what lies before each run's first whole vector, and after its last. Neighbouring lanes take an edge,
 * which makes it one write: the L2 is slow at parts of a sector. */
KD_INLINE void kd_store_run_edges(const kd_row_tile *tile, kd_runs runs) {
    enum { HALVES = KD_VEC_BYTES / 2, LANES = 2 * HALVES };
    if (!kd_has_edges(runs))
        return;
    bool at_tail = kd_thread() % LANES >= HALVES;
    uint32_t own = kd_thread() % HALVES * 2;
    KD_ROLLED
    for (uint32_t run = kd_thread() / LANES; run < runs.count; run += tile->tiling->threads / LANES) {
        KD_GLOBAL char *start = runs.start + (uint64_t)run * runs.pitch;
        uint32_t head = kd_lesser(-(uint32_t)(uintptr_t)start % KD_VEC_BYTES, runs.length);
        uint32_t tail = (runs.length - head) % KD_VEC_BYTES,
                 within = at_tail ? runs.length - tail + own : own;
        KD_LOCAL const char *from =
            kd_tile_memory() + (kd_staged_at(tile) + run * tile->tiling->run_pitch + within);
        if (own < (at_tail ? tail : head))
            *(KD_GLOBAL uint16_t *)(start + within) = *(KD_LOCAL const uint16_t *)from;
    }
}

/* Waits for the workgroup, and writes what it left in x's place. The vectors are aligned in y. */
KD_INLINE void kd_store_tile(const kd_row_tile *tile) {
    const kd_tiling *tiling = tile->tiling;
    kd_runs runs = kd_runs_of(tile, KD_TILE_Y);
    int32_t shift = (int32_t)(kd_staged_at(tile) - kd_misalignment(runs));
    KD_LOCAL const char *from = kd_tile_memory();
    kd_barrier();
    if (shift) {
        KD_EACH_TILE_VECTOR (tiling, runs, at, 1)
            kd_store_inner_vector(runs, kd_run_vector_at(tiling, runs, at), from + shift + at, true);
    } else if (tiling->run_kind != KD_ONE_RUN) {
        KD_EACH_TILE_VECTOR (tiling, runs, at, 1)
            kd_store_inner_vector(runs, kd_run_vector_at(tiling, runs, at), from + at, false);
    } else {
        KD_EACH_TILE_VECTOR (tiling, runs, at, 1) {
            int32_t within = (int32_t)(at - kd_misalignment(runs));
            kd_store_inner_vector(runs, (kd_run_vector){runs.start + within, within}, from + at, false);
        }
    }
    kd_store_run_edges(tile, runs);
}

#endif
