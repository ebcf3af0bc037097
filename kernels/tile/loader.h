/* The tile loader: moves one operand from global memory through registers into LDS as i8, a step at a time.
 * Only the store waits for the loads, so the MMAs of a whole step fit in between.
 *
 * Neighbouring threads take the chunks of one row, and so whole cache lines. Rows past the operand's end
 * repeat its last one; their results are never stored. */
#ifndef KD_TILE_LOADER_H
#define KD_TILE_LOADER_H

#include "formats/formats.h"
#include "tile/lds.h"
#include "tile/scalars.h"

enum { KD_MAX_PASSES = 16 };

/* A matrix that is dense along K, and whose rows start within 2^31 elements. */
typedef struct kd_loader_source {
    KD_GLOBAL const char *data;
    int64_t row_stride; /* in elements */
    uint32_t rows;
    enum kd_format format; /* a constant */
    kd_scalars scales;     /* if the tile is blocked */
} kd_loader_source;

/* A thread's registers, for each of its passes over the rows. */
typedef struct kd_staged {
    uint32_t offset[KD_MAX_PASSES];
    kd_i32x4 chunks[KD_MAX_PASSES];
    KD_GLOBAL const char *scale_at[KD_MAX_PASSES];
    kd_scalar_bits scale_bits[KD_MAX_PASSES];
    float largest_scale; /* in magnitude, of those that were rounded */
} kd_staged;

/* Apart from kd_staged, so that loops over that have constant bounds before it is split into registers. */
typedef struct kd_loader {
    kd_tile tile;
    int rows, first_row; /* in LDS */
    int passes, scale_passes;
    kd_loader_source from;
    kd_staged *staged;
    bool by_waves;      /* each wave loads rows that follow one another */
    bool rounds_scales; /* so that their products with KD_MAGIC are exact */
} kd_loader;

KD_INLINE int kd_rows_per_pass(kd_tile tile) {
    return KD_TILE_THREADS(tile.m, tile.n, tile.rows, 4 * tile.vecs) / kd_chunks_per_row(tile);
}

KD_INLINE uint32_t kd_loader_row(kd_tile tile) {
    return kd_thread() / kd_chunks_per_row(tile);
}

/* Among the operand's rows of the tile. */
KD_INLINE uint32_t kd_row_in_pass(kd_loader loader, int pass) {
    const int wave_rows = KD_WAVE / kd_chunks_per_row(loader.tile);
    if (loader.by_waves)
        return (kd_wave() * loader.passes + pass) * wave_rows + kd_loader_row(loader.tile) % wave_rows;
    return kd_loader_row(loader.tile) + pass * kd_rows_per_pass(loader.tile);
}

KD_INLINE uint32_t kd_loader_k(kd_tile tile) {
    return kd_thread() % kd_chunks_per_row(tile) * KD_CHUNK_BYTES;
}

/* Where the thread's load starts in a step. A load of packed weights serves several threads. */
KD_INLINE uint32_t kd_loader_byte(kd_loader loader) {
    return (kd_loader_k(loader.tile) >> kd_index_shift(loader.from.format)) / KD_CHUNK_BYTES * KD_CHUNK_BYTES;
}

KD_INLINE uint32_t kd_loader_scale_row(kd_tile tile, int pass) {
    return kd_thread() / (tile.k / KD_MMA_K) + pass * 2 * kd_rows_per_pass(tile);
}

KD_INLINE uint32_t kd_loader_scale_block(kd_tile tile) {
    return kd_thread() % (tile.k / KD_MMA_K);
}

/* For the tile's rows of a, or of b, from row `origin` and k = 0 on. */
KD_INLINE kd_loader kd_loader_open(kd_tile tile, bool is_a, kd_loader_source from, uint32_t origin,
                                   kd_staged *staged) {
    int rows = is_a ? tile.m : tile.n, passes = rows / kd_rows_per_pass(tile);
    int scale_passes = tile.blocked ? (passes + 1) / 2 : 0; /* a scale to two chunks */
    kd_loader loader = {tile, rows, is_a ? 0 : tile.m, passes, scale_passes, from, staged};
    loader.by_waves = !is_a && tile.b_skips_lds;
    uint32_t last = kd_min_u32(origin + rows, from.rows) - 1;
    KD_EACH (pass, passes) {
        uint32_t row = kd_min_u32(origin + kd_row_in_pass(loader, pass), last);
        staged->offset[pass] =
            row * (uint32_t)(from.row_stride >> kd_index_shift(from.format)) + kd_loader_byte(loader);
    }
    KD_EACH (pass, scale_passes)
        staged->scale_at[pass] =
            from.scales.data + kd_loader_scale_block(tile) * from.scales.block_bytes +
            kd_min_u32(origin + kd_loader_scale_row(tile, pass), last) * from.scales.row_bytes;
    return loader;
}

/* Along K by whole steps, either way. */
KD_INLINE void kd_loader_move(kd_loader loader, int32_t distance) {
    KD_EACH (pass, loader.passes)
        loader.staged->offset[pass] += distance >> kd_index_shift(loader.from.format);
    KD_EACH (pass, loader.scale_passes)
        loader.staged->scale_at[pass] += distance / KD_MMA_K * loader.from.scales.block_bytes;
}

