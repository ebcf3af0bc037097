/* Right values of gemm_i8, from every kernel that accepts the call, on every device that there is. */
#ifndef KD_TEST_GEMM_SUITE_H
#define KD_TEST_GEMM_SUITE_H

#include "support/simulator.h"

/* Checks the c that `kernel` gave. */
typedef void check_fn(const void *problem, const void *c, const char *kernel);

/* Runs each kernel of the device, with and without split K. The tensors are dense, and in host memory. */
void run_every_kernel(int device, kd_gemm_i8_args args, check_fn *check, const void *problem);

/* Their tests loop over the devices. */
TCase *activation_tests(int devices);
TCase *zero_point_tests(int devices);

#endif
