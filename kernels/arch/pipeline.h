/* What a mainloop needs beyond gpu.h: control over loads and over the order of instructions.
 *
 *   KD_XCDS                       consecutive workgroups go to this many dies in turn, each with its own L2
 *   KD_LOADS_IN_ORDER             whether a load need not wait for an earlier one to the same register
 *   kd_load_once(at)              a non-temporal load of 16 bytes
 *   kd_prefetch(at, bytes)        asks the L2 for whole chunks; safe before kd_pdl_sync()
 *   kd_sched_barrier()            the compiler moves no instruction across it
 *   kd_dot4_in_place(a, b, acc)   kd_dot4, with the result in the register of `acc`
 *   kd_readfirstlane(value)       tells the compiler that all lanes agree; every one must call it
 */
#ifndef KD_ARCH_PIPELINE_H
#define KD_ARCH_PIPELINE_H

#include "arch/gpu.h"

#if defined(__gfx942__) || defined(__gfx950__)
#define KD_XCDS 8
#else
#define KD_XCDS 1
#endif

#ifdef __GFX12__
#define KD_LOADS_IN_ORDER 0
#else
#define KD_LOADS_IN_ORDER 1
#endif

typedef kd_i32x4 kd_chunk_in_memory __attribute__((aligned(KD_VECTOR_ALIGNMENT(16))));

#ifdef __AMDGPU__

KD_INLINE kd_i32x4 kd_load_once(KD_GLOBAL const char *at) {
    return __builtin_nontemporal_load((KD_GLOBAL const kd_chunk_in_memory *)at);
}

KD_INLINE void kd_prefetch(KD_GLOBAL const char *at, uint32_t bytes) {
    (void)at, (void)bytes;
}

KD_INLINE void kd_sched_barrier(void) {
    __builtin_amdgcn_sched_barrier(0);
}

/* The dot4 of gfx906 may write any register. A thousand of them scatter the accumulators over the register
 * file, until no four neighbours are left for a 16-byte read. Its successors have hazards that assembly would
 * hide. */
KD_INLINE int32_t kd_dot4_in_place(int32_t a, int32_t b, int32_t acc) {
#ifdef __gfx906__
    __asm__ volatile("v_dot4_i32_i8 %0, %1, %2, %0" : "+v"(acc) : "v"(a), "v"(b));
    return acc;
#else
    return kd_dot4(a, b, acc);
#endif
}

KD_INLINE uint32_t kd_readfirstlane(uint32_t value) {
    return __builtin_amdgcn_readfirstlane(value);
}

#else

KD_INLINE kd_i32x4 kd_load_once(KD_GLOBAL const char *at) {
    int32_t x, y, z, w;
    __asm__ volatile("ld.global.L1::no_allocate.v4.s32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "l"(at));
    return (kd_i32x4){x, y, z, w};
}

KD_INLINE void kd_prefetch(KD_GLOBAL const char *at, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
    __asm__ volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(at), "r"(bytes));
#else
    (void)at, (void)bytes;
#endif
}

KD_INLINE void kd_sched_barrier(void) {}

KD_INLINE int32_t kd_dot4_in_place(int32_t a, int32_t b, int32_t acc) {
    return kd_dot4(a, b, acc);
}

KD_INLINE uint32_t kd_readfirstlane(uint32_t value) {
    return __nvvm_shfl_sync_idx_i32(~0u, value, 0, KD_WAVE - 1);
}

#endif

#endif
