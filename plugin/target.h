/* The architectures of kernels/targets.def, and what the build embedded for each. */
#ifndef KD_TARGET_H
#define KD_TARGET_H

#include <kerndial/kerndial.h>
#include <stdbool.h>
#include <stddef.h>

/* What a kernel needs and a target offers. */
enum kd_feature {
    KD_ON_GPU = 1 << 0,
    KD_ON_MFMA = 1 << 1,
    KD_ON_WMMA = 1 << 2,
    KD_ON_MMA = 1 << 3,
    KD_ON_WGMMA = 1 << 4,
    KD_ON_CPU = 1 << 5,
    KD_ON_AVX2 = 1 << 6,   /* with FMA and F16C */
    KD_ON_AVX512 = 1 << 7, /* F, BW, DQ and VL */
    KD_ON_VNNI = 1 << 8    /* that of AVX-512 */
};

typedef struct kd_target {
    const char *name;
    enum kd_device_kind kind;
    int wave;
    int compute_units; /* nominal */
    uint32_t features;
} kd_target;

extern const kd_target kd_targets[];
extern const int kd_target_count;

/* NULL if unknown. sm_86, sm_87 and sm_89 give sm_80. */
const kd_target *kd_target_find(const char *name);

/* Whether the build has kernels for a GPU target. */
bool kd_target_is_built(const kd_target *target);

/* A file that the build embedded: "<module>.co", "<module>.cubin", "<module>.ptx" or "config.yaml". */
typedef struct kd_embedded {
    const char *target, *name;
    const char *begin, *end; /* a NUL follows, outside the range */
} kd_embedded;

/* NULL if the build left it out. */
const kd_embedded *kd_embedded_find(const kd_target *target, const char *name);

#endif
