/* What a kernel needs of any GPU. Each vendor's header defines:
 *
 *   KD_WAVE                                  lanes per wave
 *   KD_HAS_CLUSTERS                          whether workgroups can write each other's shared memory
 *   KD_VECTOR_ALIGNMENT(bytes)               what a global load or store of that many bytes needs
 *   KD_GROUPS_AT(threads, registers)         the `groups` that holds ptxas to so many registers a thread; it
 *                                            takes all it may, while clang for AMD is frugal unasked
 *   KD_KERNEL_BETWEEN(name, fewest, ...)     KD_KERNEL for workgroups of `fewest` up to `threads`
 *   kd_thread(), kd_group_x() ...            the thread's index in its workgroup, and that one's in the grid
 *   kd_barrier()                             for the workgroup, ordering its shared memory
 *   kd_lane_xor(bits, distance)              the bits of lane ^ distance, a constant power of two; every lane
 *                                            of the wave must call it
 *   kd_readlane(bits, lane)                  the bits of one lane; only where a wave has 64
 *   kd_dot4(a, b, sum)                       of four signed bytes each
 *   kd_permute_bytes(low, high, selector)    result byte i is the source byte that nibble i of selector names
 *   kd_lookup_nibbles(nibbles, table, ...)   the bytes of a table of 16, for the low and the high nibbles
 *   kd_exp2(x), kd_log2(x), kd_rcp(x)        the hardware's approximations, which flush subnormals
 *   kd_pin_vector(words, count)              has 2 or 4 words in neighbouring registers at this point
 *   kd_pin_value(value)                      has the value computed by this point
 *   KD_HAS_PDL, kd_pdl_wait()                see kd_grid.pdl
 *   kd_prefetch_l2(address)                  into the L2, which is safe before that wait
 *   kd_pdl_launch_dependents()               lets the next kernel start, up to its own wait
 */
#ifndef KD_ARCH_GPU_H
#define KD_ARCH_GPU_H

#include "arch/convert.h"

#include <stdbool.h>

#define KD_LOCAL __attribute__((address_space(3)))
#define KD_SHARED static KD_LOCAL __attribute__((loader_uninitialized, aligned(16)))
#define KD_UNROLL _Pragma("unroll")
#define KD_ROLLED _Pragma("nounroll")
#define KD_EACH(i, count) \
    KD_UNROLL             \
    for (int(i) = 0; (i) < (count); (i)++)

#define KD_LOG2_E 1.4426950408889634
#define KD_LN_2 0.6931471805599453

typedef int32_t kd_i32x2 __attribute__((ext_vector_type(2)));
typedef int32_t kd_i32x4 __attribute__((ext_vector_type(4)));
typedef float kd_f32x2 __attribute__((ext_vector_type(2)));
typedef float kd_f32x4 __attribute__((ext_vector_type(4)));

#if defined(__AMDGPU__)
#include "arch/amd.h"
#elif defined(__NVPTX__)
#include "arch/nvidia.h"
#else
#error "this header is for GPU code"
#endif

/* Opens a kernel, whose body sees `const type *args`. `threads` is its workgroup size, and `groups` how many
 * must fit a compute unit. */
#define KD_KERNEL(name, threads, groups, type) KD_KERNEL_BETWEEN(name, threads, threads, groups, type)

/* The usual opening, after which the next kernel's launch overlaps this one's work. */
KD_INLINE void kd_pdl_sync(void) {
    kd_pdl_wait();
    kd_pdl_launch_dependents();
}

KD_INLINE uint32_t kd_lane(void) {
    return kd_thread() % KD_WAVE;
}

KD_INLINE uint32_t kd_wave(void) {
    return kd_thread() / KD_WAVE;
}

#endif
