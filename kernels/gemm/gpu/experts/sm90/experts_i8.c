/* gemm_experts and gemm_glu for KD_I8_ROWS, on wgmma: persistent and warp-specialised.
 *
 * TMA cannot gather rows, so the producer is a warpgroup on cp.async. That also lets it order the weights so
 * that a thread's accumulators are neighbours in c, or a gate and its up. The epilogue then goes straight
 * from registers to memory, while the pipeline fills for the next tile. */
#include "arch/nvidia_float_matrix.h"
#include "arch/wave.h"
#include "gemm/gpu/experts/glu.h"
#include "gemm/gpu/experts/pairs.h"
#include "tile/pipeline.h"
#include "tile/wgmma.h"

enum {
    CONSUMER_THREADS = KD_I8_THREADS - KD_WARPGROUP,
    CONSUMER_REGISTERS = 216,
    PRODUCER_REGISTERS = 72,
    BARRIER_CONSUMERS = 1,
    MMA_ROWS = 64, /* of weights; a consumer warpgroup has two such halves */
    ACC_COUNT = KD_I8_TILE_M / 2,
    ROW_CHUNKS = KD_I8_TILE_K / KD_CHUNK_BYTES,
    PASS_ROWS = KD_WARPGROUP / ROW_CHUNKS,
    A_PASSES = KD_I8_TILE_M / PASS_ROWS,
    B_PASSES = KD_I8_TILE_N / PASS_ROWS
};

KD_DEFINE_WGMMA(multiply, 160)
_Static_assert(KD_I8_TILE_M == 160, "the instruction is named for the tile's height");

/* ---- Scheduling ---- */

/* The table has rows of tiles that no expert needs. Each warp counts the others as it goes, 32 at a time, so
 * that all workgroups get the same share of the real work. */
typedef struct tile_iterator {
    uint32_t unit;           /* the next, among the real tiles */
    uint32_t window;         /* the next row of the table to be read */
    uint32_t in_use;         /* a bit for each row in the last window */
    uint32_t earlier;        /* rows in use before that */
    kd_group_tile lane_tile; /* this lane's row of that window */
} tile_iterator;

/* It has no rows once all are done. */
KD_INLINE kd_grouped_tile next_tile(const kd_expert_tile_args *args, tile_iterator *it) {
    const uint32_t wanted = it->unit / args->tiles_n, n = it->unit % args->tiles_n * KD_I8_TILE_N;
    it->unit += args->workgroups;
    KD_ROLLED
    while (wanted - it->earlier >= (uint32_t)__builtin_popcount(it->in_use)) {
        if (it->window >= args->tiles_m)
            return (kd_grouped_tile){0};
        const uint32_t row = it->window + kd_lane();
        it->lane_tile = row < args->tiles_m ? args->table.tiles[row] : (kd_group_tile){0};
        it->earlier += __builtin_popcount(it->in_use);
        it->in_use = (uint32_t)kd_ballot(it->lane_tile.rows);
        it->window += KD_WAVE;
    }
    const uint32_t lane = __nvvm_fns(it->in_use, 0, (int32_t)(wanted - it->earlier + 1));
    return (kd_grouped_tile){{(it->window - KD_WAVE + lane) * KD_I8_TILE_M, n},
                             kd_bits_of(kd_shuffle(kd_float_of(it->lane_tile.group), lane)),
                             kd_bits_of(kd_shuffle(kd_float_of(it->lane_tile.rows), lane))};
}

/* The extra experts have no weights. */
KD_INLINE uint32_t length_of(const kd_experts_work *work, kd_grouped_tile at) {
    return at.group < work->experts ? work->k : 0;
}

KD_INLINE uint32_t stage_address(uint32_t stage) {
    return kd_address_of(kd_dynamic_shared) + stage * KD_I8_STAGE_BYTES;
}

/* The column of c that a consumer warpgroup computes in `row` of one half. A thread has rows r and r + 8 of
 * both halves. */
KD_INLINE uint32_t column_of(bool gated, kd_grouped_tile at, uint32_t warpgroup, int half, uint32_t row) {
    const uint32_t owner = (warpgroup * MMA_ROWS + row) / 16 * 8 + row % 8, second = row / 8 % 2;
    return gated ? at.origin.n / 2 + 2 * owner + second : at.origin.n + 4 * owner + 2 * half + second;
}

/* ---- The producer ---- */

/* As kd_cp_async, for weights, which are read once and in long rows. */
KD_INLINE void stream_chunk(uint32_t to, KD_GLOBAL const void *from, bool exists) {
    __asm__ volatile("cp.async.cg.shared.global.L2::cache_hint.L2::256B [%0], [%1], 16, %2, %3;" ::"r"(to),
                     "l"(from), "r"(exists ? 16 : 0), "l"(kd_cache_policy(true))
                     : "memory");
}

