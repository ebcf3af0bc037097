/* Linked over kd_cpu_features: the emulated AVX-512 and AMX kernels run wherever AVX2 does. */
#include "target.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap dictates these names
uint32_t __real_kd_cpu_features(void);

uint32_t __wrap_kd_cpu_features(void) {
    uint32_t features = __real_kd_cpu_features();
    return features & KD_ON_AVX2 ? features | KD_ON_AVX512 | KD_ON_VNNI | KD_ON_AMX : features;
}
// NOLINTEND(bugprone-reserved-identifier)
