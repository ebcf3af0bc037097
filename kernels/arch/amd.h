/* The intrinsics of arch/gpu.h on AMD. */
#ifndef KD_ARCH_AMD_H
#define KD_ARCH_AMD_H

#ifdef __GFX9__
#define KD_WAVE 64
#define KD_SIMDS 4
#else
#define KD_WAVE 32
#define KD_SIMDS 2
#endif

#define KD_HAS_CLUSTERS 0
#define KD_VECTOR_ALIGNMENT(bytes) 1
#define KD_GROUPS_AT(threads, registers) 1

/* `groups` is tuned to gfx906's registers. gfx900 and gfx10 have as many but need a few more, so they may
 * give up a quarter of their waves. */
#if defined(__gfx900__) || defined(__GFX10__)
#define KD_SPARED_WAVES(waves) ((waves) / 4)
#else
#define KD_SPARED_WAVES(waves) 0
#endif
#define KD_WAVES_OF(threads) (((threads) + KD_SIMDS * KD_WAVE - 1) / (KD_SIMDS * KD_WAVE))
#define KD_FEWEST_WAVES(threads) (KD_WAVES_OF(threads) - KD_SPARED_WAVES(KD_WAVES_OF(threads)))

/* The body reads the argument segment in place; a by-value copy could end up in scratch memory. */
#define KD_KERNEL_BETWEEN(name, fewest, threads, groups, type)                                           \
    KD_INLINE void name##_body(const type *args);                                                        \
    __attribute__((amdgpu_kernel, visibility("protected"), amdgpu_flat_work_group_size(fewest, threads), \
                   amdgpu_waves_per_eu(KD_FEWEST_WAVES((threads) * (groups))))) void                     \
    name(__attribute__((unused)) type by_value) {                                                        \
        name##_body((const type *)(const void *)__builtin_amdgcn_kernarg_segment_ptr());                 \
    }                                                                                                    \
    KD_INLINE void name##_body(const type *args)

KD_INLINE uint32_t kd_thread(void) {
    return __builtin_amdgcn_workitem_id_x();
}

KD_INLINE uint32_t kd_group_x(void) {
    return __builtin_amdgcn_workgroup_id_x();
}

KD_INLINE uint32_t kd_group_y(void) {
    return __builtin_amdgcn_workgroup_id_y();
}

KD_INLINE uint32_t kd_group_z(void) {
    return __builtin_amdgcn_workgroup_id_z();
}

/* A bare s_barrier does not wait for LDS. The fences name LDS alone, so global loads stay in flight, except
 * on gfx900 to gfx908, where clang waits for them at every s_barrier. */
KD_INLINE void kd_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

#define KD_DPP(bits, control) __builtin_amdgcn_update_dpp(0, (int32_t)(bits), control, 0xf, 0xf, true)

KD_INLINE uint32_t kd_lane_xor(uint32_t bits, uint32_t distance) {
    switch (distance) {
    case 1: return KD_DPP(bits, 0xb1);                /* quad_perm:[1,0,3,2] */
    case 2: return KD_DPP(bits, 0x4e);                /* quad_perm:[2,3,0,1] */
    case 4: return KD_DPP(KD_DPP(bits, 0x1b), 0x141); /* quad_perm:[3,2,1,0], then row_half_mirror */
    case 8: return KD_DPP(bits, 0x128);               /* row_ror:8 */
#ifdef __GFX9__ /* DPP cannot exchange rows of 16 lanes, only pass values upwards */
    case 16: return __builtin_amdgcn_ds_swizzle((int32_t)bits, 0x401f);
    default: return __builtin_amdgcn_ds_bpermute((int32_t)(kd_thread() ^ 32) * 4, (int32_t)bits);
#else
    default: return __builtin_amdgcn_permlanex16(bits, bits, 0x76543210, 0xfedcba98, false, false);
#endif
    }
}

KD_INLINE uint32_t kd_readlane(uint32_t bits, uint32_t lane) {
    return __builtin_amdgcn_readlane((int32_t)bits, (int32_t)lane);
}

#if __has_builtin(__builtin_amdgcn_sudot4)
KD_INLINE int32_t kd_dot4(int32_t a, int32_t b, int32_t sum) {
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
}
#elif __has_builtin(__builtin_amdgcn_sdot4)
KD_INLINE int32_t kd_dot4(int32_t a, int32_t b, int32_t sum) {
    return __builtin_amdgcn_sdot4(a, b, sum, false);
}
#else
#include "arch/amd_dot4.h"
#endif

KD_INLINE uint32_t kd_permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t bytes =
        (selector & 7) | (selector >> 4 & 7) << 8 | (selector >> 8 & 7) << 16 | (selector >> 12 & 7) << 24;
    return __builtin_amdgcn_perm(high, low, bytes);
}

KD_INLINE uint32_t kd_lookup_low_nibbles(uint32_t nibbles, const uint32_t table[4]) {
    uint32_t within = nibbles & 0x07070707;
    return __builtin_amdgcn_perm(__builtin_amdgcn_perm(table[3], table[2], within),
                                 __builtin_amdgcn_perm(table[1], table[0], within),
                                 (nibbles >> 1 & 0x04040404) | 0x03020100);
}

KD_INLINE void kd_lookup_nibbles(uint32_t nibbles, const uint32_t table[4], uint32_t *low, uint32_t *high) {
    *low = kd_lookup_low_nibbles(nibbles, table);
    *high = kd_lookup_low_nibbles(nibbles >> 4, table);
}

KD_INLINE float kd_exp2(float x) {
    return __builtin_amdgcn_exp2f(x);
}

KD_INLINE float kd_log2(float x) {
    return __builtin_amdgcn_logf(x);
}

KD_INLINE float kd_rcp(float x) {
    return __builtin_amdgcn_rcpf(x);
}

KD_INLINE void kd_pin_vector(uint32_t *words, int count) {
    if (count == 2) {
        kd_i32x2 vector = {words[0], words[1]};
        __asm__ volatile("" : "+v"(vector));
        words[0] = vector.x, words[1] = vector.y;
    } else {
        kd_i32x4 vector = {words[0], words[1], words[2], words[3]};
        __asm__ volatile("" : "+v"(vector));
        words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
    }
}

KD_INLINE void kd_pin_value(float value) {
    __asm__ volatile("" ::"v"(value));
}

#define KD_HAS_PDL 0
#define kd_prefetch_l2(address) (void)(address)

KD_INLINE void kd_pdl_launch_dependents(void) {}

KD_INLINE void kd_pdl_wait(void) {}

#endif
