/* Weight formats, for launchers and for kernels on any device. A format's header defines each function below
 * under its own name, as kd_i4_decode. In a mainloop the format is a constant, so the dispatch costs nothing.
 *
 * A word or vector of packed weights unpacks into kd_weights_per_byte parts of i8. */
#ifndef KD_FORMATS_FORMATS_H
#define KD_FORMATS_FORMATS_H

#if defined(__AMDGPU__) || defined(__NVPTX__)
#define KD_UNPACK_ON_GPU
#include "arch/gpu.h"
#elif defined(KD_CPU_GENERIC) || defined(KD_CPU_AVX2) || defined(KD_CPU_AVX512) || defined(KD_CPU_AVX512_VNNI)
#define KD_UNPACK_ON_CPU
#include "arch/cpu.h"
#else
#include "arch/convert.h"
#endif

#include "formats/formats.def"

#define KD_FORMAT_NAME(name, ...) KD_FORMAT_##name,
enum kd_format { KD_FORMATS(KD_FORMAT_NAME) KD_FORMAT_COUNT };

#define KD_FORMAT_FITS(name, type, bits, ...) ((bits) == 8 || (bits) == 4) &&
_Static_assert(KD_FORMATS(KD_FORMAT_FITS) 1, "mma_sync.h and the GEMVs take one or two weights to a byte");

/* Each of these makes a chain of conditionals over the formats. */
#define KD_FORMAT_IF_DTYPE(name, type, bits, shift, dtype) (dtype) == (type) ? KD_FORMAT_##name:
#define KD_FORMAT_BITS(name, type, bits, shift, format) (format) == KD_FORMAT_##name ? (bits):
#define KD_FORMAT_INDEX_SHIFT(name, type, bits, shift, format) \
    (format) == KD_FORMAT_##name ? __builtin_ctz(8 / (bits)):
#define KD_FORMAT_SHIFT(name, type, bits, shift, format) (format) == KD_FORMAT_##name ? (shift):
#define KD_FORMAT_CALL(name, type, bits, shift, format, function, ...) \
    (format) == KD_FORMAT_##name ? kd_##name##_##function(__VA_ARGS__):
#define KD_FORMAT_DISPATCH(format, function, ...) \
    (KD_FORMATS(KD_FORMAT_CALL, format, function, __VA_ARGS__) kd_i8_##function(__VA_ARGS__))

/* For constant expressions. */
#define KD_WEIGHT_BITS(format) (KD_FORMATS(KD_FORMAT_BITS, format) 8)

KD_INLINE enum kd_format kd_format_of(int32_t dtype) {
    return KD_FORMATS(KD_FORMAT_IF_DTYPE, dtype) KD_FORMAT_i8;
}

KD_INLINE int kd_weights_per_byte(enum kd_format format) {
    return 8 / KD_WEIGHT_BITS(format);
}

/* Shifts an index of a weight to that of its byte. */
KD_INLINE int kd_index_shift(enum kd_format format) {
    return KD_FORMATS(KD_FORMAT_INDEX_SHIFT, format) 0;
}

/* The scalar decoder: weight `index`, from the byte that holds it. */
KD_INLINE int8_t kd_decode(enum kd_format format, uint8_t byte, uint32_t index) {
    return KD_FORMAT_DISPATCH(format, decode, byte, index);
}

#ifdef KD_UNPACK_ON_GPU

/* Unpacked weights are 2^kd_unpack_shift times too large, which a kernel undoes in a scale or its result. */
KD_INLINE int kd_unpack_shift(enum kd_format format) {
    return KD_FORMATS(KD_FORMAT_SHIFT, format) 0;
}

/* Four weights of a word, in whatever order is cheapest. */
KD_INLINE int32_t kd_unpack_word(enum kd_format format, int32_t word, int part) {
    return KD_FORMAT_DISPATCH(format, unpack_word, word, part);
}

/* The four activations that meet those, from the words of all that meet the word. */
KD_INLINE int32_t kd_match_word(enum kd_format format, const int32_t activations[], int part) {
    return KD_FORMAT_DISPATCH(format, match_word, activations, part);
}

/* Weights 4 * part to 4 * part + 3 of a word. */
KD_INLINE int32_t kd_unpack_in_order(enum kd_format format, int32_t word, int part) {
    return KD_FORMAT_DISPATCH(format, unpack_in_order, word, part);
}

#elif defined(KD_UNPACK_ON_CPU)

/* Adding it makes every weight unsigned, as x86's byte products want one factor. */
KD_INLINE int kd_unsigned_bias(enum kd_format format) {
    return 1 << (KD_WEIGHT_BITS(format) - 1);
}

/* The KD_VECTOR_BYTES weights at `from`, in order. */
KD_INLINE kd_words kd_unpack_vector(enum kd_format format, const char *from) {
    return KD_FORMAT_DISPATCH(format, unpack_vector, from);
}

/* Weight `part` of each byte, plus kd_unsigned_bias. */
KD_INLINE kd_words kd_unpack_unsigned(enum kd_format format, kd_words packed, int part) {
    return KD_FORMAT_DISPATCH(format, unpack_unsigned, packed, part);
}

#endif

#endif
