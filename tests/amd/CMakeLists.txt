set(targets ${KD_GPU_TARGETS})
list(FILTER targets INCLUDE REGEX "^gfx")
list(JOIN targets " " targets)

kd_add_suite(amd suite.c counts.c instructions.c slices.c)
target_link_libraries(test-amd PRIVATE kerndial-sim-headers)
target_compile_definitions(test-amd PRIVATE KD_AMD_TARGETS="${targets}")
add_dependencies(test-amd kerndial kerndial-sim)
