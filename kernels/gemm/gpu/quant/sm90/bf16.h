/* The mainloop of the products with precision=bf16, on wgmma. Both sides take their scales on the way in, so
 * the accumulator needs none; scaling it for each block is what bounds the int8 tiles.
 *
 * The weights are the instruction's 64 rows, and go from global memory to its fragments through registers
 * alone. K may be taken in any order that both sides share. So of a step's four groups, a lane decodes one
 * whole, and word j of each of the four makes MMA j. The rows of a lie in shared memory in that order. */
#ifndef KD_GEMM_GPU_QUANT_SM90_BF16_H
#define KD_GEMM_GPU_QUANT_SM90_BF16_H

#include "arch/nvidia_float_matrix.h"
#include "gemm/gpu/quant/sm80/prefetch.h"
#include "tile/wgmma.h"

enum {
    STEP_GROUPS = KD_BF16_TILE_K / KD_GROUP_WEIGHTS,
    HALF_WORDS = KD_GROUP_WORDS / 2,
    LINE_BYTES = 128, /* of the swizzle: what one row of a has for half of a step */
    ROW_LOADERS = KD_BF16_TILE_K / KD_CHUNK_BYTES,
    PASS_ROWS = KD_BF16_THREADS / ROW_LOADERS,
    MOST_BF16_M = 128,
    MOST_A_PASSES = MOST_BF16_M / PASS_ROWS,
    PREFETCH_STEPS = 4
};

/* Constant in each kernel. */
typedef struct bf16_tile {
    int m, decoder;
} bf16_tile;

/* What a thread loads: half a group of a in each pass, and a group of two rows of weights. */
typedef struct bf16_source {
    KD_GLOBAL const char *a;
    uint32_t a_offset[MOST_A_PASSES];
    KD_GLOBAL const float *a_scales[MOST_A_PASSES];
    kd_planes planes;
    uint32_t first_group[2];
    uint32_t rows;       /* of a, in this tile */
    uint32_t begin, end; /* its groups along K */
} bf16_source;

typedef struct staged_a {
    kd_i32x4 codes[MOST_A_PASSES];
    float scale[MOST_A_PASSES];
} staged_a;

KD_INLINE kd_tile bf16_shape(bf16_tile t) {
    return (kd_tile){t.m, KD_BF16_TILE_N, KD_BF16_TILE_K, .rows = t.m / 8, .vecs = 1};
}

KD_INLINE int a_passes(bf16_tile t) {
    return (t.m + PASS_ROWS - 1) / PASS_ROWS;
}

KD_INLINE uint32_t a_row(int pass) {
    return kd_thread() / ROW_LOADERS + pass * PASS_ROWS;
}

KD_INLINE uint32_t weight_column(int i) {
    return kd_wave() * 16 + kd_lane() / STEP_GROUPS + 8 * i;
}

/* Four codes times their scale, plus their minimum, as two pairs. A code becomes a float by joining the
 * mantissa of a constant, which the addend takes out again. Codes with a minimum are never negative. */
KD_INLINE kd_i32x2 to_bf16(bool has_minimum, uint32_t codes, float scale, float minimum) {
    typedef __bf16 bf16x4 __attribute__((ext_vector_type(4)));
    const float offset = has_minimum ? 128 : KD_MAGIC;
    const float factor = has_minimum ? scale : kd_float_of(kd_bits_of(scale) & ~3U);
    kd_i32x4 floats;
    KD_EACH (i, 4)
        floats[i] = has_minimum ? (int32_t)kd_permute_bytes(codes, kd_bits_of(offset), 0x7044 + (i << 8))
                                : kd_dot4((int32_t)codes, 1 << 8 * i, (int32_t)kd_bits_of(offset));
    const kd_f32x4 values = kd_fma_vec4((kd_f32x4)floats, factor, __builtin_fmaf(-offset, factor, minimum));
    return __builtin_bit_cast(kd_i32x2, __builtin_convertvector(values, bf16x4));
}

/* Where in its line a word of the group's first or second half starts, in chunks. The two orders differ, so
 * that neighbouring lanes store to other banks. */
