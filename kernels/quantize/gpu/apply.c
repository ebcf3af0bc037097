/* quantize. A row is all that shares a scale. */
#include "quantize/args.h"
#include "rows/gpu/codes.h"
#include "rows/gpu/prefetch.h"

/* The bits of two magnitudes. Without a zero point `above` covers both signs, and with one it takes NaN. */
typedef struct range {
    uint32_t above, below;
} range;

typedef struct mapping {
    float inverse, zero;
} mapping;

KD_INLINE bool has_zero(const kd_space *space) {
    return space->operand[KD_QUANTIZE_ZERO].data;
}

KD_INLINE range widened(range own, range other) {
    return (range){__builtin_elementwise_max(own.above, other.above),
                   __builtin_elementwise_max(own.below, other.below)};
}

KD_INLINE range range_of(const kd_chunk *chunk, const float *values) {
    int count = kd_values_of(chunk->form);
    uint32_t peak = kd_peak_bits(0, values, count);
    if (!has_zero(chunk->space) || __builtin_isnan(kd_float_of(peak)))
        return (range){peak};
    float high = 0, low = 0;
    KD_EACH (i, count) {
        high = __builtin_fmaxf(high, values[i]);
        low = __builtin_fminf(low, values[i]);
    }
    return (range){kd_bits_of(__builtin_fabsf(high)), kd_bits_of(__builtin_fabsf(low))};
}

KD_INLINE range team_range(kd_row *row, range own) {
    own.above = kd_team_max_bits(&row->team, own.above);
    if (has_zero(row->space))
        own.below = kd_team_max_bits(&row->team, own.below);
    return own;
}

KD_INLINE KD_GLOBAL float *scale_of(const kd_row *row) {
    return (KD_GLOBAL float *)row->space->operand[KD_QUANTIZE_SCALE].data + row->start.of[KD_QUANTIZE_SCALE];
}

KD_INLINE KD_GLOBAL int32_t *zero_of(const kd_row *row) {
    return (KD_GLOBAL int32_t *)row->space->operand[KD_QUANTIZE_ZERO].data + row->start.of[KD_QUANTIZE_ZERO];
}

KD_INLINE mapping given_mapping(const kd_row *row) {
    if (!row->exists)
        return (mapping){0};
    return (mapping){1 / *scale_of(row), has_zero(row->space) ? (float)*zero_of(row) : 0};
}

/* Also writes the scale and the zero point. */
KD_INLINE mapping computed_mapping(const kd_row *row, range all) {
    float high = kd_float_of(all.above), low = -kd_float_of(all.below), scale;
    bool writes = kd_row_leads(row) && kd_group_x() == 0;
    int32_t zero = 0;
    if (has_zero(row->space)) {
        scale = kd_asymmetric_scale(low, high);
        zero = kd_zero_point(low, high, scale);
        if (writes)
            *zero_of(row) = zero;
    } else {
        scale = kd_symmetric_scale(high);
    }
    if (writes)
        *scale_of(row) = scale;
    return (mapping){1 / scale, (float)zero};
}

KD_INLINE void quantize_in_registers(const kd_quantize_work *work, kd_row *row) {
    kd_chunk chunk = kd_only_chunk(row), edge = kd_only_edge(row);
    float values[KD_MAX_VALUES], edge_value;
    uint32_t words[KD_MAX_VALUES];
    kd_load_chunk(&chunk, KD_QUANTIZE_X, 0, words);
    kd_read(&edge, KD_QUANTIZE_X, 0, &edge_value);
    kd_unpack(&chunk, KD_QUANTIZE_X, words, values);

    mapping map;
    if (work->given)
        map = given_mapping(row);
    else
        map = computed_mapping(
            row, team_range(row, widened(range_of(&chunk, values), range_of(&edge, &edge_value))));
    kd_write_codes(&chunk, KD_QUANTIZE_Q, values, map.inverse, map.zero);
    kd_write_codes(&edge, KD_QUANTIZE_Q, &edge_value, map.inverse, map.zero);
}

KD_INLINE range accumulate(kd_row *row) {
    range own = {0};
    if (row->plan->phases & KD_PHASE_REDUCE)
        KD_SWEEP(row, chunk, {
            float values[KD_MAX_VALUES];
            kd_read(&chunk, KD_QUANTIZE_X, 0, values);
            own = widened(own, range_of(&chunk, values));
        });
    else
        KD_SWEEP_PARTIALS(row, part,
                          own = widened(own, (range){kd_bits_of(part.first), kd_bits_of(part.second)}));
    return team_range(row, own);
}

KD_INLINE void quantize_in_two_passes(const kd_quantize_work *work, kd_row *row) {
    range all = work->given ? (range){0} : accumulate(row);
    if (!(row->plan->phases & KD_PHASE_WRITE)) {
        kd_store_partial(row, (kd_row_partial){kd_float_of(all.above), kd_float_of(all.below)});
        return;
    }
    mapping map = work->given ? given_mapping(row) : computed_mapping(row, all);
    KD_SWEEP(row, chunk, {
        float values[KD_MAX_VALUES];
        kd_read(&chunk, KD_QUANTIZE_X, 0, values);
        kd_write_codes(&chunk, KD_QUANTIZE_Q, values, map.inverse, map.zero);
    });
}

KD_INLINE void quantize(const kd_quantize_call *call, kd_chunk_form form) {
    kd_row row = kd_row_open_prefetching(&call->work.space, &call->plan, form);
    if (form.schedule == KD_RESIDENT)
        quantize_in_registers(&call->work, &row);
    else
        quantize_in_two_passes(&call->work, &row);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(quantize, kd_quantize_call, name, schedule, values, registers)
KD_QUANTIZE_VARIANTS(DEFINE)
