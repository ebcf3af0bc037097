/* The online softmax, on a lane's fragment of a tile of scores. The file that includes this has defined the
 * fragment's layout:
 *
 *   fragment_rows(tile), fragment_keys(tile), fragment_columns(tile)    how many of each a lane has
 *   fragment_row(tile, r), fragment_column(tile, i)    which they are in the tile
 *   lane_key(tile) + key_offset(tile, i)    likewise for a key; the second term is a constant
 *   fragment_at(count, r, i)    where an element lies in an array with `count` to a row
 *   row_lanes(tile)             the bits in which the lanes that share a row differ */
#ifndef KD_ATTENTION_GPU_SOFTMAX_H
#define KD_ATTENTION_GPU_SOFTMAX_H

#include "attention/gpu/join.h"

enum { KD_MOST_LANE_ROWS = 4, KD_MOST_SCORES = 64, KD_MOST_ACCUMULATORS = 128 };

/* The reference is set this far below the largest score, so that the weights use all of f16's range. It stays
 * until a score passes that by the slack, which after the first tiles is seldom. */
#define KD_HEADROOM 14.0f
#define KD_SLACK 1.875f

typedef struct kd_softmax {
    float factor[KD_MOST_LANE_ROWS], reference[KD_MOST_LANE_ROWS];
    float sum[KD_MOST_LANE_ROWS]; /* over this lane's keys alone */
    float correction[KD_MOST_LANE_ROWS];
    bool moved; /* whether the last tile moved a reference in this wave, and set the corrections */
} kd_softmax;

KD_INLINE kd_softmax kd_softmax_begin(kd_attention_tile tile, KD_LOCAL const float *factors) {
    kd_softmax state = {0};
    KD_EACH (r, fragment_rows(tile)) {
        state.factor[r] = factors[fragment_row(tile, r)];
        state.reference[r] = KD_NO_REFERENCE;
    }
    return state;
}

/* Only fp32 tiles take an f32 mask. */
KD_INLINE float kd_mask_entry(kd_attention_tile tile, const kd_heads *mask, KD_GLOBAL char *row,
                              uint32_t key) {
    if (tile.operand == KD_F32)
        return kd_load((kd_view){row, mask->type}, key);
    uint16_t bits = ((KD_GLOBAL const uint16_t *)row)[key];
    float as_f16 = kd_from_f16(bits), as_bf16 = kd_from_bf16(bits);
    return mask->type == KD_F16 ? as_f16 : as_bf16;
}

/* A finite bias stays finite, however large. */
KD_INLINE void kd_bias_row(kd_attention_tile tile, const kd_attention_work *work, kd_kv_head kv,
                           kd_query query, int32_t own_key, int r, float *scores) {
    enum { LOADS_AT_ONCE = 32 };
    uint32_t first = kd_min_u32(own_key, work->n - 1), last_offset = work->n - 1 - first;
    KD_GLOBAL char *row = kd_mask_row(work, kv, query) + first * work->mask.column;
    float slope = (work->alibi != 0 ? kd_alibi_slope(work, query.head) : 1) * (float)KD_LOG2_E;
    KD_EACH (i, fragment_keys(tile)) {
        if (i % LOADS_AT_ONCE == 0) /* or else ptxas starts them all, and spills */
            kd_wave_sync();
        float entry = kd_mask_entry(tile, &work->mask, row, kd_min_u32(key_offset(tile, i), last_offset));
        float *z = &scores[fragment_at(fragment_keys(tile), r, i)];
        float biased = *z + kd_at_least(entry * slope, -0x1p126f);
        *z = entry == -__builtin_inff() ? entry : biased;
    }
}

KD_INLINE void kd_bound_row(kd_attention_tile tile, int32_t keys_left, int r, float *scores) {
    KD_EACH (i, fragment_keys(tile)) {
        float *z = &scores[fragment_at(fragment_keys(tile), r, i)];
        *z = (int32_t)key_offset(tile, i) < keys_left ? *z : -__builtin_inff();
    }
}

