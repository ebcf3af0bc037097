/* gemm_i8's reference and cases, and what gemm_quant shares. Every tensor has c's rank, and hides the axes
 * that the ABI leaves out. */
#ifndef KD_CONFORMANCE_GEMM_I8_H
#define KD_CONFORMANCE_GEMM_I8_H

#include "expect.h"

enum { A, B, C, A_SCALE, B_SCALE, A_ZERO, B_SUM, BIAS, RESIDUAL };
enum { BLOCK = 32 };

typedef struct kd_product {
    double value, magnitude; /* the error is at most KD_TERM_ERROR of the latter */
    bool has_bad_scale;      /* so that it is NaN or infinite, depending on the order of operations */
} kd_product;

/* An op's products. Its own reference starts with this. */
typedef struct kd_gemm_reference {
    kd_sample m, n;
    int32_t act;
    void (*load)(kd_case *c, const struct kd_gemm_reference *self, int64_t batch);
    kd_product (*multiply)(const struct kd_gemm_reference *self, int64_t m, int64_t n); /* in the samples */
} kd_gemm_reference;

/* Applies the epilogue, and states c. */
void kd_gemm_expect_products(kd_case *c, const kd_gemm_reference *reference);

/* The shape of c, with batch dimensions in front; `*k` is a multiple of `step`. */
kd_shape kd_gemm_draw_sizes(kd_case *c, int64_t step, int64_t *k);

/* The batch axes along which a matrix broadcasts. */
uint32_t kd_gemm_draw_shared(kd_case *c, int rank);

/* Declares and fills a matrix of integers. */
void kd_gemm_draw_matrix(kd_case *c, int slot, int32_t dtype, kd_shape shape);

/* May declare bias and residual. Returns an activation. */
int32_t kd_gemm_draw_epilogue(kd_case *c);

/* A NaN that quantize left in a scale must show in the result, and so must one in bias or residual. */
void kd_gemm_plant_special(kd_case *c, int slot);

void kd_gemm_expect(kd_case *c);

/* Gives b_sum, if the case has one, the sums of b's rows. */
void kd_gemm_sum_weights(kd_case *c);

/* Random codes, and terms that bring the results to a useful size. */
void kd_gemm_fill(kd_case *c);

extern const kd_family kd_gemm_families[];

#endif
