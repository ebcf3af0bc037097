/* The intrinsics of arch/gpu.h on NVIDIA. */
#ifndef KD_ARCH_NVIDIA_H
#define KD_ARCH_NVIDIA_H

#define KD_WAVE 32
#define KD_HAS_CLUSTERS (__CUDA_ARCH__ >= 900)
#define KD_VECTOR_ALIGNMENT(bytes) (bytes)
#define KD_GROUPS_AT(threads, registers) (65536 / (threads) / (registers))

/* cmake/PtxBounds.cmake turns the comment into the entry's launch bounds. */
#define KD_KERNEL_BETWEEN(name, fewest, threads, groups, type)                                  \
    KD_INLINE void name##_body(const type *args);                                               \
    __attribute__((nvptx_kernel, visibility("protected"))) void name(const type by_value) {     \
        __asm__ volatile("// kd_bounds " KD_STRING(name) " %0 %1" ::"n"(threads), "n"(groups)); \
        name##_body(&by_value);                                                                 \
    }                                                                                           \
    KD_INLINE void name##_body(const type *args)
#define KD_STRING(name) #name

KD_INLINE uint32_t kd_thread(void) {
    return __nvvm_read_ptx_sreg_tid_x();
}

KD_INLINE uint32_t kd_group_x(void) {
    return __nvvm_read_ptx_sreg_ctaid_x();
}

KD_INLINE uint32_t kd_group_y(void) {
    return __nvvm_read_ptx_sreg_ctaid_y();
}

KD_INLINE uint32_t kd_group_z(void) {
    return __nvvm_read_ptx_sreg_ctaid_z();
}

KD_INLINE void kd_barrier(void) {
    __syncthreads();
}

KD_INLINE uint32_t kd_lane_xor(uint32_t bits, uint32_t distance) {
    return __nvvm_shfl_sync_bfly_i32(~0u, (int32_t)bits, (int32_t)distance, KD_WAVE - 1);
}

KD_INLINE int32_t kd_dot4(int32_t a, int32_t b, int32_t sum) {
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

KD_INLINE uint32_t kd_permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    return __nvvm_prmt(low, high, selector);
}

/* prmt takes four neighbouring nibbles as they are. */
KD_INLINE void kd_lookup_nibbles(uint32_t nibbles, const uint32_t table[4], uint32_t *low, uint32_t *high) {
    uint32_t within = nibbles & 0x77777777, which = (nibbles >> 1 & 0x44444444) | 0x32103210, bytes[2];
    KD_EACH (i, 2)
        bytes[i] = __nvvm_prmt(__nvvm_prmt(table[0], table[1], within >> 16 * i),
                               __nvvm_prmt(table[2], table[3], within >> 16 * i), which >> 16 * i);
    *low = __nvvm_prmt(bytes[0], bytes[1], 0x6420);
    *high = __nvvm_prmt(bytes[0], bytes[1], 0x7531);
}

KD_INLINE float kd_exp2(float x) {
    return __nvvm_ex2_approx_ftz_f(x);
}

KD_INLINE float kd_log2(float x) {
    return __nvvm_lg2_approx_ftz_f(x);
}

KD_INLINE float kd_rcp(float x) {
    return __nvvm_rcp_approx_ftz_f(x);
}

KD_INLINE void kd_pin_vector(const uint32_t *words, int count) {
    (void)words, (void)count;
}

KD_INLINE void kd_pin_value(float value) {
    __asm__ volatile("" ::"f"(value));
}

#define KD_HAS_PDL (__CUDA_ARCH__ >= 900)

KD_INLINE void kd_prefetch_l2(KD_GLOBAL const void *address) {
    __asm__ volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

KD_INLINE void kd_pdl_launch_dependents(void) {
#if KD_HAS_PDL
    __asm__ volatile("griddepcontrol.launch_dependents;");
#endif
}

KD_INLINE void kd_pdl_wait(void) {
#if KD_HAS_PDL
    __asm__ volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#endif
