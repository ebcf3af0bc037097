// The facts that tell the simulated architectures apart.
#ifndef SIM_TARGET_H
#define SIM_TARGET_H

#include <stdbool.h>

#define SIM_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// They are the HIP rows of targets.def.
#define SIM_COUNTED_HIP(name) SIM_TARGET_##name,
#define SIM_COUNTED_CUDA(name)
#define SIM_COUNTED_CPU(name)
#define KD_TARGET(name, driver, ...) SIM_COUNTED_##driver(name)
enum {
#include "arch/targets.def"
    SIM_TARGETS
};
#undef KD_TARGET

typedef struct sim_target {
    const char *name;
    unsigned elf_machine; // EF_AMDGPU_MACH
    unsigned generation;
    unsigned cdna; // 1 for gfx908, and so on; 0 for the others
    unsigned wave_size;
    unsigned compute_units;
    unsigned simds;        // per compute unit
    unsigned lds_bytes;    // per compute unit, and the most that a workgroup may have
    unsigned max_waves;    // per SIMD
    unsigned vgpr_file;    // per lane of a SIMD
    unsigned vgpr_granule; // of allocation
    bool packed_ids;       // v0 holds all three work-item ids
    bool unified_agprs;    // AGPRs come out of the VGPR file
    bool integrated;       // its memory is the host's
    bool sram_ecc;         // its code objects must allow for it
    bool aligns_lds;       // an erratum: LDS accesses of several dwords must be naturally aligned
    bool flushes_products; // matrix and dot instructions take subnormal f16 and bf16 for zero
} sim_target;

extern const sim_target sim_targets[SIM_TARGETS];

static inline bool sim_is_rdna(const sim_target *target) {
    return target->generation >= 10;
}

#endif
