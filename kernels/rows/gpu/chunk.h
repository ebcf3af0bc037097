/* Moves a chunk between memory and fp32 values, vector after vector.
 *
 * Reading has two steps, so that a kernel can start all its loads before it waits for one: kd_load_chunk
 * brings the bits, and kd_unpack converts them. Both arrays give each element a word; 16-bit elements fill
 * the first half of their vector's words. Types are branches that the whole launch takes the same way. */
#ifndef KD_ROWS_GPU_CHUNK_H
#define KD_ROWS_GPU_CHUNK_H

#include "rows/gpu/row.h"

typedef uint32_t kd_word1 __attribute__((aligned(KD_VECTOR_ALIGNMENT(4))));
typedef kd_i32x2 kd_word2 __attribute__((aligned(KD_VECTOR_ALIGNMENT(8))));
typedef kd_i32x4 kd_word4 __attribute__((aligned(KD_VECTOR_ALIGNMENT(16))));

/* Where one operand's share of a chunk lies. */
typedef struct kd_chunk_address {
    KD_GLOBAL char *at;
    int64_t step; /* in bytes, from vector to vector */
    bool whole;   /* each vector is aligned well enough to move at once */
} kd_chunk_address;

/* In elements, from one vector of a chunk to the next. */
KD_INLINE int64_t kd_vec_step(const kd_chunk *chunk, int operand) {
    int64_t stride = kd_vecs_along_cols(chunk->form) ? 1 : chunk->space->dim[KD_COL].stride[operand];
    return stride << chunk->step_log2;
}

KD_INLINE kd_chunk_address kd_address_in(const kd_chunk *chunk, int operand, int element_bytes) {
    int64_t offset =
        chunk->start.of[operand] + chunk->within.of[operand] + chunk->skipped * kd_vec_step(chunk, operand);
    kd_chunk_address place = {chunk->space->operand[operand].data + offset * element_bytes,
                              kd_vec_step(chunk, operand) * element_bytes, true};
    if (chunk->form.width > 1 && !(operand == chunk->form.anchor && chunk->form.lead_bytes)) {
        uint32_t alignment = KD_VECTOR_ALIGNMENT(kd_lesser(chunk->form.width * element_bytes, KD_VEC_BYTES));
        place.whole = ((uint32_t)(uintptr_t)place.at | (uint32_t)place.step) % alignment == 0;
    }
    return place;
}

KD_INLINE int kd_slices_of(kd_chunk_form form) {
    return (kd_values_of(form) + KD_SLICE - 1) / KD_SLICE;
}

KD_INLINE kd_chunk kd_slice(const kd_chunk *chunk, int index) {
    int vecs = KD_SLICE / chunk->form.width, skipped = index * vecs;
    kd_chunk slice = *chunk;
    slice.form.vecs = vecs < chunk->form.vecs ? vecs : chunk->form.vecs;
    slice.live -= skipped;
    slice.skipped += skipped;
    return slice;
}

/* Runs the statement with `slice` as each slice of the chunk, whose first value is the chunk's value `at`. */
#define KD_EACH_SLICE(chunk, slice, at, ...)            \
    do {                                                \
        KD_EACH (index_, kd_slices_of((chunk)->form)) { \
            kd_chunk slice = kd_slice(chunk, index_);   \
            int at = index_ * KD_SLICE;                 \
            __VA_ARGS__;                                \
        }                                               \
    } while (0)

/* The analyser forgets that a form is a constant, and takes the loops that fill an array for empty. */
// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.Undefined*,*.CallAndMessage,*.ArrayBound)

/* Has the values computed by this point. The compiler would otherwise put that off and hold their inputs, or
 * fuse the branches of all slices into one, across which AMD code keeps two copies of the chunk. */
KD_INLINE void kd_pin_all(const float *values, int count) {
    KD_EACH (i, count)
        kd_pin_value(values[i]);
}

KD_INLINE void kd_load_words(KD_GLOBAL const char *from, int count, uint32_t *words) {
    if (count == 1) {
        words[0] = *(KD_GLOBAL const kd_word1 *)from;
    } else if (count == 2) {
        kd_i32x2 vector = *(KD_GLOBAL const kd_word2 *)from;
        words[0] = vector.x, words[1] = vector.y;
    } else {
        KD_EACH (vec4, count / 4) {
            kd_i32x4 vector = ((KD_GLOBAL const kd_word4 *)from)[vec4];
            KD_EACH (i, 4)
                words[4 * vec4 + i] = vector[i];
        }
    }
}

