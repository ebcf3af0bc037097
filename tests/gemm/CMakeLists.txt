kd_add_suite(gemm suite.c activations.c zero_points.c)
target_link_libraries(test-gemm PRIVATE kerndial-test-simulator)
