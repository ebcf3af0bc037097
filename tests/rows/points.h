/* The memory that gpu/tanh_gelu.c works on, in place. */
#ifndef KD_TEST_ROWS_POINTS_H
#define KD_TEST_ROWS_POINTS_H

#include <stdint.h>

enum { POINTS = 256 };

typedef struct points {
    float single[POINTS];
    uint16_t paired[POINTS][2]; /* f16 */
} points;

#endif