KD_INLINE void kd_store_words(KD_GLOBAL char *to, int count, const uint32_t *words) {
    if (count == 1)
        *(KD_GLOBAL kd_word1 *)to = words[0];
    else if (count == 2)
        *(KD_GLOBAL kd_word2 *)to = (kd_i32x2){words[0], words[1]};
    else
        KD_EACH (vec4, count / 4) {
            const uint32_t *four = words + 4 * vec4;
            ((KD_GLOBAL kd_word4 *)to)[vec4] = (kd_i32x4){four[0], four[1], four[2], four[3]};
        }
}

KD_INLINE void kd_load_elements(KD_GLOBAL const char *from, int count, int bytes, uint32_t *words) {
    KD_EACH (i, count) {
        if (bytes == 4) {
            words[i] = ((KD_GLOBAL const uint32_t *)from)[i];
        } else {
            uint32_t half = ((KD_GLOBAL const uint16_t *)from)[i];
            words[i / 2] = i % 2 ? words[i / 2] | half << 16 : half;
        }
    }
}

KD_INLINE void kd_store_elements(KD_GLOBAL char *to, int count, int bytes, const uint32_t *words) {
    KD_EACH (i, count) {
        if (bytes == 4)
            ((KD_GLOBAL uint32_t *)to)[i] = words[i];
        else if (bytes == 2)
            ((KD_GLOBAL uint16_t *)to)[i] = words[i / 2] >> i % 2 * 16;
        else
            to[i] = (char)(words[i / 4] >> i % 4 * 8);
    }
}

/* Runs the statement for each live `vector` of the chunk, with place.at on it. */
#define KD_EACH_LIVE_VEC(chunk, place, vec, ...) \
    KD_EACH (vec, (chunk)->form.vecs) {          \
        if (vec < (chunk)->live)                 \
            __VA_ARGS__;                         \
        (place).at += (place).step;              \
    }

KD_INLINE void kd_load_chunk_sized(const kd_chunk *chunk, int operand, int bytes, uint32_t *words) {
    kd_chunk_address place = kd_address_in(chunk, operand, bytes);
    int width = chunk->form.width;
    kd_chunk full = {chunk->form, .live = chunk->form.vecs};
    if (width == 1 && full.live > KD_SLICE && chunk->live == full.live) /* testing each would cost the most */
        KD_EACH_LIVE_VEC(&full, place, vec, kd_load_elements(place.at, 1, bytes, words + vec))
    else if (place.whole && width > 1)
        KD_EACH_LIVE_VEC(chunk, place, vec, kd_load_words(place.at, width * bytes / 4, words + vec * width))
    else
        KD_EACH_LIVE_VEC(chunk, place, vec, kd_load_elements(place.at, width, bytes, words + vec * width))
    /* Otherwise AMD code may reorder a vector's words right behind its load, and so wait for each in turn. */
    if (chunk->form.schedule >= KD_STREAM && width > 1 && full.live >= 8)
        KD_EACH (vec, full.live)
            kd_pin_vector(words + vec * width, width * bytes / 4);
}

/* Stores the live vectors of elements that are `bytes` long. */
KD_INLINE void kd_store_chunk(const kd_chunk *chunk, int operand, int bytes, const uint32_t *words) {
    kd_chunk_address place = kd_address_in(chunk, operand, bytes);
    int width = chunk->form.width;
    if (place.whole && width > 1)
        KD_EACH_LIVE_VEC(chunk, place, vec, kd_store_words(place.at, width * bytes / 4, words + vec * width))
    else
        KD_EACH_LIVE_VEC(chunk, place, vec, kd_store_elements(place.at, width, bytes, words + vec * width))
}

KD_INLINE bool kd_is_f32(const kd_chunk *chunk, int operand) {
    int known = operand == 0 ? chunk->form.lead_bytes : 0;
    return known ? known == 4 : chunk->space->operand[operand].dtype == KD_F32;
}

KD_INLINE bool kd_is_f16(const kd_chunk *chunk, int operand) {
    return chunk->space->operand[operand].dtype == KD_F16;
}

/* Every floating type must hold `fill` exactly. */
KD_INLINE void kd_fill_words(const kd_chunk *chunk, int operand, float fill, uint32_t *words) {
    uint32_t half = kd_is_f16(chunk, operand) ? kd_to_f16(fill) : kd_bits_of(fill) >> 16;
    KD_EACH (i, kd_values_of(chunk->form))
        words[i] = kd_is_f32(chunk, operand) ? kd_bits_of(fill) : half << 16 | half;
}

