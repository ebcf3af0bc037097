/* The tensor view that every op takes. C99, C++ and freestanding. */
#ifndef KERNDIAL_TENSOR_H
#define KERNDIAL_TENSOR_H

#include <stdint.h>

#define KD_MAX_RANK 8

/* Enumerations travel as int32_t, whose size does not depend on the compiler. */
enum kd_dtype {
    KD_F32 = 0,
    KD_F16 = 1,
    KD_BF16 = 2,
    KD_I8 = 3,
    KD_U8 = 4,
    KD_I32 = 5,
    KD_I64 = 6,
    KD_I4 = 7 /* two's complement, the even element in the low nibble; each row starts on a byte */
};

/* A borrowed view of memory on the context's device. The struct is read only during the call; the memory
 * must stay valid until the stream has run the op.
 *
 * Any element-aligned pointer and any stride >= 0 is right. Rows that are dense and start on 16 bytes are
 * fast. An input may repeat elements (stride 0); an output may not. A tensor with no elements is no error,
 * and its pointer may be NULL. Rank 0 is one value. */
typedef struct kd_tensor {
    void *data;
    int32_t dtype; /* enum kd_dtype */
    int32_t rank;
    int64_t shape[KD_MAX_RANK];
    int64_t strides[KD_MAX_RANK]; /* in elements */
} kd_tensor;

static inline int kd_dtype_bits(int32_t dtype) {
    switch (dtype) {
    case KD_I4: return 4;
    case KD_I8:
    case KD_U8: return 8;
    case KD_F16:
    case KD_BF16: return 16;
    case KD_F32:
    case KD_I32: return 32;
    case KD_I64: return 64;
    default: return 0;
    }
}

/* A row-major view without gaps. */
static inline kd_tensor kd_dense(void *data, int32_t dtype, int32_t rank, const int64_t *shape) {
    kd_tensor tensor = {data, dtype, rank, {0}, {0}};
    uint64_t stride = 1;
    for (int32_t axis = (rank < KD_MAX_RANK ? rank : KD_MAX_RANK) - 1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return tensor;
}

#endif
