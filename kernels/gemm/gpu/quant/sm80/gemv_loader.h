/* How mma_gemv fills its stages. Codes go from global to shared memory by asynchronous copies. Scales go
 * through registers: a lane takes groups lane % 4 and that plus 4, of the rows that it has in an MMA's
 * result. */
#ifndef KD_GEMM_GPU_QUANT_SM80_GEMV_LOADER_H
#define KD_GEMM_GPU_QUANT_SM80_GEMV_LOADER_H

#include "arch/nvidia_matrix.h"
#include "gemm/gpu/quant/gemv.h"
#include "gemm/gpu/quant/sm80/gemv_stages.h"
#include "gemm/gpu/quant/sm80/prefetch.h"

enum {
    QUAD = KD_MMA_GEMV_LANES,
    PASS_ROWS = KD_WAVE / QUAD, /* what an MMA takes of a, and half of what it takes of the weights */
    MOST_PASSES = 2,
    LANE_GROUPS = 2 /* at most, of a row in a step */
};

/* Constant in each kernel. */
typedef struct variant {
    gemv_variant frame;
    kd_gemv_stages stages;
    int passes, parts; /* of a, and of a group */
    bool has_minimums;
} variant;

/* A warp's part of the shared memory in one step. */
typedef struct stage {
    KD_LOCAL char *weights, *a;
    KD_LOCAL kd_f32x4 (*weight_scales)[KD_GEMV_WEIGHT_SCALES_PITCH];
    KD_LOCAL kd_f32x4 (*a_scales)[KD_GEMV_A_SCALES_PITCH];
} stage;

/* What a lane has loaded for a step, but not yet waited for. Codes that are copied are never loaded. */
typedef struct lane_loads {
    kd_packed_group weights[LANE_GROUPS][MOST_ROWS];
    float a_scales[LANE_GROUPS][MOST_PASSES];
} lane_loads;

/* In a step it has two for each of its rows: of two groups, or of the halves of one. */
typedef struct lane_minimums {
    float of[2][MOST_ROWS];
} lane_minimums;

KD_INLINE stage stage_of(variant v, uint32_t warp, uint32_t k_wave, uint32_t number) {
    const kd_gemv_stages s = v.stages;
    KD_LOCAL char *own = kd_dynamic_shared + warp * s.warp_bytes;
    return (stage){own + (s.copies ? number * s.weight_stage_bytes : 0),
                   kd_dynamic_shared + kd_gemv_a_stages_at(s, k_wave) + number * s.a_stage_bytes,
                   (KD_LOCAL void *)(own + s.weight_scales_at), (KD_LOCAL void *)(own + s.a_scales_at)};
}

/* ---- Codes ---- */

/* Rows that share their banks have their chunks in different orders. Padding would do that too, but a copy to
 * shared memory that is not aligned like its source fetches some sectors twice. */
KD_INLINE uint32_t swizzle(int pitch, uint32_t row) {
    const uint32_t bytes = kd_min_u32(pitch, KD_GEMV_LINE_BYTES);
    return (row % 8 * bytes / KD_GEMV_LINE_BYTES) * KD_CHUNK_BYTES;
}

KD_INLINE uint32_t swizzled(int pitch, uint32_t row, uint32_t byte) {
    return (row * pitch | swizzle(pitch, row)) ^ byte;
}

/* A lane's part in copying a stretch of some rows in each step. */
typedef struct row_copy {
    int rows, pitch, group_bytes;
    KD_GLOBAL const char *from;
    uint32_t stride, to;
    int32_t rows_left;
} row_copy;

/* The rows start at `first`, and are cut into 2^parts_log2 parts, of which this warp takes one. */
KD_INLINE row_copy plan_copy(row_copy copy, uint32_t first, uint32_t end, uint32_t part,
                             uint32_t parts_log2) {
    const uint32_t lanes = copy.pitch / KD_CHUNK_BYTES, byte = kd_lane() % lanes * KD_CHUNK_BYTES;
    const uint32_t height = copy.rows >> parts_log2, row = part * height + kd_lane() / lanes;
    copy.from += (first + row) * copy.stride + byte;
    copy.to = swizzled(copy.pitch, row, byte);
    copy.rows_left = (int32_t)(kd_min_u32(end, first + (part + 1) * height) - first - row);
    return copy;
}