/* Vectors that are not live read as `fill`. */
KD_INLINE void kd_load_chunk(const kd_chunk *chunk, int operand, float fill, uint32_t *words) {
    kd_fill_words(chunk, operand, fill, words);
    if (kd_is_f32(chunk, operand))
        kd_load_chunk_sized(chunk, operand, 4, words);
    else
        kd_load_chunk_sized(chunk, operand, 2, words);
}

KD_INLINE uint16_t kd_half_at(const uint32_t *words, int width, int i) {
    return words[i - i % width + i % width / 2] >> i % width % 2 * 16;
}

KD_INLINE void kd_unpack(const kd_chunk *chunk, int operand, const uint32_t *words, float *values) {
    int width = chunk->form.width, count = kd_values_of(chunk->form);
    if (kd_is_f32(chunk, operand)) {
        KD_EACH (i, count)
            values[i] = kd_float_of(words[i]);
    } else if (kd_is_f16(chunk, operand)) {
        KD_EACH (i, count)
            values[i] = kd_from_f16(kd_half_at(words, width, i));
    } else {
        KD_EACH (i, count)
            values[i] = kd_from_bf16(kd_half_at(words, width, i));
    }
}

KD_INLINE void kd_read(const kd_chunk *chunk, int operand, float fill, float *values) {
    uint32_t words[KD_MAX_VALUES];
    kd_load_chunk(chunk, operand, fill, words);
    kd_unpack(chunk, operand, words, values);
}

KD_INLINE void kd_pack_halves(kd_chunk_form form, int32_t dtype, const float *values, uint32_t *words) {
    typedef _Float16 f16x2 __attribute__((ext_vector_type(2)));
    typedef __bf16 bf16x2 __attribute__((ext_vector_type(2)));
    KD_EACH (i, kd_values_of(form)) {
        int within = i % form.width;
        if (form.width == 1) {
            words[i] = dtype == KD_F16 ? kd_to_f16(values[i]) : kd_to_bf16(values[i]);
        } else if (within % 2 == 0) {
            kd_f32x2 pair = {values[i], values[i + 1]};
            /* NOLINTBEGIN(bugprone-branch-clone): the two convert to different types */
            words[i - within / 2] = dtype == KD_F16
                                        ? __builtin_bit_cast(uint32_t, __builtin_convertvector(pair, f16x2))
                                        : __builtin_bit_cast(uint32_t, __builtin_convertvector(pair, bf16x2));
            /* NOLINTEND(bugprone-branch-clone) */
        }
    }
}

KD_INLINE void kd_pack(const kd_chunk *chunk, int operand, const float *values, uint32_t *words) {
    if (kd_is_f32(chunk, operand))
        KD_EACH (i, kd_values_of(chunk->form))
            words[i] = kd_bits_of(values[i]);
    else if (kd_is_f16(chunk, operand))
        kd_pack_halves(chunk->form, KD_F16, values, words);
    else
        kd_pack_halves(chunk->form, KD_BF16, values, words);
}

KD_INLINE void kd_write(const kd_chunk *chunk, int operand, const float *values) {
    uint32_t words[KD_MAX_VALUES];
    if (kd_is_f32(chunk, operand)) {
        kd_pack(chunk, operand, values, words);
        kd_store_chunk(chunk, operand, 4, words);
    } else {
        kd_pack(chunk, operand, values, words);
        kd_store_chunk(chunk, operand, 2, words);
    }
}

/* operand = values + beta * operand. It changes `values`. */
KD_INLINE void kd_write_onto(const kd_chunk *chunk, int operand, float beta, float *values) {
    KD_EACH_SLICE(chunk, slice, at, {
        kd_pin_all(values + at, kd_values_of(slice.form));
        if (__builtin_expect(beta != 0, false)) {
            float old[KD_SLICE];
            kd_read(&slice, operand, 0, old);
            KD_EACH (i, kd_values_of(slice.form))
                values[at + i] = __builtin_fmaf(beta, old[i], values[at + i]);
        }
    });
    if (kd_values_of(chunk->form) < KD_MAX_VALUES)
        kd_write(chunk, operand, values);
    else
        KD_EACH_SLICE(chunk, slice, at, kd_write(&slice, operand, values + at));
}

// NOLINTEND(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.Undefined*,*.CallAndMessage,*.ArrayBound)

#endif
