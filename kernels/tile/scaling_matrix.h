/* mma.h's scaled blocks on AMD's matrix cores. The vector ALU has to keep up with them, so every sum starts
 * from KD_MAGIC: unlike a conversion, what is left to do packs two to an instruction on CDNA2 and later, and
 * is dual-issued on RDNA. */
#ifndef KD_TILE_SCALING_MATRIX_H
#define KD_TILE_SCALING_MATRIX_H

#include "tile/fragments.h"

/* Half a block leaves the fragment's upper half unused. */
KD_INLINE kd_fragment kd_read_codes(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage,
                                    kd_scaled_block block, bool is_b, int index) {
    if (!block.halved)
        return kd_read_fragment(tile, lds, stage, is_b, index, block.index);
    const uint32_t k = block.index * KD_MMA_K + block.half * KD_CHUNK_BYTES + kd_fragment_start() / 2;
    kd_fragment fragment = 0;
    fragment.lo = *(KD_LOCAL const kd_fragment_half *)kd_fragment_at(tile, lds, stage, is_b, index, k);
    return fragment;
}

/* What a lane holds of one fragment of a. */
typedef struct kd_scaled_row {
    kd_fragment codes;
    float scale, sum;
} kd_scaled_row;

KD_INLINE kd_scaled_row kd_read_scaled_row(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage,
                                           kd_scaled_block block, int i) {
    const uint32_t row = kd_acc_row(tile, i);
    return (kd_scaled_row){kd_read_codes(tile, lds, stage, block, false, i), block.a_scales[row],
                           block.has_minimums ? block.a_sums[row] : 0};
}

/* And of all the wave's fragments of b. */
typedef struct kd_scaled_columns {
    kd_fragment codes[KD_MAX_VECS];
    kd_f32x4 scales[KD_MAX_VECS], minimums[KD_MAX_VECS];
} kd_scaled_columns;

/* RDNA issues two instructions together only if their operands lie in different banks, as neighbouring
 * registers do. */
KD_INLINE kd_f32x4 kd_in_neighbours(kd_f32x4 values) {
    if (KD_WAVE == 32)
        __asm__("" : "+v"(values));
    return values;
}

KD_INLINE kd_f32x4 kd_spread(float value) {
    kd_f32x2 pair = value;
    if (KD_WAVE == 32)
        __asm__("" : "+v"(pair));
    return pair.xyxy;
}

KD_INLINE void kd_scale_row(kd_tile tile, kd_scaled_block block, kd_scaled_row a, const kd_scaled_columns *b,
                            const kd_matrix_acc products[], kd_i32x4 acc[]) {
    const kd_f32x4 a_scale = kd_spread(a.scale), a_sum = kd_spread(a.sum);
    kd_f32x4 terms[KD_MAX_VECS];
    KD_EACH (j, tile.vecs) {
        const kd_i32x4 product = kd_vec4_of(products[j / KD_MATRIX_VECS], j % KD_MATRIX_VECS);
        terms[j] = kd_in_neighbours(block.fused ? kd_scale_from_magic(product, a.scale)
                                                : (kd_f32x4)product - KD_MAGIC);
    }
    if (!block.fused) {
        kd_sched_barrier();
        KD_EACH (j, tile.vecs)
            terms[j] = kd_in_neighbours(terms[j] * a_scale);
    }
    kd_sched_barrier();
    KD_EACH (j, tile.vecs) {
        kd_f32x4 sum = kd_fma_vec4(terms[j], b->scales[j], (kd_f32x4)acc[j]);
        if (block.has_minimums)
            sum = kd_fma_vec4(b->minimums[j], a_sum, sum);
        acc[j] = (kd_i32x4)sum;
    }
}

/* b stays in registers while the fragments of a pass by. A row's MMAs are issued together, so that the first
 * is done when scaling starts; left alone, the scheduler saves registers by waiting for each. */
KD_INLINE void kd_mma_block(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, kd_scaled_block block,
                            kd_accumulator acc) {
    const kd_matrix_acc magic = (int32_t)kd_bits_of(KD_MAGIC);
    kd_scaled_columns b;
    KD_EACH (j, kd_b_fragments(tile))
        b.codes[j] = kd_read_codes(tile, lds, stage, block, true, j);
    kd_scaled_row next = kd_read_scaled_row(tile, lds, stage, block, 0);
    KD_EACH (j, tile.vecs) {
        b.scales[j] = kd_lds_vec4(&block.b_scales[kd_acc_column(tile, j)]);
        if (block.has_minimums)
            b.minimums[j] = kd_lds_vec4(&block.b_minimums[kd_acc_column(tile, j)]);
    }
    KD_EACH (i, tile.rows) {
        const kd_scaled_row a = next;
        kd_matrix_acc products[KD_MAX_VECS];
        kd_sched_barrier();
        KD_EACH (j, kd_b_fragments(tile))
            products[j] = block.halved ? kd_matrix_mma_16(b.codes[j].lo, a.codes.lo, magic)
                                       : kd_matrix_mma(b.codes[j], a.codes, magic);
        kd_sched_barrier();
        if (i + 1 < tile.rows)
            next = kd_read_scaled_row(tile, lds, stage, block, i + 1);
        kd_sched_barrier();
        kd_scale_row(tile, block, a, &b, products, acc[i]);
    }
    kd_sched_barrier();
}

#endif
