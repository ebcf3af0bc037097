/* repack and gather_quant, as their kernels receive them. */
#ifndef KD_PLANES_ARGS_H
#define KD_PLANES_ARGS_H

#include "formats/layout.h"
#include "rows/layer.h"
#include "rows/plan.h"

enum { KD_KEY_BLOCKS = KD_COMMON_KEYS, KD_KEY_REPACK_FORMAT, KD_KEY_TO };

typedef struct kd_repack_work {
    KD_GLOBAL uint8_t *blocks, *plane[KD_PLANES];
    int64_t count; /* of blocks */
    kd_block_layout layout;
    int32_t to;
} kd_repack_work;

enum { KD_REPACK_THREADS = 256, KD_REPACK_BLOCKS = 64 /* to a workgroup */ };

/* Byte `at` of a plane's stretch of a block, from the same stretch in the other form. */
KD_INLINE uint8_t kd_repacked_byte(kd_plane_layout layout, int32_t to, KD_GLOBAL const uint8_t *from,
                                   uint32_t at) {
    if (!layout.bits)
        return from[at];
    const uint32_t bits = layout.bits, fields_log2 = 3 - __builtin_ctz(bits);
    const uint32_t to_log2 = __builtin_ctz(to == KD_TO_PLANES ? 4 * layout.bits : layout.span);
    const uint32_t from_log2 = __builtin_ctz(to == KD_TO_PLANES ? layout.span : 4 * layout.bits);
    uint32_t byte = 0, weight = (at >> to_log2 << (to_log2 + fields_log2)) + (at & ((1u << to_log2) - 1));
    for (uint32_t shift = 0; shift < 8; shift += bits, weight += 1u << to_log2) {
        uint32_t source =
            (weight >> (from_log2 + fields_log2) << from_log2) + (weight & ((1u << from_log2) - 1));
        byte |= (from[source] >> ((weight >> from_log2) * bits % 8) & ((1u << bits) - 1)) << shift;
    }
    return (uint8_t)byte;
}

/* Converts byte `at` of one plane, counted from block `first` on. */
KD_INLINE void kd_repack_byte(const kd_repack_work *work, int which, int64_t first, uint32_t at) {
    const kd_plane_layout layout = work->layout.plane[which];
    const uint32_t block = at / (uint32_t)layout.bytes, byte = at - block * layout.bytes;
    KD_GLOBAL uint8_t *in_block =
        work->blocks + (first + block) * kd_block_bytes(&work->layout) + layout.offset;
    KD_GLOBAL uint8_t *in_plane = work->plane[which] + (first + block) * layout.bytes;
    const bool to_planes = work->to == KD_TO_PLANES;
    (to_planes ? in_plane : in_block)[byte] =
        kd_repacked_byte(layout, work->to, to_planes ? in_block : in_plane, byte);
}

enum { KD_KEY_GATHER_FORMAT = KD_ROW_KEYS };

/* The space has a row for each index, which is KD_LAYER_OTHER, and its cols count groups. KD_LAYER_X is the
 * weights' row 0, and its offsets count blocks. */
typedef struct kd_gather_quant_work {
    kd_space space;
    kd_planes planes;
    kd_block_layout layout;
    int64_t table_rows, row_blocks; /* the latter from one row to the next */
    int32_t format;
} kd_gather_quant_work;

KD_ROW_CALL(kd_gather_quant_call, kd_gather_quant_work);

#endif
