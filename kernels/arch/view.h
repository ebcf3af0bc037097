/* What the host hands to kernels. These structs have one layout on the host and on every GPU. */
#ifndef KD_ARCH_VIEW_H
#define KD_ARCH_VIEW_H

#include <kerndial/ops.h>
#include <stdbool.h>
#include <stddef.h>

/* Without the address space, GPU code would use the slower flat loads and stores. */
#if defined(__AMDGPU__) || defined(__NVPTX__)
#define KD_GLOBAL __attribute__((address_space(1)))
#else
#define KD_GLOBAL
#endif

typedef struct kd_view {
    KD_GLOBAL char *data; /* NULL for an absent tensor */
    int32_t dtype;
    int32_t element_bytes;
} kd_view;

/* out = alpha * result + beta * out. With beta = 0, out must not be read. */
typedef struct kd_blend {
    float alpha, beta;
} kd_blend;

#endif
