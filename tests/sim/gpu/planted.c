// Each kernel has one bug when args->choice is 1, and is sound when it is 0.
#include "../probe.h"

#include "arch/gpu.h"

#ifdef __GFX12__
#define WAIT_GLOBAL(n) "s_wait_loadcnt " #n "\n"
#define WAIT_LDS(n) "s_wait_dscnt " #n "\n"
#define WAIT_SCALAR(n) "s_wait_kmcnt " #n "\n"
#define BARRIER "s_barrier_signal -1\ns_barrier_wait -1\n"
#else
#define WAIT_GLOBAL(n) "s_waitcnt vmcnt(" #n ")\n"
#define WAIT_LDS(n) "s_waitcnt lgkmcnt(" #n ")\n"
#define WAIT_SCALAR WAIT_LDS
#define BARRIER "s_barrier\n"
#endif

// Runs one of two pieces of assembly.
#define EITHER(before, sound, planted, after, ...)            \
    if (args->choice)                                         \
        __asm__ volatile(before planted after : __VA_ARGS__); \
    else                                                      \
        __asm__ volatile(before sound after : __VA_ARGS__)

KD_SHARED uint32_t cells[PROBE_THREADS];

KD_INLINE uint32_t opposite_thread(void) {
    return PROBE_THREADS - 1 - kd_thread();
}

// NOLINTBEGIN(bugprone-branch-clone, performance-no-int-to-ptr): twins differ in assembly alone
PROBE(unknown_instruction) {
    EITHER("", "v_fma_f32", "v_cubeid_f32", " %0, 1.0, 1.0, 1.0", "=v"(args->out[kd_thread()]));
}

PROBE(unknown_modifier) {
    EITHER("v_add_f32_e64 %0, 1.0, 1.0", "", " mul:2", "", "=v"(args->out[kd_thread()]));
}

// WMMA on the MFMA cards, and MFMA on the others.
PROBE(foreign_instruction) {
#ifdef HAS_MFMA
    EITHER("", "", ".long 0xcc444000, 0x1c020100", "", );
#else
    EITHER("", "", ".long 0xd3d50000, 0x04020100", "", );
#endif
}

PROBE(unallocated_register) {
    EITHER("v_mov_b32 %0, ", "v0", "v200", "", "=v"(args->out[kd_thread()]));
}

PROBE(read_past_end) {
    args->out[kd_thread()] = args->in[kd_thread() + args->choice];
}

PROBE(write_before_start) {
    args->out[(int64_t)kd_thread() - args->choice] = 0;
}

PROBE(scalar_read_past_end) {
    args->out[kd_thread()] = args->in[PROBE_THREADS - 1 + args->choice];
}

PROBE(dropped_carry) {
    const uint64_t base = (uint64_t)args->in, address = base + 4 * kd_thread();
    args->out[kd_thread()] =
        *(const KD_GLOBAL uint32_t *)(args->choice ? base >> 32 << 32 | (uint32_t)address : address);
}

PROBE(misaligned_scalar_read) {
    args->out[kd_thread()] =
        *(const KD_GLOBAL uint32_t *)((const KD_GLOBAL char *)args->in + 2 * args->choice);
}

// The sum is aligned either way.
PROBE(misaligned_scalar_terms) {
    uint32_t value;
    __asm__("s_load_dword %0, %1, %2\n" WAIT_SCALAR(0)
            : "=s"(value)
            : "s"((const KD_GLOBAL char *)args->in + 2 * args->choice), "s"(4 - 2 * args->choice));
    args->out[kd_thread()] = value;
}

PROBE(past_lds) {
    ((volatile KD_LOCAL uint32_t *)cells)[kd_thread() + args->choice] = 0;
}

// Only gfx1010 minds.
PROBE(misaligned_lds) {
    kd_i32x2 pair;
    __asm__ volatile("ds_read_b64 %0, %1\n" WAIT_LDS(0) : "=v"(pair) : "v"(&cells[args->choice]));
}

PROBE(read_races_write) {
    cells[kd_thread()] = args->in[kd_thread()];
    if (!args->choice)
        kd_barrier();
    args->out[kd_thread()] = cells[opposite_thread()];
}

PROBE(write_races_read) {
    volatile KD_LOCAL uint32_t *shared = cells;
    args->out[kd_thread()] = shared[opposite_thread()];
    if (!args->choice)
        kd_barrier();
    shared[kd_thread()] = 0;
}

// Waves may share a dword, and a byte to which they write the same value.
PROBE(write_races_write) {
    volatile KD_LOCAL uint8_t *bytes = (KD_LOCAL uint8_t *)cells + 4 * kd_lane();
    bytes[kd_wave() % 2] = 0;
    bytes[2] = (uint8_t)(args->choice * kd_wave());
}

PROBE(barrier_without_wait) {
    EITHER("ds_write_b32 %0, %0\n", WAIT_LDS(0), "", BARRIER, : "v"(&cells[kd_thread()]) : "memory");
    args->out[kd_thread()] = cells[opposite_thread()];
}

// Two loads, a wait that leaves the second outstanding, and a use of the first or the second.
#define TWO_LOADS(load, operands, wait) \
    load " %0, " operands "\n" load " %1, " operands "\n" wait(1) "v_mov_b32 %2, "

PROBE(global_result_too_early) {
    uint32_t first, second;
    EITHER(TWO_LOADS("global_load_dword", "%3, off", WAIT_GLOBAL), "%0", "%1", "\n" WAIT_GLOBAL(0),
           "=&v"(first), "=&v"(second), "=&v"(args->out[kd_thread()]) : "v"(args->in));
}

PROBE(lds_result_too_early) {
    uint32_t first, second;
    EITHER(WAIT_SCALAR(0) TWO_LOADS("ds_read_b32", "%3", WAIT_LDS), "%0", "%1", "\n" WAIT_LDS(0),
           "=&v"(first), "=&v"(second), "=&v"(args->out[kd_thread()]) : "v"(cells));
}

// Scalar loads return in any order, so a count of 1 does not vouch for the first.
PROBE(scalar_result_too_early) {
    uint32_t first, second;
    EITHER("s_load_dword %0, %3, 0\ns_load_dword %1, %3, 0\n", WAIT_SCALAR(0), WAIT_SCALAR(1),
           "v_mov_b32 %2, %0\n" WAIT_SCALAR(0), "=&s"(first), "=&s"(second),
           "=v"(args->out[kd_thread()]) : "s"(args->in));
}

// Without the early clobber, the scratch operand may get the input's register, and the cube is a fourth
// power. No detector sees that; the result shows it.
#define CUBE(constraint)                                                               \
    float x = kd_float_of(args->in[kd_thread()]), cube;                                \
    __asm__("v_mul_f32 %0, %1, %1\nv_mul_f32 %0, %0, %1" : constraint(cube) : "v"(x)); \
    args->out[kd_thread()] = kd_bits_of(cube)

PROBE(cube) {
    CUBE("=&v");
}

PROBE(cube_without_early_clobber) {
    CUBE("=v");
}

// Reads a vector register, a scalar register, LDS or memory that nothing wrote.
PROBE(uninitialised) {
    uint32_t values[4] = {0, 0, ((volatile KD_LOCAL uint32_t *)cells)[kd_thread()], args->in[kd_thread()]};
    __asm__ volatile("v_mov_b32 %0, v40\nv_mov_b32 %1, s40"
                     : "=v"(values[0]), "=v"(values[1])
                     :
                     : "v40", "s40");
    KD_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        args->out[4 * kd_thread() + i] = values[i];
}
// NOLINTEND(bugprone-branch-clone, performance-no-int-to-ptr)