/* What lies past the end is left out: any bytes are finite codes, and they get a scale of 0 or are not
 * stored. */
KD_INLINE void copy_rows(row_copy copy, uint32_t at, uint32_t groups, KD_LOCAL char *stage) {
    const int lanes = copy.pitch / KD_CHUNK_BYTES, at_once = KD_WAVE / lanes;
    const bool exists = at + kd_lane() % lanes * KD_CHUNK_BYTES / copy.group_bytes < groups;
    /* Opaque, or each row would keep its own addresses and condition in registers. */
    const int32_t left = (int32_t)kd_opaque(exists ? copy.rows_left : 0);
    const uint32_t to = kd_opaque(kd_address_of(stage) + copy.to), stride = kd_opaque(copy.stride);
    KD_GLOBAL const char *from = kd_opaque_address(copy.from + (uint64_t)at * copy.group_bytes);
    KD_EACH (i, copy.rows / at_once) {
        const int row = i * at_once;
        if (row < left)
            kd_cp_async((to ^ swizzle(copy.pitch, row)) + row * copy.pitch, from + (uint64_t)stride * row,
                        true);
    }
}

typedef struct copies {
    row_copy codes, extra, a;
} copies;

KD_INLINE row_copy plan_plane(variant v, const kd_gemm_work *work, gemv_share share,
                              KD_GLOBAL const char *plane, int pitch) {
    const int group_bytes = pitch / v.stages.groups;
    const row_copy copy = {(int)wave_rows(v.frame), pitch, group_bytes, plane,
                           work->row_groups * group_bytes};
    return pitch ? plan_copy(copy, share.wave_n, work->n, 0, 0) : copy;
}

KD_INLINE copies plan_copies(variant v, const kd_gemm_grid_args *args, const kd_quant_inputs *in,
                             gemv_share share, uint32_t warp) {
    const kd_gemv_stages s = v.stages;
    return (copies){plan_plane(v, &args->work, share, in->planes.plane[KD_PLANE_CODES], KD_GEMV_LINE_BYTES),
                    plan_plane(v, &args->work, share, in->planes.plane[KD_PLANE_EXTRA], s.extra_pitch),
                    plan_copy((row_copy){v.frame.m, s.a_pitch, KD_GROUP_WEIGHTS, in->a.view.data, in->a.row},
                              share.m, in->last_m + 1, warp >> args->k_waves_log2,
                              __builtin_ctz(GEMV_WAVES) - args->k_waves_log2)};
}

/* For the step that starts at group `at`. */
KD_INLINE void start_copies(variant v, const copies *plan, uint32_t at, uint32_t groups, stage to) {
    const kd_gemv_stages s = v.stages;
    copy_rows(plan->a, at, groups, to.a);
    if (s.copies)
        copy_rows(plan->codes, at, groups, to.weights);
    if (s.extra_bits)
        copy_rows(plan->extra, at, groups, to.weights + s.extra_at);
    kd_cp_async_commit();
}

/* ---- Scales ---- */

KD_INLINE uint32_t group_in_step(int which) {
    return kd_lane() % QUAD + which * QUAD;
}

/* Groups past the end repeat the last. Within a block, the compiler is shown that both of a lane's groups
 * have one header. */
KD_INLINE kd_group_index own_group(variant v, const kd_quant_inputs *in, uint32_t first, uint32_t at,
                                   int which) {
    if (v.stages.by_blocks)
        return (kd_group_index){((first + kd_min_u32(at, in->groups - 1)) & ~7U) | group_in_step(which),
                                group_in_step(which)};
    return kd_group_in_row(first, kd_min_u32(at + group_in_step(which), in->groups - 1));
}

