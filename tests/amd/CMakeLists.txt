add_library(kerndial-test-prediction STATIC prediction.c)
target_link_libraries(kerndial-test-prediction PUBLIC kerndial-test-simulator kerndial-conformance)

kd_add_suite(amd suite.c attention.c counts.c floats.c formats.c instructions.c matrix.c model.c scales.c slices.c)
target_link_libraries(test-amd PRIVATE kerndial-test-prediction)
