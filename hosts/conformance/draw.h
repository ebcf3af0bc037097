/* Draws shapes, options and values. */
#ifndef KD_CONFORMANCE_DRAW_H
#define KD_CONFORMANCE_DRAW_H

#include "layout.h"
#include "random.h"

/* Sets what all tensors of a random case have in common: budget, arrangement and poison. */
void kd_draw_setting(kd_case *c, int64_t usual_budget, int64_t rare_budget);

/* From 1 to `most`, favouring multiples of tile sizes and their neighbours. */
int64_t kd_draw_length(kd_case *c, int64_t most);

/* A shape within the budget; sets c->axes. */
kd_shape kd_draw_reduction(kd_case *c);

/* A shape within the budget, whose last axis is a multiple of `step`. */
kd_shape kd_draw_shape(kd_case *c, int64_t step);

int32_t kd_draw_float_type(kd_case *c);

/* Mostly `dtype`, or else another floating type. */
int32_t kd_draw_type_like(kd_case *c, int32_t dtype);

/* Declares an input that broadcasts to `shape`. */
kd_buffer *kd_draw_broadcast(kd_case *c, int slot, int32_t dtype, kd_shape shape);

/* Declares an input of the shape of the output in `out_slot`, which now and then is that very tensor. */
void kd_draw_input_for(kd_case *c, int slot, int32_t dtype, int out_slot);

/* Sets alpha and beta, and gives the output old values if beta needs them. Call it after filling inputs. */
void kd_draw_blend(kd_case *c, int out_slot);

typedef struct kd_taste {
    double largest; /* of the finite magnitudes */
    bool specials;  /* NaN and infinities */
} kd_taste;

/* Values that are hard on numerical code: constant, rising, tied, cancelling, huge, subnormal and so on. */
void kd_draw_values(kd_case *c, double *values, int64_t count, kd_taste taste);

typedef enum kd_summand { KD_SUM_OF_VALUES, KD_SUM_OF_SQUARES, KD_SUM_OF_EXPONENTIALS } kd_summand;

/* The worst input for a sum in f32: a term of 1, and then terms that each just fail to change it. */
void kd_giant_and_dust(double *values, int64_t count, kd_summand summand);

/* Draws each lane of a tensor along `axes` with kd_draw_values. */
void kd_draw_tensor(kd_case *c, int slot, uint32_t axes, kd_taste taste);

/* Fills a tensor evenly from a range, ends included. Does nothing to an absent one. */
void kd_fill_uniform(kd_case *c, int slot, double low, double high);

#endif
