/* NVIDIA's tensor cores and the asynchronous copies that feed them. Shared memory goes by 32-bit address. */
#ifndef KD_ARCH_NVIDIA_MATRIX_H
#define KD_ARCH_NVIDIA_MATRIX_H

#include "arch/gpu.h"

/* The launch's dynamic shared memory, aligned for the 128-byte swizzle. */
extern KD_LOCAL __attribute__((aligned(1024))) char kd_dynamic_shared[];

KD_INLINE uint32_t kd_address_of(KD_LOCAL const void *pointer) {
    return (uint32_t)(uintptr_t)pointer;
}

/* Keeps the compiler from computing a chain of addresses all at once. */
KD_INLINE KD_GLOBAL const char *kd_opaque_address(KD_GLOBAL const char *address) {
    __asm__ volatile("" : "+l"(address));
    return address;
}

KD_INLINE bool kd_any_lane(bool value) {
    return __nvvm_vote_any_sync(~0u, value);
}

/* These two order the accesses around them for the whole device. */

KD_INLINE void kd_store_release(KD_GLOBAL uint64_t *to, uint64_t value) {
    __asm__ volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
}

KD_INLINE uint64_t kd_load_acquire(KD_GLOBAL const uint64_t *from) {
    uint64_t value;
    __asm__ volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
    return value;
}

/* ---- sm_80 ---- */

/* Copies 16 bytes, or unless `exists` writes zeros and reads nothing. */
KD_INLINE void kd_cp_async(uint32_t to, KD_GLOBAL const void *from, bool exists) {
    __asm__ volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(exists ? 16 : 0)
                     : "memory");
}

KD_INLINE void kd_cp_async_commit(void) {
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
}

KD_INLINE void kd_cp_async_wait(int groups_left) {
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(groups_left) : "memory");
}

/* Lane i names row i % 8 of matrix i / 8, each 8 rows of 16 bytes; lane i gets word i % 4 of row i / 4 of
 * each. */
KD_INLINE kd_i32x4 kd_ldmatrix_x4(uint32_t row) {
    int32_t x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(row)
                     : "memory");
    return (kd_i32x4){x, y, z, w};
}

KD_INLINE kd_i32x2 kd_ldmatrix_x2(uint32_t row) {
    int32_t x, y;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                     : "=r"(x), "=r"(y)
                     : "r"(row)
                     : "memory");
    return (kd_i32x2){x, y};
}

/* Keeps what is computed from the value inside the loop. */
KD_INLINE uint32_t kd_opaque(uint32_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* 16 rows by 8 columns by 32. Lane i holds columns 2 * (i % 4) and the next, of rows i / 4 and 8 below. */
KD_INLINE kd_i32x4 kd_mma_sync(kd_i32x4 rows, kd_i32x2 columns, kd_i32x4 acc) {
    int32_t x, y, z, w;
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
                     "{%10,%11,%12,%13};"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(columns.x), "r"(columns.y),
                       "r"(acc.x), "r"(acc.y), "r"(acc.z), "r"(acc.w));
    return (kd_i32x4){x, y, z, w};
}

/* The same over 16 bytes. */
KD_INLINE kd_i32x4 kd_mma_sync_16(kd_i32x2 rows, int32_t columns, kd_i32x4 acc) {
    int32_t x, y, z, w;
    __asm__ volatile(
        "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%8,%9,%10};"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
        : "r"(rows.x), "r"(rows.y), "r"(columns), "r"(acc.x), "r"(acc.y), "r"(acc.z), "r"(acc.w));
    return (kd_i32x4){x, y, z, w};
}

#if __CUDA_ARCH__ >= 900

/* ---- sm_90: clusters and mbarriers ---- */

KD_INLINE void kd_cluster_sync(void) {
    __asm__ volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
}

/* Its two halves, which do not wait for this thread's stores. */

