/* The AMD kernels of softmax, reduce, GELU and quantize on the simulator: what their machine code does,
 * beyond giving right results. */
#ifndef KD_TEST_ROWS_SUITE_H
#define KD_TEST_ROWS_SUITE_H

#include "support/simulator.h"

void add_level_tests(Suite *suite);
void add_traffic_tests(Suite *suite);

#endif