KD_INLINE uint32_t chunk_of(uint32_t half, int word) {
    return 2 * word ^ 4 * half;
}

KD_INLINE uint32_t a_group(uint32_t first) {
    return first + kd_thread() % ROW_LOADERS / 2;
}

/* Groups past the end repeat the last, and store_a gives them a scale of 0. */
KD_INLINE void load_a(bf16_tile t, const bf16_source *from, uint32_t first, staged_a *to) {
    const uint32_t group = kd_min_u32(a_group(first), from->end - 1);
    const uint32_t k = group * KD_GROUP_WEIGHTS + kd_thread() % 2 * KD_CHUNK_BYTES;
    KD_EACH (pass, a_passes(t)) {
        to->codes[pass] = kd_load_chunk(from->a + (from->a_offset[pass] + k));
        to->scale[pass] = from->a_scales[pass][group];
    }
}

KD_INLINE void store_a(bf16_tile t, const bf16_source *from, uint32_t first, uint32_t stage,
                       const staged_a *staged) {
    const uint32_t half = kd_thread() % 2;
    const uint32_t line = stage + (half * t.m + a_row(0)) * LINE_BYTES;
    const uint32_t swizzled = line + (chunk_of(half, 0) ^ a_row(0) % 8) * KD_CHUNK_BYTES + 4 * a_group(0);
    KD_LOCAL int32_t *words = (KD_LOCAL int32_t *)kd_dynamic_shared;
    KD_EACH (pass, a_passes(t)) {
        if (a_row(pass) >= from->rows)
            break;
        const float scale = a_group(first) < from->end ? staged->scale[pass] : 0;
        KD_EACH (word, HALF_WORDS) {
            const kd_i32x2 pairs = to_bf16(false, staged->codes[pass][word], scale, -0.0f);
            KD_EACH (i, 2) {
                const uint32_t at = swizzled ^ (chunk_of(0, word) + i) * KD_CHUNK_BYTES;
                words[at / 4 + pass * PASS_ROWS * LINE_BYTES / 4] = pairs[i];
            }
        }
    }
}

KD_INLINE kd_group_index own_group(const bf16_source *from, uint32_t first, int i) {
    return kd_group_in_row(from->first_group[i], kd_min_u32(first + kd_lane() % STEP_GROUPS, from->end - 1));
}

KD_INLINE void prefetch_step(bf16_tile t, const bf16_source *from, uint32_t first) {
    kd_prefetch_step(t.decoder, &from->planes, from->first_group, 2, first, from->end);
}

KD_INLINE void prefetch_first_steps(bf16_tile t, const bf16_source *from) {
    KD_EACH (step, PREFETCH_STEPS)
        prefetch_step(t, from, from->begin + step * STEP_GROUPS);
}

#define MULTIPLY(width)                                                                             \
    __asm__ volatile(                                                                               \
        "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 {" KD_WGMMA_REGISTERS_##width \
        "}, {%[x],%[y],%[z],%[w]}, %[a], 1, 1, 1, 0;"                                               \
        : KD_WGMMA_ACC_##width(acc)                                                                 \
        : [x] "r"(weights.x), [y] "r"(weights.y), [z] "r"(weights.z), [w] "r"(weights.w), [a] "l"(a))

KD_INLINE void multiply_fragment(bf16_tile t, kd_i32x4 weights, uint64_t a, int32_t *acc) {
    switch (t.m) {
    case 16: MULTIPLY(16); break;
    case 64: MULTIPLY(64); break;
    default: MULTIPLY(128);
    }
}

/* The MMAs that are issued together. Two such batches have registers, which the lower tiles are short of. */
KD_INLINE int batch_words(bf16_tile t) {
    return t.m == MOST_BF16_M ? HALF_WORDS : HALF_WORDS / 2;
}

