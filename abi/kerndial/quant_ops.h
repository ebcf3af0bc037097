/* The ops on block-quantized weights, such as those of GGUF files. The conventions are those of ops.h.
 *
 * A file interleaves each block's codes with its scales. Kernels read them apart, as up to three planes that
 * together take as many bytes as the blocks: `codes`, `extra` and `scales`. repack makes them, and undoes
 * that. Their content is kerndial's own, so store blocks, not planes.
 *
 * For weights [..., N, K], a plane is a u8 tensor [..., N, K / block_length * plane_bytes], by
 * kd_format_info. It is NULL where the format has no bytes for it. Its last axis is dense, and the rows of
 * all planes lie the same number of blocks apart. Its pointer and strides are multiples of the largest power
 * of two, up to 16, that divides its plane_bytes; planes that follow one another in the order above are, if
 * the first is.
 *
 * IQ1 to IQ3 need `codebook`: ggml's grid for the format as u8 [codebook_bytes], dense and on 8 bytes. */
#ifndef KERNDIAL_QUANT_OPS_H
#define KERNDIAL_QUANT_OPS_H

#include "tensor.h"

enum kd_block_format {
    KD_Q8_0 = 0,
    KD_Q4_0 = 1,
    KD_Q4_1 = 2,
    KD_Q5_0 = 3,
    KD_Q5_1 = 4,
    KD_Q2_K = 5,
    KD_Q3_K = 6,
    KD_Q4_K = 7,
    KD_Q5_K = 8,
    KD_Q6_K = 9,
    KD_IQ4_NL = 10,
    KD_IQ4_XS = 11,
    KD_MXFP4 = 12,
    KD_NVFP4 = 13,
    KD_IQ1_S = 14,
    KD_IQ1_M = 15,
    KD_IQ2_XXS = 16,
    KD_IQ2_XS = 17,
    KD_IQ2_S = 18,
    KD_IQ3_XXS = 19,
    KD_IQ3_S = 20,
    KD_Q1_0 = 21,
    KD_Q2_0 = 22,
    KD_TQ1_0 = 23,
    KD_TQ2_0 = 24,
    /* These two are not ggml's. They hold the 4-bit weights of GPTQ, AWQ and compressed-tensors exactly. */
    KD_U4_32 = 25,
    KD_U4_128 = 26
};

enum kd_plane { KD_PLANE_CODES = 0, KD_PLANE_EXTRA = 1, KD_PLANE_SCALES = 2, KD_PLANES = 3 };

typedef struct kd_format_info {
    uint64_t size;
    const char *name;               /* in lower case, as ggml's "q4_k" */
    int32_t block_length;           /* in weights; a multiple of 32 */
    int32_t block_bytes;            /* in a file */
    int32_t plane_bytes[KD_PLANES]; /* of one block; they add up to block_bytes */
    int32_t codebook_bytes;
} kd_format_info;

enum kd_repack_to { KD_TO_PLANES = 0, KD_TO_BLOCKS = 1 };

/* Converts a file's blocks to planes, or back, bit for bit. All tensors are row-major without gaps. */
typedef struct kd_repack_args {
    uint64_t size;
    const kd_tensor *blocks; /* u8 [..., K / block_length * block_bytes] */
    const kd_tensor *codes;
    const kd_tensor *extra;
    const kd_tensor *scales;
    int32_t format; /* enum kd_block_format */
    int32_t to;     /* enum kd_repack_to */
} kd_repack_args;

/* y[..., i, :] = the weights' row indices[..., i]. An index out of range gives a row of NaN. Here the planes
 * must lie the same number of blocks apart along every axis. */
typedef struct kd_gather_quant_args {
    uint64_t size;
    const kd_tensor *codes;
    const kd_tensor *extra;
    const kd_tensor *scales;
    const kd_tensor *codebook;
    const kd_tensor *indices; /* i32 or i64; broadcasts to y's shape without K */
    const kd_tensor *y;       /* floating [..., rows, K], with the weights' batch dimensions */
    int32_t format;
    int32_t reserved; /* zero */
} kd_gather_quant_args;

/* What a product may do with its operands. */
enum kd_precision {
    KD_PRECISION_EXACT = 0,
    /* A kernel may round each scaled activation and weight to bf16. That errs about half as much as
     * quantizing the activations has, and lets some cards scale nothing in their mainloop. */
    KD_PRECISION_BF16 = 1
};

/* c = alpha * act(sum over k of a[m,k] * a_scale[m,k/32] * w[n,k] + bias[n]) + residual[m,n] + beta * c
 *
 * `a` and `a_scale` are what quantize gives per 32. By default the products of codes are exact, and are
 * scaled and added in fp32. Leading batch dimensions broadcast to c's. K is at most 2^23. */
typedef struct kd_gemm_quant_args {
    uint64_t size;
    const kd_tensor *a;       /* i8 [..., M, K] */
    const kd_tensor *a_scale; /* f32 [..., M, K / 32] */
    const kd_tensor *codes;   /* these are the weights w, [..., N, K] */
    const kd_tensor *extra;
    const kd_tensor *scales;
    const kd_tensor *codebook;
    const kd_tensor *c;        /* floating [..., M, N] */
    const kd_tensor *bias;     /* optional, as in gemm_i8 */
    const kd_tensor *residual; /* optional, as in gemm_i8 */
    const float *alpha;
    float beta;
    int32_t act; /* enum kd_activation */
    int32_t format;
    int32_t precision; /* enum kd_precision */
} kd_gemm_quant_args;

#endif
