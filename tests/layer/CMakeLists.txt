kd_add_suite(layer-refusals refusals.c)
add_dependencies(test-layer-refusals kerndial)
