#include "machine/target.h"

// The name is gfx, the generation, and two more digits.
#define GENERATION(name) (sizeof #name == sizeof "gfx906" ? 9U : 10U + (#name[4] - '0'))

_Static_assert(SIM_TARGET_gfx906 == 0 && SIM_TARGET_gfx950 == 4,
               "each generation of CDNA is the row of its number");

// The runtime counts RDNA's compute units in pairs. CDNA doubled the VGPR file when it moved the AGPRs there.
#define SIM_ROW_HIP(id, lanes, units, features, aliases, processor, machine, lds_kib, waves, vgprs, granule) \
    {.name = #id,                                                                                            \
     .elf_machine = (machine),                                                                               \
     .generation = GENERATION(id),                                                                           \
     .cdna = SIM_TARGET_##id <= SIM_TARGET_gfx950 ? SIM_TARGET_##id : 0,                                     \
     .wave_size = (lanes),                                                                                   \
     .compute_units = GENERATION(id) >= 10 ? 2 * (units) : (units),                                          \
     .simds = GENERATION(id) >= 10 ? 2 : 4,                                                                  \
     .lds_bytes = (lds_kib) << 10,                                                                           \
     .max_waves = (waves),                                                                                   \
     .vgpr_file = (vgprs),                                                                                   \
     .vgpr_granule = (granule),                                                                              \
     .packed_ids = GENERATION(id) >= 11 || (GENERATION(id) == 9 && (vgprs) == 512),                          \
     .unified_agprs = GENERATION(id) == 9 && (vgprs) == 512,                                                 \
     .integrated = SIM_TARGET_##id == SIM_TARGET_gfx1151,                                                    \
     .sram_ecc = SIM_TARGET_##id <= SIM_TARGET_gfx950,                                                       \
     .aligns_lds = SIM_TARGET_##id == SIM_TARGET_gfx1010,                                                    \
     .flushes_products = SIM_TARGET_##id == SIM_TARGET_gfx90a},
#define SIM_ROW_CUDA(...)
#define SIM_ROW_CPU(...)
#define KD_TARGET(name, driver, ...) SIM_ROW_##driver(name, __VA_ARGS__)

const sim_target sim_targets[SIM_TARGETS] = {
#include "arch/targets.def"
};