KD_INLINE void kd_cluster_arrive(void) {
    __asm__ volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

KD_INLINE void kd_cluster_wait(void) {
    __asm__ volatile("barrier.cluster.wait;" ::: "memory");
}

KD_INLINE void kd_cluster_sync_relaxed(void) {
    kd_cluster_arrive();
    kd_cluster_wait();
}

/* The same place in the shared memory of the cluster's workgroup `rank`. */
KD_INLINE uint32_t kd_peer_address(uint32_t address, uint32_t rank) {
    __asm__("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

KD_INLINE kd_i32x4 kd_peer_load_16(uint32_t address) {
    int32_t x, y, z, w;
    __asm__ volatile("ld.shared::cluster.v4.b32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address)
                     : "memory");
    return (kd_i32x4){x, y, z, w};
}

/* Counts its bytes on a barrier in the same workgroup as `to`. */
KD_INLINE void kd_send_pair(uint32_t to, kd_f32x2 pair, uint32_t barrier) {
    __asm__ volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::"r"(to),
        "f"(pair.x), "f"(pair.y), "r"(barrier)
        : "memory");
}

/* Barriers 1 to 15, each for `threads` of the workgroup, of which those that only arrive do not wait. */
KD_INLINE void kd_named_sync(int barrier, int threads) {
    __asm__ volatile("bar.sync %0, %1;" ::"n"(barrier), "n"(threads) : "memory");
}

KD_INLINE void kd_named_arrive(int barrier, int threads) {
    __asm__ volatile("bar.arrive %0, %1;" ::"n"(barrier), "n"(threads) : "memory");
}

KD_INLINE void kd_mbarrier_init(uint32_t barrier, uint32_t arrivals) {
    __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/* Makes initialised barriers visible to the cluster. */
KD_INLINE void kd_mbarrier_publish_to_peers(void) {
    __asm__ volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/* And to TMA. */
KD_INLINE void kd_mbarrier_publish(void) {
    kd_mbarrier_publish_to_peers();
    __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

KD_INLINE void kd_mbarrier_expect(uint32_t barrier, uint32_t bytes) {
    __asm__ volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                     : "memory");
}

KD_INLINE void kd_mbarrier_arrive_peer(uint32_t peer_barrier) {
    __asm__ volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(peer_barrier) : "memory");
}

/* Also publishes this thread's earlier accesses to those who wait. */
KD_INLINE void kd_mbarrier_arrive(uint32_t barrier) {
    __asm__ volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Returns once the phase of this parity is complete. On a new barrier, parity 1 is. */
KD_INLINE void kd_mbarrier_wait(uint32_t barrier, uint32_t parity) {
    __asm__ volatile(
        "{\n\t.reg .pred done;\nagain:\n\t"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n\t@!done bra again;\n\t}" ::"r"(barrier),
        "r"(parity)
        : "memory");
}

KD_INLINE uint32_t kd_clock(void) {
    return __nvvm_read_ptx_sreg_clock();
}

KD_INLINE void kd_sleep_until(uint32_t since, uint32_t clocks) {
    while (kd_clock() - since < clocks)
        __asm__ volatile("nanosleep.u32 50;");
}

/* ---- sm_90: TMA, the tensor memory accelerator ---- */

/* TMA must read its descriptors in place, but clang would copy an argument whose address is taken. */
#define KD_ARGUMENT_ADDRESS(kernel)                                                             \
    ({                                                                                          \
        uint64_t address_;                                                                      \
        __asm__("mov.u64 %0, " #kernel "_param_0;\n\tcvta.param.u64 %0, %0;" : "=l"(address_)); \
        address_;                                                                               \
    })

KD_INLINE void kd_tma_prefetch_descriptor(uint64_t descriptor) {
    __asm__ volatile("prefetch.tensormap [%0];" ::"l"(descriptor));
}

/* Data that is read once should be the first to leave the L2. */
KD_INLINE uint64_t kd_cache_policy(bool read_once) {
    uint64_t first, normal;
    __asm__("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    __asm__("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    return read_once ? first : normal;
}

/* With `streaming`, a constant, these two also make their data the first to leave the L2. */

KD_INLINE void kd_store_16(KD_GLOBAL char *to, kd_i32x4 words, bool streaming) {
    if (streaming)
        __asm__ volatile("st.global.cs.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(words.x), "r"(words.y),
                         "r"(words.z), "r"(words.w));
    else
        *(KD_GLOBAL kd_i32x4 *)to = words;
}

KD_INLINE void kd_store_8(KD_GLOBAL char *to, kd_i32x2 words, bool streaming) {
    if (streaming)
        __asm__ volatile("st.global.cs.v2.b32 [%0], {%1,%2};" ::"l"(to), "r"(words.x), "r"(words.y));
    else
        *(KD_GLOBAL kd_i32x2 *)to = words;
}

KD_INLINE void kd_tma_load(uint32_t to, uint64_t descriptor, int32_t byte, int32_t row, uint32_t barrier,
                           uint64_t policy) {
    __asm__ volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
        " [%0], [%1, {%2,%3}], [%4], %5;" ::"r"(to),
        "l"(descriptor), "r"(byte), "r"(row), "r"(barrier), "l"(policy)
        : "memory");
}

/* Lands in the cluster's workgroups `first` and the next, and counts on the barrier of each. */
KD_INLINE void kd_tma_load_multicast(uint32_t to, uint64_t descriptor, int32_t byte, int32_t row,
                                     uint32_t barrier, uint32_t first) {
    __asm__ volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%2,%3}], [%4], %5;" ::"r"(to),
        "l"(descriptor), "r"(byte), "r"(row), "r"(barrier), "h"((uint16_t)(3 << first))
        : "memory");
}

/* ---- sm_90: wgmma, the MMA of a warpgroup, which is four warps ---- */

KD_INLINE void kd_setmaxnreg_dec(int keep) {
    __asm__ volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(keep));
}

