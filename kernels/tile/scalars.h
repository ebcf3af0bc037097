/* Loads the scalars that go with an operand's rows or blocks: scales, zero points, biases. They load as bits
 * and are converted later, since converting waits for the load; this way several are in flight. */
#ifndef KD_TILE_SCALARS_H
#define KD_TILE_SCALARS_H

#include "arch/pipeline.h"

typedef struct kd_scalars {
    KD_GLOBAL const char *data;
    int64_t row_bytes, block_bytes;
    int32_t dtype, bytes; /* both 0 when data is NULL */
    uint32_t absent;      /* the f32 or i32 that then stands in */
} kd_scalars;

_Static_assert(KD_F32 == 0, "the dtype of absent scalars");

/* A scalar of 32 bits is in the first slot, and one of 16 in the last. Only one of the two loads ever runs,
 * but the compiler cannot know, and would drain all loads to keep them apart in a shared register. */
enum { KD_NARROW_SLOT = !KD_LOADS_IN_ORDER };
typedef struct kd_scalar_bits {
    uint32_t slot[KD_NARROW_SLOT + 1];
} kd_scalar_bits;

KD_INLINE void kd_load_scalars(kd_scalars scalars, KD_GLOBAL const char *const at[], int count,
                               kd_scalar_bits bits[]) {
    KD_EACH (i, count)
        bits[i].slot[0] = bits[i].slot[KD_NARROW_SLOT] = scalars.absent;
    if (scalars.bytes == 4) {
        KD_EACH (i, count)
            bits[i].slot[0] = *(KD_GLOBAL const uint32_t *)at[i];
    }
    if (scalars.dtype == KD_F16 || scalars.dtype == KD_BF16) {
        KD_EACH (i, count)
            bits[i].slot[KD_NARROW_SLOT] = *(KD_GLOBAL const uint16_t *)at[i];
    }
}

KD_INLINE float kd_scalar_float(kd_scalars scalars, const kd_scalar_bits *bits) {
    uint32_t narrow = bits->slot[KD_NARROW_SLOT];
    bool bf16 = scalars.dtype == KD_BF16;
    float wide = kd_float_of((bf16 ? narrow : bits->slot[0]) << (bf16 ? 16 : 0));
    return scalars.dtype == KD_F16 ? kd_from_f16(narrow) : wide;
}

KD_INLINE int32_t kd_scalar_int(const kd_scalar_bits *bits) {
    return (int32_t)bits->slot[0];
}

#endif
