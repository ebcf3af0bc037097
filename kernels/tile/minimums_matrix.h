/* mma.h's minimums on AMD's matrix cores, for the targets whose vector ALU has no time left for them. */
#ifndef KD_TILE_MINIMUMS_MATRIX_H
#define KD_TILE_MINIMUMS_MATRIX_H

#include "tile/fragments.h"

#if defined(__gfx908__) || KD_MATRIX_DEPTH > 16

/* Each term is an outer product of f32, which an instruction takes to so many of the wave's fragments. */
enum { KD_OUTER_PRODUCTS = 4 };

KD_INLINE bool kd_mma_takes_minimums(kd_tile tile, int terms) {
    (void)terms;
    return KD_OUTER_PRODUCTS % tile.vecs == 0 && tile.rows * tile.vecs % KD_OUTER_PRODUCTS == 0;
}

KD_INLINE void kd_mma_minimums(kd_tile tile, kd_stage_minimums from, kd_accumulator acc) {
    const int rows = KD_OUTER_PRODUCTS / tile.vecs;
    const uint32_t column = kd_wave_column(tile) + kd_lane() % kd_wave_width(tile);
    KD_EACH (turn, tile.rows / rows) {
        const uint32_t row = kd_acc_row(tile, turn * rows + kd_lane() / kd_wave_width(tile));
        union {
            kd_f32x16 whole;
            kd_i32x4 vecs[KD_OUTER_PRODUCTS];
        } sums;
        KD_EACH (i, KD_OUTER_PRODUCTS)
            sums.vecs[i] = acc[turn * rows + i / tile.vecs][i % tile.vecs];
        KD_EACH (term, from.terms)
            sums.whole = kd_matrix_outer_products(from.b_minimums[term * tile.n + column],
                                                  from.a_sums[term * tile.m + row], sums.whole);
        KD_EACH (i, KD_OUTER_PRODUCTS)
            acc[turn * rows + i / tile.vecs][i % tile.vecs] = sums.vecs[i];
    }
}

#elif defined(__GFX12__)

/* There is no WMMA on f32, so a term is the four products of two bf16 by two, and a lane supplies two terms.
 * A minimum is an f16 times a sub-scale of 6 bits, and so only the sum is rounded. */
enum { KD_LANE_TERMS = 2 };

/* Takes the last bit of a subnormal sum into bf16. A sum is below 2^112. */
#define KD_SUM_LIFT 0x1p16f
#define KD_LARGEST_BF16 0x1.fep127f

/* Two bf16 whose sum is `value`: exactly if that has 17 bits, and otherwise to 2^-17 of it. Rounding both may
 * lose a NaN, which a sum shares with its scale but a minimum with nothing. */
KD_INLINE uint32_t kd_split_in_bf16(float value, bool is_exact) {
    const float finite = is_exact ? value : __builtin_amdgcn_fmed3f(value, -KD_LARGEST_BF16, KD_LARGEST_BF16);
    const uint32_t high = (kd_bits_of(finite) + 0x8000) & 0xffff0000;
    const uint32_t low = kd_bits_of(value - kd_float_of(high)) + (is_exact ? 0 : 0x8000);
    return kd_permute_bytes(low, high, 0x7632);
}

/* Taken from a vector, a sum would be scaled into by an instruction that cannot be dual-issued. */
KD_INLINE int32_t kd_opaque_register(int32_t sum) {
    __asm__("" : "+v"(sum));
    return sum;
}

/* Small tiles have too few MMAs to pay for the splitting. */
KD_INLINE bool kd_mma_takes_minimums(kd_tile tile, int terms) {
    return terms == KD_LANE_TERMS * KD_WAVE / KD_MATRIX_SIDE && tile.rows * kd_b_fragments(tile) >= 8;
}

KD_INLINE void kd_mma_minimums(kd_tile tile, kd_stage_minimums from, kd_accumulator acc) {
    const uint32_t first = kd_lane() / KD_MATRIX_SIDE * KD_LANE_TERMS;
    kd_i32x4 minimums[KD_MAX_VECS];
    KD_EACH (j, kd_b_fragments(tile)) {
        const uint32_t column = kd_wave_column(tile) + j * KD_MATRIX_SIDE + kd_fragment_x_row();
        KD_EACH (term, KD_LANE_TERMS)
            minimums[j][term] = minimums[j][KD_LANE_TERMS + term] = (int32_t)kd_split_in_bf16(
                from.b_minimums[(first + term) * tile.n + column] / KD_SUM_LIFT, true);
    }
    KD_EACH (i, tile.rows) {
        kd_i32x4 sums;
        KD_EACH (term, KD_LANE_TERMS) {
            const uint32_t pair = kd_split_in_bf16(
                from.a_sums[(first + term) * tile.m + kd_acc_row(tile, i)] * KD_SUM_LIFT, false);
            sums[term] = (int32_t)pair;
            sums[KD_LANE_TERMS + term] = (int32_t)__builtin_rotateleft32(pair, 16);
        }
        KD_EACH (j, kd_b_fragments(tile)) {
            kd_i32x4 *vecs = &acc[i][j * KD_MATRIX_VECS];
            const kd_matrix_acc total = kd_matrix_mma_bf16(
                minimums[j], sums, __builtin_shufflevector(vecs[0], vecs[1], 0, 1, 2, 3, 4, 5, 6, 7));
            KD_EACH (element, 4 * KD_MATRIX_VECS)
                vecs[element / 4][element % 4] = kd_opaque_register(total[element]);
        }
    }
}

#else
#include "tile/minimums.h"
#endif

#endif
