/* Attention on packed f16 dot products. */
#include "attention/gpu/dot.h"

/* Registers allow as many workgroups as LDS does, up to two, or three of the shortest tiles. The other
 * targets have registers to spare. */
#ifdef __gfx906__
#define GROUPS(rows, bytes) (2 * (bytes) > 65536 ? 1 : (rows) > 8 || 3 * (bytes) > 65536 ? 2 : 3)
#elif defined(__gfx900__)
#define GROUPS(rows, bytes) (2 * (bytes) > 65536 ? 1 : 2)
#else
#define GROUPS(rows, bytes) 1
#endif
#define DEFINE(family, operand, d, dv, rows, keys, ...)                                                   \
    KD_DOT_KERNEL(GROUPS(rows, KD_DOT_SHARED_BYTES(KD_##operand, d, rows, keys)), family, operand, d, dv, \
                  rows, keys, __VA_ARGS__)
KD_DL_DECODE(DEFINE)
KD_DL_PREFILL(DEFINE)
