# The row kernels on the simulator, and GELU's formula as each optimisation level compiles it.

set(modules)
foreach(target IN ITEMS gfx942 gfx950 gfx1201)
  if(target IN_LIST KD_AMD_TARGETS)
    foreach(level 1 2 3 s z)
      kd_compile_gpu(${target} gpu/tanh_gelu.c "${CMAKE_CURRENT_BINARY_DIR}/${target}-O${level}" files -O${level})
      list(APPEND modules ${files})
    endforeach()
  endif()
endforeach()
add_custom_target(kerndial-gelu-levels DEPENDS ${modules})

kd_add_suite(rows suite.c levels.c traffic.c)
target_include_directories(test-rows PRIVATE "${PROJECT_SOURCE_DIR}/kernels")
target_link_libraries(test-rows PRIVATE kerndial-test-simulator)
target_compile_definitions(test-rows PRIVATE KD_LEVEL_MODULES="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(test-rows kerndial-gelu-levels)