KD_INLINE void arrive_when_copied(uint32_t barrier) {
    __asm__ volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

/* A stage has the weights, and then the rows of a. Those past the tile's end hold anything. */
KD_INLINE void load_tile(bool gated, const kd_expert_tile_args *args, kd_grouped_tile at,
                         kd_pipeline_state *pipeline) {
    enum { HALF_PASSES = MMA_ROWS / PASS_ROWS, PASS_BYTES = PASS_ROWS * KD_I8_TILE_K };
    const kd_experts_work *work = &args->work;
    const kd_expert_rows weights = work->plane[KD_PLANE_CODES];
    const uint32_t row = kd_thread() % KD_WARPGROUP / ROW_CHUNKS, chunk = kd_thread() % ROW_CHUNKS;
    const uint32_t swizzled = row * KD_I8_TILE_K + (chunk ^ row % 8) * KD_CHUNK_BYTES;
    uint32_t a_offset[A_PASSES], b_offset[B_PASSES];
    KD_EACH (pass, A_PASSES)
        a_offset[pass] =
            (uint32_t)kd_offset_of_pair(work->a, kd_pair_in_tile(args, at, row + pass * PASS_ROWS));
    KD_EACH (pass, B_PASSES) {
        const uint32_t n = column_of(gated, at, pass / HALF_PASSES / 2, pass / HALF_PASSES % 2,
                                     row + pass % HALF_PASSES * PASS_ROWS);
        b_offset[pass] = kd_min_u32(n, work->n - 1) * (uint32_t)weights.row;
    }
    KD_ROLLED
    for (uint32_t first = 0; first < length_of(work, at); first += KD_I8_TILE_K) {
        const bool exists = first + chunk * KD_CHUNK_BYTES < work->k;
        const uint32_t k = exists ? first + chunk * KD_CHUNK_BYTES : 0;
        const uint32_t to = stage_address(pipeline->stage) + swizzled;
        kd_mbarrier_wait(kd_empty_barrier(KD_I8_BARRIERS_AT, pipeline->stage), pipeline->phase);
        KD_EACH (pass, B_PASSES) {
            KD_GLOBAL const char *matrix =
                kd_rows_of_expert(weights, at.group, gated && pass / HALF_PASSES % 2);
            stream_chunk(to + pass * PASS_BYTES, matrix + (b_offset[pass] + k), exists);
        }
        KD_EACH (pass, A_PASSES)
            if (row + pass * PASS_ROWS < at.rows)
                kd_cp_async(to + (B_PASSES + pass) * PASS_BYTES, work->a.data + (a_offset[pass] + k), exists);
        arrive_when_copied(kd_full_barrier(KD_I8_BARRIERS_AT, pipeline->stage));
        kd_pipeline_advance(pipeline, KD_I8_STAGES);
    }
}

KD_INLINE void produce(bool gated, const kd_expert_tile_args *args) {
    tile_iterator tiles = {kd_group_x()};
    kd_pipeline_state pipeline = {0, 1};
    KD_ROLLED
    for (kd_grouped_tile at = next_tile(args, &tiles); at.rows; at = next_tile(args, &tiles))
        load_tile(gated, args, at, &pipeline);
    kd_cp_async_commit();
    kd_cp_async_wait(0);
}

/* ---- The consumers ---- */

typedef int32_t accumulator[2][ACC_COUNT];

/* Of a thread's four rows of weights, by half and then by row. */
typedef struct column_operands {
    uint32_t n; /* the first */
    kd_f32x4 scale, bias;
} column_operands;

KD_INLINE void release_stage(uint32_t stage) {
    if (kd_lane() == 0)
        kd_mbarrier_arrive(kd_empty_barrier(KD_I8_BARRIERS_AT, stage));
}

KD_INLINE void mainloop(uint32_t length, uint32_t warpgroup, kd_pipeline_state *pipeline, accumulator acc) {
    KD_EACH (half, 2)
        kd_wgmma_fence_accumulator(acc[half], ACC_COUNT);
    KD_ROLLED
    for (uint32_t first = 0; first < length; first += KD_I8_TILE_K) {
        const uint32_t stage = stage_address(pipeline->stage);
        kd_mbarrier_wait(kd_full_barrier(KD_I8_BARRIERS_AT, pipeline->stage), pipeline->phase);
        kd_async_proxy_fence();
        kd_wgmma_fence();
        KD_EACH (block, KD_I8_TILE_K / KD_MMA_K)
            KD_EACH (half, 2)
                kd_wgmma_block(multiply, stage + (2 * warpgroup + half) * MMA_ROWS * KD_I8_TILE_K,
                               stage + KD_I8_TILE_N * KD_I8_TILE_K, block, acc[half], true);
        kd_wgmma_commit();
        kd_wgmma_wait(0); /* the other warpgroup keeps the tensor cores busy */
        release_stage(pipeline->stage);
        kd_pipeline_advance(pipeline, KD_I8_STAGES);
    }
    KD_EACH (half, 2)
        kd_wgmma_fence_accumulator(acc[half], ACC_COUNT);
}

KD_INLINE kd_tile_row load_row_operands(const kd_expert_tile_args *args, kd_grouped_tile at, uint32_t row) {
    const kd_pair pair = kd_pair_in_tile(args, at, row);
    return (kd_tile_row){kd_offset_of_pair(args->products, pair),
                         at.group < args->work.experts ? kd_pair_scale(&args->work, pair) : 0};
}

KD_INLINE column_operands load_column_operands(bool gated, const kd_experts_work *work, kd_grouped_tile at,
                                               uint32_t warpgroup) {
    const uint32_t row = kd_wave() % 4 * 16 + kd_lane() / 4;
    column_operands columns = {column_of(gated, at, warpgroup, 0, row)};
    KD_EACH (i, 4) {
        const uint32_t n = kd_min_u32(column_of(gated, at, warpgroup, i / 2, row + i % 2 * 8), work->n - 1);
        columns.scale[i] = at.group < work->experts ? kd_row_scale(work, at.group, gated && i / 2, n) : 0;
        columns.bias[i] = kd_expert_bias(work, at.group, gated && i / 2, n);
    }
    return columns;
}

/* `glu` is a constant, or NOT_GATED. */
enum { NOT_GATED = -1 };

KD_INLINE void store_tile(int32_t glu, const kd_expert_tile_args *args, uint32_t height,
                          KD_LOCAL const kd_tile_row *rows, column_operands columns, accumulator acc) {
    KD_GLOBAL char *c = args->products.data + columns.n * sizeof(float);
    KD_EACH (i, ACC_COUNT / 2) {
        const uint32_t top = i / 2 * 8, row = top + kd_lane() % 4 * 2 + i % 2;
        if (top % 32 == 0 && top >= height)
            break;
        const int at = i / 2 * 4 + i % 2;
        const kd_tile_row operands = rows[row];
        const kd_i32x4 sums = {acc[0][at], acc[0][at + 2], acc[1][at], acc[1][at + 2]};
        kd_f32x4 values = kd_fma_vec4(kd_to_floats(sums) * operands.a_scale, columns.scale, columns.bias);
        KD_EACH (j, glu == NOT_GATED ? 0 : 2)
            values[j] = kd_glu_value(glu, args->work.limit, values[j], values[2 + j]);
        if (row < height && glu == NOT_GATED)
            *(KD_GLOBAL kd_f32x4 *)(c + operands.offset) = values;
        else if (row < height)
            *(KD_GLOBAL kd_f32x2 *)(c + operands.offset) = values.lo;
    }
}

KD_INLINE void consume(int32_t glu, const kd_expert_tile_args *args, uint32_t warpgroup) {
    KD_LOCAL kd_tile_row *row_buffers = (KD_LOCAL kd_tile_row *)(kd_dynamic_shared + KD_I8_ROWS_AT);
    tile_iterator tiles = {kd_group_x()};
    kd_pipeline_state pipeline = {0, 0};
    uint32_t buffer = 0;
    KD_ROLLED
    for (kd_grouped_tile at = next_tile(args, &tiles); at.rows; at = next_tile(args, &tiles), buffer ^= 1) {
        const kd_tile_row own_row = load_row_operands(args, at, kd_thread());
        const column_operands columns = load_column_operands(glu != NOT_GATED, &args->work, at, warpgroup);
        accumulator acc = {0};
        mainloop(length_of(&args->work, at), warpgroup, &pipeline, acc);

        KD_LOCAL kd_tile_row *rows =
            row_buffers + buffer * KD_I8_TILE_M; /* some warps may still read the last tile's */
        if (kd_thread() < KD_I8_TILE_M)
            rows[kd_thread()] = own_row;
        kd_named_sync(BARRIER_CONSUMERS, CONSUMER_THREADS);
        if (columns.n < args->work.n)
            store_tile(glu, args, at.rows, rows, columns, acc);
    }
}

KD_INLINE void grouped_gemm(int32_t glu, const kd_expert_tile_args *args) {
    const uint32_t warpgroup = kd_readfirstlane(kd_thread() / KD_WARPGROUP);
    if (kd_thread() < KD_I8_STAGES)
        kd_pipeline_init(KD_I8_BARRIERS_AT, kd_thread(), KD_WARPGROUP, CONSUMER_THREADS / KD_WAVE);
    kd_barrier();
    kd_pdl_sync();
    if (warpgroup < CONSUMER_THREADS / KD_WARPGROUP) {
        kd_setmaxnreg_inc(CONSUMER_REGISTERS);
        consume(glu, args, warpgroup);
    } else {
        kd_setmaxnreg_dec(PRODUCER_REGISTERS);
        produce(glu != NOT_GATED, args);
    }
}

/* The epilogue is unrolled, so each function has a kernel of its own. */
#define KERNEL(name, glu)                                    \
    KD_KERNEL(name, KD_I8_THREADS, 1, kd_expert_tile_args) { \
        grouped_gemm(glu, args);                             \
    }
KERNEL(gemm_experts_wgmma_i8, NOT_GATED)
KERNEL(gemm_glu_wgmma_i8_silu, KD_GLU_SILU)
KERNEL(gemm_glu_wgmma_i8_oai, KD_GLU_OAI)
