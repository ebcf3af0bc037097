/* The shared memory of mma_gemv. Each warp has its own stages of weights, and then the scales of one step.
 * After those of all warps come the stages of a, a set for the warps that take the same steps along K. */
#ifndef KD_GEMM_GPU_QUANT_SM80_GEMV_STAGES_H
#define KD_GEMM_GPU_QUANT_SM80_GEMV_STAGES_H

#include "gemm/gpu/quant/variants.h"

enum {
    KD_GEMV_STAGES = 2,
    KD_GEMV_LINE_BYTES = 128,
    /* Of a group's scales, in vec4. The padding spreads a row's groups over the banks. */
    KD_GEMV_WEIGHT_SCALES_PITCH = 8 + 2,
    KD_GEMV_A_SCALES_PITCH = 4 + 2
};

/* A stage of weights has a line of codes for each row, and then their `extra`. */
typedef struct kd_gemv_stages {
    bool copies;                /* the weights are staged as their planes have them; otherwise unpacked */
    bool by_blocks;             /* and a step is one block, so that K is whole steps */
    int groups;                 /* of a row, in a step */
    int code_bytes, extra_bits; /* of a group, and of a weight */
    int extra_pitch, extra_at, weight_stage_bytes;
    int weight_scales_at, a_scales_at, warp_bytes;
    int a_pitch, a_stage_bytes;
} kd_gemv_stages;

#define KD_IS_DECODER(name, decoder) (decoder) == KD_DECODER_##name ||

/* Whether each word of a group's codes unpacks by itself, or with the bit fields of `extra`. */
KD_INLINE bool kd_unpacks_by_words(int decoder) {
    if (!(KD_TUNED_DECODERS(KD_IS_DECODER, decoder) false))
        return false;
    const kd_plane_layout extra = kd_layout_of(decoder).plane[KD_PLANE_EXTRA];
    return !extra.bytes || extra.bits;
}

KD_INLINE kd_gemv_stages kd_gemv_stages_of(int decoder, int m, int warp_rows) {
    kd_gemv_stages s = {.copies = kd_unpacks_by_words(decoder), .code_bytes = KD_GROUP_WEIGHTS};
    if (s.copies) {
        const kd_block_layout layout = kd_layout_of(decoder);
        s.code_bytes = layout.plane[KD_PLANE_CODES].bytes * KD_GROUP_WEIGHTS / layout.length;
        s.extra_bits = layout.plane[KD_PLANE_EXTRA].bits;
        s.by_blocks = layout.plane[KD_PLANE_CODES].bytes == KD_GEMV_LINE_BYTES;
    }
    s.groups = KD_GEMV_LINE_BYTES / s.code_bytes;
    s.extra_pitch = s.groups * KD_GROUP_WEIGHTS * s.extra_bits / 8;
    s.extra_at = warp_rows * KD_GEMV_LINE_BYTES;
    s.weight_stage_bytes = s.extra_at + warp_rows * s.extra_pitch;
    s.weight_scales_at = (s.copies ? KD_GEMV_STAGES : 1) * s.weight_stage_bytes;
    s.a_scales_at = s.weight_scales_at + KD_QUANT_PARTS(kd_traits_of(decoder)) * s.groups *
                                             KD_GEMV_WEIGHT_SCALES_PITCH * KD_CHUNK_BYTES;
    s.warp_bytes = s.a_scales_at + s.groups * KD_GEMV_A_SCALES_PITCH * KD_CHUNK_BYTES;
    s.a_pitch = s.groups * KD_GROUP_WEIGHTS;
    s.a_stage_bytes = m * s.a_pitch;
    return s;
}

/* Where the stages of a start for a workgroup's `k_wave`th step along K. After the last, the bytes in all. */
KD_INLINE uint32_t kd_gemv_a_stages_at(kd_gemv_stages s, uint32_t k_wave) {
    return KD_GEMV_THREADS / 32 * s.warp_bytes + k_wave * KD_GEMV_STAGES * s.a_stage_bytes;
}

#endif
