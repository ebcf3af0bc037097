kd_add_suite(amd suite.c counts.c floats.c formats.c instructions.c slices.c)
target_link_libraries(test-amd PRIVATE kerndial-test-simulator)