KD_INLINE void kd_loader_load_chunks(kd_loader loader) {
    KD_EACH (pass, loader.passes)
        loader.staged->chunks[pass] = kd_load_chunk(loader.from.data + loader.staged->offset[pass]);
}

KD_INLINE void kd_loader_load_scales(kd_loader loader) {
    kd_load_scalars(loader.from.scales, loader.staged->scale_at, loader.scale_passes,
                    loader.staged->scale_bits);
}

KD_INLINE kd_i32x4 kd_push_byte(kd_i32x4 chunk, uint32_t byte) {
    return (kd_i32x4){kd_permute_bytes(byte, chunk.x, 0x6540), kd_permute_bytes(chunk.x, chunk.y, 0x6543),
                      kd_permute_bytes(chunk.y, chunk.z, 0x6543), kd_permute_bytes(chunk.z, chunk.w, 0x6543)};
}

/* The chunks that K ends in, byte by byte from the last of their `length` elements down. */
KD_INLINE void kd_loader_load_bytes(kd_loader loader, int length) {
    int shift = kd_index_shift(loader.from.format);
    kd_staged *staged = loader.staged;
    KD_ROLLED
    for (int i = (length - 1) >> shift; i >= 0; i--) {
        uint32_t mask = shift ? (1 << kd_min_u32((length << 3 >> shift) - 8 * i, 8)) - 1 : 0xff;
        KD_EACH (pass, loader.passes)
            staged->chunks[pass] =
                kd_push_byte(staged->chunks[pass], loader.from.data[staged->offset[pass] + i] & mask);
    }
}

/* For a step of which only `length` elements lie inside K. The others count as zero and are not read. */
KD_INLINE void kd_loader_load_residue(kd_loader loader, int length) {
    int shift = kd_index_shift(loader.from.format), own = length - (int)(kd_loader_byte(loader) << shift);
    KD_EACH (pass, loader.passes)
        loader.staged->chunks[pass] = 0;
    KD_EACH (pass, loader.scale_passes)
        loader.staged->scale_bits[pass] = (kd_scalar_bits){0};
    if (own >= KD_CHUNK_BYTES << shift)
        kd_loader_load_chunks(loader);
    else if (!loader.tile.blocked)
        kd_loader_load_bytes(loader, own);
    if ((int)kd_loader_scale_block(loader.tile) * KD_MMA_K < length)
        kd_loader_load_scales(loader);
}

/* Replaces each load by the thread's own 16 weights of it. */
KD_INLINE void kd_loader_unpack(kd_loader loader) {
    int parts = kd_weights_per_byte(loader.from.format), words = 4 / parts;
    KD_EACH (pass, loader.passes) {
        kd_i32x4 *chunk = &loader.staged->chunks[pass], own = *chunk;
        KD_EACH (i, 4) {
            if (kd_thread() % parts == (uint32_t)(i / words))
                own[i % words] = (*chunk)[i];
        }
        KD_EACH (i, 4)
            (*chunk)[i] = kd_unpack_in_order(loader.from.format, own[i / parts], i % parts);
    }
}

/* The scales take kd_unpack_shift out again. */
KD_INLINE void kd_loader_store(kd_loader loader, KD_LOCAL char *lds, uint32_t stage) {
    kd_tile tile = loader.tile;
    KD_EACH (pass, loader.passes) {
        int further = loader.first_row + pass * kd_rows_per_pass(tile);
        kd_lds_store_chunk(tile,
                           lds + kd_lds_offset(tile, stage, kd_loader_row(tile), further, kd_loader_k(tile)),
                           loader.staged->chunks[pass]);
    }
    KD_EACH (pass, loader.scale_passes) {
        uint32_t row = kd_loader_scale_row(tile, pass);
        uint32_t offset =
            kd_lds_scale_offset(tile, stage, loader.first_row + row, kd_loader_scale_block(tile));
        float scale = kd_scalar_float(loader.from.scales, &loader.staged->scale_bits[pass]);
        if (loader.rounds_scales) {
            loader.staged->largest_scale =
                __builtin_fmaxf(loader.staged->largest_scale, __builtin_fabsf(scale));
            scale = kd_round_scale(scale);
        }
        if (loader.passes % 2 == 0 || row < (uint32_t)loader.rows)
            *(KD_LOCAL float *)(lds + offset) = scale / (float)(1 << kd_unpack_shift(loader.from.format));
    }
}

/* Adds each staged chunk's elements to its pass's sum. */
KD_INLINE void kd_loader_sum(kd_loader loader, int32_t sums[]) {
    KD_EACH (pass, loader.passes)
        sums[pass] = kd_dot16(loader.staged->chunks[pass], KD_BYTE_ONES, sums[pass]);
}

/* Reduces those to a sum for each row of the tile. */
KD_INLINE void kd_loader_store_sums(kd_loader loader, const int32_t sums[], KD_LOCAL int32_t *row_sums) {
    kd_tile tile = loader.tile;
    KD_EACH (pass, loader.passes) {
        int32_t sum = sums[pass];
        KD_UNROLL
        for (int distance = 1; distance < kd_chunks_per_row(tile); distance *= 2)
            sum += (int32_t)kd_lane_xor(sum, distance);
        if (kd_loader_k(tile) == 0)
            row_sums[kd_row_in_pass(loader, pass)] = sum >> kd_unpack_shift(loader.from.format);
    }
}

#endif
