/* A thread's elements of one row of a tile, which it reads and writes a chunk at a time. */
#ifndef KD_ROWS_GPU_FRAGMENT_H
#define KD_ROWS_GPU_FRAGMENT_H

#include "rows/gpu/tile.h"

/* From its next chunk on. Places are offsets into kd_tile_memory(), since NVIDIA's pointers have 64 bits. */
typedef struct kd_row_fragment {
    uint32_t at, end; /* the latter is the row's, or 0 if there is no row */
    uint32_t col;     /* of the element at the former, within the tile */
} kd_row_fragment;

/* Of thread `sharer` among those on a row of the tile. */
KD_INLINE kd_row_fragment kd_fragment_of(const kd_row_tile *tile, uint32_t row, uint32_t sharer) {
    const kd_tiling *tiling = tile->tiling;
    uint32_t slab = kd_multiply_high(2 * row, tiling->width_inverse), col = sharer << tiling->vec_log2;
    uint32_t start = kd_staged_at(tile) + row * tile->form.bytes + slab * tiling->slab_skip;
    return (kd_row_fragment){start + col * tiling->col_pitch, start + tile->cols * tiling->col_pitch, col};
}

/* Loops with `chunk` as the fragment from each of its chunks on. */
#define KD_EACH_CHUNK(tile, fragment, chunk)                               \
    KD_ROLLED                                                              \
    for (kd_row_fragment chunk = (fragment); (chunk).at < (chunk).end;     \
         (chunk).at += (tile)->form.depth * (tile)->tiling->sharers_pitch, \
                         (chunk).col += (tile)->form.depth * (tile)->tiling->sharers)

/* How a chunk moves. Both are constants. */
typedef struct kd_access {
    int width;   /* the elements of a vector */
    int certain; /* the values of each row that exist without a test */
} kd_access;

/* Runs the statement with `place` as each vector of the chunk that exists, and `value` as the index of its
 * first value. */
#define KD_EACH_FRAGMENT_VECTOR(tile, fragments, access, place, value, ...)              \
    KD_EACH (row_, (tile)->form.rows) {                                                  \
        uint32_t at_ = (fragments)[row_].at;                                             \
        uint32_t step_ = (access).width * (tile)->tiling->sharers_pitch;                 \
        KD_EACH (vec_, (tile)->form.depth / (access).width) {                            \
            int value = row_ * (tile)->form.depth + vec_ * (access).width;               \
            KD_LOCAL char *place = kd_tile_memory() + at_;                               \
            if (vec_ * (access).width < (access).certain || at_ < (fragments)[row_].end) \
                __VA_ARGS__;                                                             \
            at_ = kd_not_hoisted(at_ + step_);                                           \
        }                                                                                \
    }

KD_INLINE bool kd_has_vectors(const kd_row_tile *tile) {
    return tile->form.depth * tile->form.bytes >= KD_VEC_BYTES && tile->tiling->vec_log2;
}

/* Whether a loop's chunk lies within its row. */
KD_INLINE bool kd_is_full(const kd_row_tile *tile, const kd_row_fragment *chunk) {
    return tile->form.loops && chunk->at + (tile->form.depth - 1) * tile->tiling->sharers_pitch < chunk->end;
}

/* A kernel that does not loop is the shallowest that holds the fragment, so only its last slice may end
 * early.
 */
KD_INLINE int kd_certain_values(kd_staged_form form) {
    return form.loops || form.depth < KD_SLICE ? 0 : form.depth - KD_SLICE;
}

/* Runs the statement with `access` as the quickest that suits the chunk. */
#define KD_WITH_ACCESS(tile, fragments, access, ...)                                                   \
    if (kd_has_vectors(tile)) {                                                                        \
        const kd_access access = {KD_VEC_BYTES / (tile)->form.bytes, kd_certain_values((tile)->form)}; \
        __VA_ARGS__;                                                                                   \
    } else if (kd_is_full(tile, fragments)) {                                                          \
        const kd_access access = {1, (tile)->form.depth};                                              \
        __VA_ARGS__;                                                                                   \
    } else {                                                                                           \
        const kd_access access = {1, kd_certain_values((tile)->form)};                                 \
        __VA_ARGS__;                                                                                   \
    }

/* For the conversions of rows/gpu/chunk.h. */
KD_INLINE kd_chunk kd_as_chunk(const kd_row_tile *tile, kd_access access) {
    kd_staged_form form = tile->form;
    return (kd_chunk){{KD_STREAM, access.width, form.rows * form.depth / access.width, form.bytes},
                      tile->space};
}

// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.Undefined*,*.CallAndMessage,*.ArrayBound)

KD_INLINE void kd_read_fragments_by(const kd_row_tile *tile, const kd_row_fragment *fragments,
                                    kd_access access, float fill, float *values) {
    kd_chunk chunk = kd_as_chunk(tile, access);
    uint32_t words[KD_MAX_VALUES];
    kd_fill_words(&chunk, KD_TILE_X, fill, words);
    KD_EACH_FRAGMENT_VECTOR(tile, fragments, access, place, value, {
        if (access.width > 1) {
            kd_i32x4 vector = *(KD_LOCAL const kd_i32x4 *)place;
            KD_EACH (i, 4)
                words[value + i] = vector[i];
        } else if (tile->form.bytes == 4) {
            words[value] = *(KD_LOCAL const uint32_t *)place;
        } else {
            words[value] = *(KD_LOCAL const uint16_t *)place;
        }
    })
    kd_unpack(&chunk, KD_TILE_X, words, values);
}

KD_INLINE void kd_write_fragments_by(const kd_row_tile *tile, const kd_row_fragment *fragments,
                                     kd_access access, const float *values) {
    kd_chunk chunk = kd_as_chunk(tile, access);
    uint32_t words[KD_MAX_VALUES];
    kd_pack(&chunk, KD_TILE_X, values, words);
    KD_EACH_FRAGMENT_VECTOR(tile, fragments, access, place, value, {
        const uint32_t *own = words + value;
        if (access.width > 1)
            *(KD_LOCAL kd_i32x4 *)place = (kd_i32x4){own[0], own[1], own[2], own[3]};
        else if (tile->form.bytes == 4)
            *(KD_LOCAL uint32_t *)place = own[0];
        else
            *(KD_LOCAL uint16_t *)place = own[0];
    })
}

// NOLINTEND(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.Undefined*,*.CallAndMessage,*.ArrayBound)

/* Reads a chunk of form.rows fragments, row after row. What lies beyond a row reads as `fill`. */
KD_INLINE void kd_read_fragments(const kd_row_tile *tile, const kd_row_fragment *fragments, float fill,
                                 float *values) {
    KD_WITH_ACCESS(tile, fragments, access, kd_read_fragments_by(tile, fragments, access, fill, values));
}

KD_INLINE void kd_write_fragments(const kd_row_tile *tile, const kd_row_fragment *fragments,
                                  const float *values) {
    KD_WITH_ACCESS(tile, fragments, access, kd_write_fragments_by(tile, fragments, access, values));
}

#endif