KD_INLINE void kd_setmaxnreg_inc(int total) {
    __asm__ volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(total));
}

/* For rows of 128 swizzled bytes, in groups of 8 that lie 1024 bytes apart. */
KD_INLINE uint64_t kd_wgmma_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | UINT64_C(1) << 16 | (uint64_t)(1024 >> 4) << 32 | UINT64_C(1) << 62;
}

KD_INLINE void kd_wgmma_fence(void) {
    __asm__ volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

KD_INLINE void kd_wgmma_commit(void) {
    __asm__ volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

KD_INLINE void kd_wgmma_wait(int groups_left) {
    __asm__ volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(groups_left) : "memory");
}

/* Keeps the compiler from moving uses of the accumulator across the waits and fences around its MMAs. */
KD_INLINE void kd_wgmma_fence_accumulator(int32_t *acc, int count) {
    KD_EACH (i, count)
        __asm__ volatile("" : "+r"(acc[i])::"memory");
}

/* A copy in a register of its own; a mere assignment would have the next MMAs move to other registers. */
KD_INLINE int32_t kd_copy_register(int32_t acc) {
    int32_t copy;
    __asm__ volatile("mov.b32 %0, %1;" : "=r"(copy) : "r"(acc));
    return copy;
}

/* Multiplies 64 rows by `width` columns by 32 into d[width / 2], or with `add` onto it. Warp w has rows 16 w
 * on, laid out as by kd_mma_sync for every 8 columns. */
#define KD_WGMMA(width, d, rows, columns, add)                                                               \
    __asm__ volatile("wgmma.mma_async.sync.aligned.m64n" #width "k32.s32.s8.s8 {" KD_WGMMA_REGISTERS_##width \
                     "}, %[a], %[b], %[c];"                                                                  \
                     : KD_WGMMA_ACC_##width(d)                                                               \
                     : [a] "l"(rows), [b] "l"(columns), [c] "n"((int)(add)))

/* The instruction names each of its registers. */
#define KD_WGMMA_REGISTERS_8 "%0,%1,%2,%3"
#define KD_WGMMA_REGISTERS_16 KD_WGMMA_REGISTERS_8 ",%4,%5,%6,%7"
#define KD_WGMMA_REGISTERS_32 KD_WGMMA_REGISTERS_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define KD_WGMMA_REGISTERS_48 KD_WGMMA_REGISTERS_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define KD_WGMMA_REGISTERS_64 KD_WGMMA_REGISTERS_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define KD_WGMMA_REGISTERS_80 KD_WGMMA_REGISTERS_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define KD_WGMMA_REGISTERS_96 KD_WGMMA_REGISTERS_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define KD_WGMMA_REGISTERS_112 KD_WGMMA_REGISTERS_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define KD_WGMMA_REGISTERS_128 KD_WGMMA_REGISTERS_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define KD_WGMMA_REGISTERS_144 KD_WGMMA_REGISTERS_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define KD_WGMMA_REGISTERS_160 KD_WGMMA_REGISTERS_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define KD_WGMMA_REGISTERS_176 KD_WGMMA_REGISTERS_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define KD_WGMMA_REGISTERS_192 KD_WGMMA_REGISTERS_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define KD_WGMMA_REGISTERS_208 KD_WGMMA_REGISTERS_192 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define KD_WGMMA_REGISTERS_224 KD_WGMMA_REGISTERS_208 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define KD_WGMMA_REGISTERS_240 KD_WGMMA_REGISTERS_224 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define KD_WGMMA_REGISTERS_256 KD_WGMMA_REGISTERS_240 ",%120,%121,%122,%123,%124,%125,%126,%127"

#define KD_WGMMA_FOUR(d, i) "+r"((d)[i]), "+r"((d)[(i) + 1]), "+r"((d)[(i) + 2]), "+r"((d)[(i) + 3])
#define KD_WGMMA_EIGHT(d, i) KD_WGMMA_FOUR(d, i), KD_WGMMA_FOUR(d, (i) + 4)
#define KD_WGMMA_ACC_8(d) KD_WGMMA_FOUR(d, 0)
#define KD_WGMMA_ACC_16(d) KD_WGMMA_EIGHT(d, 0)
#define KD_WGMMA_ACC_32(d) KD_WGMMA_ACC_16(d), KD_WGMMA_EIGHT(d, 8)
#define KD_WGMMA_ACC_48(d) KD_WGMMA_ACC_32(d), KD_WGMMA_EIGHT(d, 16)
#define KD_WGMMA_ACC_64(d) KD_WGMMA_ACC_48(d), KD_WGMMA_EIGHT(d, 24)
#define KD_WGMMA_ACC_80(d) KD_WGMMA_ACC_64(d), KD_WGMMA_EIGHT(d, 32)
#define KD_WGMMA_ACC_96(d) KD_WGMMA_ACC_80(d), KD_WGMMA_EIGHT(d, 40)
#define KD_WGMMA_ACC_112(d) KD_WGMMA_ACC_96(d), KD_WGMMA_EIGHT(d, 48)
#define KD_WGMMA_ACC_128(d) KD_WGMMA_ACC_112(d), KD_WGMMA_EIGHT(d, 56)
#define KD_WGMMA_ACC_144(d) KD_WGMMA_ACC_128(d), KD_WGMMA_EIGHT(d, 64)
#define KD_WGMMA_ACC_160(d) KD_WGMMA_ACC_144(d), KD_WGMMA_EIGHT(d, 72)
#define KD_WGMMA_ACC_176(d) KD_WGMMA_ACC_160(d), KD_WGMMA_EIGHT(d, 80)
#define KD_WGMMA_ACC_192(d) KD_WGMMA_ACC_176(d), KD_WGMMA_EIGHT(d, 88)
#define KD_WGMMA_ACC_208(d) KD_WGMMA_ACC_192(d), KD_WGMMA_EIGHT(d, 96)
#define KD_WGMMA_ACC_224(d) KD_WGMMA_ACC_208(d), KD_WGMMA_EIGHT(d, 104)
#define KD_WGMMA_ACC_240(d) KD_WGMMA_ACC_224(d), KD_WGMMA_EIGHT(d, 112)
#define KD_WGMMA_ACC_256(d) KD_WGMMA_ACC_240(d), KD_WGMMA_EIGHT(d, 120)

#endif

#endif
