# The simulator's own suite, and the kernels in gpu/ that it runs.

set(modules)
set(built_targets)
foreach(target IN LISTS KD_GPU_TARGETS)
  if(KD_DRIVER_OF_${target} STREQUAL "HIP")
    string(APPEND built_targets "\"${target}\",")
    foreach(module formulas planted probes)
      kd_compile_gpu(${target} gpu/${module}.c "${CMAKE_CURRENT_BINARY_DIR}/${target}/${module}" files)
      list(APPEND modules ${files})
    endforeach()
  endif()
endforeach()
add_custom_target(kerndial-sim-proofs DEPENDS ${modules})

kd_add_suite(sim counts.c findings.c rig.c runtime.c semantics.c)
target_include_directories(test-sim PRIVATE "${PROJECT_SOURCE_DIR}/kernels")
target_compile_definitions(test-sim PRIVATE "SIM_BUILT_TARGETS=${built_targets}"
                                            SIM_PROOF_MODULES="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(test-sim PRIVATE kerndial-sim kerndial-sim-headers)
add_dependencies(test-sim kerndial-sim-proofs kerndial-kernels)