/* Scales the products, and applies what this tile needs of the softcap and the masks. */
KD_INLINE void kd_adjust_scores(kd_attention_tile tile, const kd_attention_work *work, const kd_unit *unit,
                                const kd_softmax *state, int32_t first_key, bool biased, bool on_edge,
                                float *scores) {
    int rows = fragment_rows(tile), keys = fragment_keys(tile);
    KD_EACH (r, rows)
        KD_EACH (i, keys)
            // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it does not know the variant
            scores[fragment_at(keys, r, i)] *= state->factor[r];
    if (work->softcap != 0)
        KD_EACH (i, rows * keys)
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it does not know the variant
            scores[i] = kd_softcap(scores[i], work->softcap * (float)KD_LOG2_E);
    if (!biased && !on_edge)
        return;
    int32_t own_key = first_key + kd_not_hoisted((int32_t)lane_key(tile));
    kd_query queries[KD_MOST_LANE_ROWS];
    KD_EACH (r, rows)
        queries[r] = kd_query_in(work, unit, kd_not_hoisted((int32_t)fragment_row(tile, r)));
    if (biased)
        KD_EACH (r, rows)
            kd_bias_row(tile, work, unit->kv, queries[r], own_key, r, scores);
    if (on_edge)
        KD_EACH (r, rows)
            kd_bound_row(tile, kd_keys_seen(work, queries[r].index) - own_key, r, scores);
}

KD_INLINE void kd_move_references(kd_attention_tile tile, kd_softmax *state, const float *wanted) {
    KD_EACH (r, fragment_rows(tile)) {
        float reference = kd_float_of(kd_lanes_reduce(row_lanes(tile), KD_TEAM_MAX, kd_bits_of(wanted[r])));
        reference = reference > state->reference[r] + KD_SLACK ? reference : state->reference[r];
        state->correction[r] = kd_exp2(state->reference[r] - reference);
        state->reference[r] = reference;
        state->sum[r] *= state->correction[r];
    }
}

/* Turns a tile's products into weights, in place. The sums of values then need kd_softmax_correct. */
KD_INLINE void kd_softmax_step(kd_attention_tile tile, const kd_attention_work *work, const kd_unit *unit,
                               kd_softmax *state, int32_t first_key, bool biased, float *scores) {
    int keys = fragment_keys(tile);
    bool on_edge = first_key + tile.keys > kd_keys_seen(work, unit->first_query);
    bool adjusted = biased || on_edge || work->softcap != 0;
    if (__builtin_expect(adjusted, false))
        kd_adjust_scores(tile, work, unit, state, first_key, biased, on_edge, scores);

    float factor[KD_MOST_LANE_ROWS], wanted[KD_MOST_LANE_ROWS];
    bool outgrown = false;
    KD_EACH (r, fragment_rows(tile)) {
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it does not know the variant
        float max = scores[fragment_at(keys, r, 0)];
        KD_EACH (i, keys)
            max = __builtin_fmaxf(max, scores[fragment_at(keys, r, i)]);
        factor[r] = adjusted ? 1 : state->factor[r];
        wanted[r] = kd_fma(max, factor[r], -KD_HEADROOM);
        outgrown |= wanted[r] > state->reference[r] + KD_SLACK;
    }
    state->moved = kd_ballot(outgrown);
    if (state->moved)
        kd_move_references(tile, state, wanted);

    KD_EACH (r, fragment_rows(tile)) {
        float sum = 0;
        KD_EACH (i, keys) {
            float *weight = &scores[fragment_at(keys, r, i)];
            *weight = kd_exp2(kd_fma(*weight, factor[r], -state->reference[r]));
            sum = i ? sum + *weight : *weight;
        }
        state->sum[r] += sum;
    }
}

KD_INLINE void kd_softmax_correct(kd_attention_tile tile, const kd_softmax *state, float *acc) {
    if (!state->moved)
        return;
    KD_EACH (r, fragment_rows(tile))
        KD_EACH (i, fragment_columns(tile))
            acc[fragment_at(fragment_columns(tile), r, i)] *= state->correction[r];
}

/* Makes the sums those of whole rows. */
KD_INLINE void kd_softmax_end(kd_attention_tile tile, kd_softmax *state) {
    KD_EACH (r, fragment_rows(tile))
        state->sum[r] = kd_float_of(kd_lanes_reduce(row_lanes(tile), KD_TEAM_ADD, kd_bits_of(state->sum[r])));
}

#endif