#define DECODE_CASE(name, number, ...)                                                                \
    case number:                                                                                      \
        if (v.frame.decoder != kd_shared_decoder(number))                                             \
            __builtin_unreachable();                                                                  \
        kd_prefetch_step(number, &in->planes, first, v.frame.rows, ahead, in->groups);                \
        KD_EACH (i, v.frame.rows)                                                                     \
            to[i] = kd_as_packed(kd_##name##_decode(&in->planes, own_group(v, in, first[i], at, 0))); \
        break;

/* A decoder of several formats chooses once for all rows, or it would wait for each row's loads in turn. */
KD_INLINE void decode_rows(variant v, const kd_quant_inputs *in, const uint32_t *first, uint32_t at,
                           uint32_t ahead, kd_packed_group *to) {
    switch (in->format) {
        KD_OTHER_FORMATS(DECODE_CASE)
    default: __builtin_unreachable();
    }
}

KD_INLINE void load_scales(variant v, const kd_gemm_work *work, const kd_quant_inputs *in, gemv_share share,
                           uint32_t at, uint32_t step, lane_loads *to) {
    const uint32_t row = kd_opaque(kd_thread()) % KD_WAVE / QUAD; /* opaque as in copy_rows */
    KD_EACH (which, v.stages.groups / QUAD) {
        KD_EACH (pass, v.passes)
            to->a_scales[which][pass] = load_scale(in, false, share.m + row + pass * PASS_ROWS,
                                                   own_group(v, in, 0, at, which).number);
    }
    uint32_t first[MOST_ROWS];
    KD_EACH (i, v.frame.rows)
        first[i] = kd_first_group(work, share.wave_n + row + i * PASS_ROWS);
    const int decoder = v.frame.decoder;
    const uint32_t ahead = at + 2 * step;
    if (decoder >= KD_BLOCK_FORMAT_COUNT) {
        decode_rows(v, in, first, at, ahead, to->weights[0]);
        return;
    }
    if (!v.stages.copies)
        kd_prefetch_step(decoder, &in->planes, first, v.frame.rows, ahead, in->groups);
    KD_EACH (which, v.stages.groups / QUAD) {
        KD_EACH (i, v.frame.rows)
            to->weights[which][i] =
                kd_load_group_of(decoder, decoder, &in->planes, own_group(v, in, first[i], at, which));
    }
}

/* Of the lane's row of a. A pair of rows lies together, each in every pass. */
KD_INLINE KD_LOCAL float *a_scale_at(variant v, stage in, int which, int pass) {
    return (KD_LOCAL float *)in.a_scales[group_in_step(which)] + row_in_wave(v.frame, 0) * v.passes + pass;
}

/* A vec4 of the weights' scales has those of a lane's rows. */
KD_INLINE lane_minimums stage_scales(variant v, const kd_quant_inputs *in, uint32_t at,
                                     const lane_loads *from, stage to) {
    const kd_gemv_stages s = v.stages;
    const uint32_t row = row_in_wave(v.frame, 0);
    lane_minimums kept = {0};
    KD_EACH (which, s.groups / QUAD) {
        const uint32_t group = group_in_step(which);
        const bool exists = v.stages.by_blocks || at + group < in->groups;
        kd_f32x4 scales[2] = {0};
        KD_EACH (i, v.frame.rows) {
            const kd_group weights =
                kd_unpack_group(v.frame.decoder, from->weights[which][i], own_group(v, in, 0, at, which));
            KD_EACH (half, s.copies ? 0 : 2)
                *(KD_LOCAL kd_i32x4 *)(to.weights + swizzled(KD_GEMV_LINE_BYTES, row_in_wave(v.frame, i),
                                                             (2 * group + half) * KD_CHUNK_BYTES)) =
                    kd_half_of_group(weights.codes, half);
            KD_EACH (part, v.parts) {
                scales[part][i] = weights.scale[part];
                kept.of[(which + part) % 2][i] = weights.minimum[part];
                kd_pin_value(weights.minimum[part]); /* or its header would stay in registers */
            }
        }
        KD_EACH (part, v.parts)
            to.weight_scales[group * v.parts + part][row] = scales[part];
        KD_EACH (pass, v.passes)
            *a_scale_at(v, to, which, pass) = exists ? kd_round_scale(from->a_scales[which][pass]) : 0;
    }
    return kept;
}

#endif