/* From word `first` on. Its fragments are converted while the batch before it runs. */
KD_INLINE void multiply_batch(bf16_tile t, const kd_group weights[2], int first, uint32_t stage,
                              int32_t *acc) {
    const bool has_minimum = kd_traits_of(t.decoder) & KD_MINIMUM;
    const int half = first / HALF_WORDS;
    const uint64_t a =
        kd_wgmma_descriptor(kd_address_of(kd_dynamic_shared) + stage + half * t.m * LINE_BYTES);
    int32_t fragments[HALF_WORDS][4];
    kd_wgmma_wait(1);
    KD_EACH (word, batch_words(t)) {
        KD_EACH (i, 2) {
            const kd_i32x2 pairs =
                to_bf16(has_minimum, weights[i].codes[first + word], weights[i].scale[half],
                        has_minimum ? weights[i].minimum[half] : -0.0f);
            fragments[word][i] = pairs.x;
            fragments[word][2 + i] = pairs.y;
        }
        kd_wgmma_fence_accumulator(fragments[word], 4);
    }
    kd_wgmma_fence();
    KD_EACH (word, batch_words(t)) {
        const int32_t *f = fragments[word];
        multiply_fragment(t, (kd_i32x4){f[0], f[1], f[2], f[3]},
                          a + chunk_of(half, first % HALF_WORDS + word), acc);
    }
    kd_wgmma_commit();
}

/* At a step's barrier, the MMAs of the step before may still be running, so there are three stages. The next
 * step's loads lie between two barriers. Otherwise ptxas moves them down to their use, or above the fence,
 * which waits for them. */
KD_INLINE void bf16_mainloop(bf16_tile t, const bf16_source *from, int32_t *acc) {
    const uint32_t stage_bytes = KD_BF16_STAGE_BYTES(t.m);
    staged_a a;
    kd_packed_group packed[2];
    KD_EACH (i, 2)
        packed[i] = kd_load_group_of(t.decoder, t.decoder, &from->planes, own_group(from, from->begin, i));
    load_a(t, from, from->begin, &a);
    kd_wgmma_fence_accumulator(acc, t.m / 2);
    KD_ROLLED
    for (uint32_t first = from->begin, stage = 0; first < from->end; first += STEP_GROUPS) {
        store_a(t, from, first, stage, &a);
        kd_async_proxy_fence();
        __nvvm_bar_warp_sync(~0u);
        load_a(t, from, first + STEP_GROUPS, &a);
        kd_group weights[2];
        KD_EACH (i, 2) {
            weights[i] = kd_unpack_group(t.decoder, packed[i], own_group(from, first, i));
            packed[i] = kd_load_group_of(t.decoder, t.decoder, &from->planes,
                                         own_group(from, first + STEP_GROUPS, i));
        }
        prefetch_step(t, from, first + PREFETCH_STEPS * STEP_GROUPS);
        kd_barrier();
        KD_EACH (batch, KD_GROUP_WORDS / batch_words(t))
            multiply_batch(t, weights, batch * batch_words(t), stage, acc);
        stage = stage == (KD_BF16_STAGES - 1) * stage_bytes ? 0 : stage + stage_bytes;
    }
    kd_wgmma_wait(0);
    kd_wgmma_fence_accumulator(acc, t.m / 2);
}

/* A row of the sums, in vec4. The padding keeps a warp's stores in different banks. */
enum { SUMS_PITCH = KD_BF16_TILE_N / 4 + 1 };

/* Puts the accumulator in place of the stages, as rows of c. */
KD_INLINE KD_LOCAL const kd_f32x4 *share_sums(bf16_tile t, const int32_t *acc) {
    kd_barrier();
    kd_wgmma_store(kd_dynamic_shared, SUMS_PITCH * sizeof(kd_f32x4), t.m, acc);
    kd_barrier();
    return (KD_LOCAL const kd_f32x4 *)kd_dynamic_shared;
}

/* Beside 64 rows of sums, two workgroups have no registers for groups of more than 4 bits. */
#define KD_BF16_KERNEL(decoder, op, type, body, name, m, groups)                                         \
    KD_KERNEL(op##_##name##_##decoder, KD_BF16_THREADS, (m) >= 64 && KD_IS_WIDE(decoder) ? 1 : (groups), \
              type) {                                                                                    \
        body(args, (bf16_tile){m, KD_DECODER_##decoder});                                                \
    }

#endif
