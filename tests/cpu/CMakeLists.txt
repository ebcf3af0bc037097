add_library(kerndial-cpu-test-support STATIC problems.c)
target_link_libraries(kerndial-cpu-test-support PUBLIC kerndial-test-support kerndial-conformance)

foreach(suite threads guest graphs)
  kd_add_suite(cpu-${suite} ${suite}.c)
  target_link_libraries(test-cpu-${suite} PRIVATE kerndial-cpu-test-support)
endforeach()

# A second plugin, whose AVX-512 kernels are the same source over SIMDe, so that AVX2 can run them.
find_path(KD_SIMDE_INCLUDE simde/x86/avx512.h)
if(TARGET kerndial-cpu-avx512 AND KD_SIMDE_INCLUDE AND NOT KD_SANITIZE)
  kd_cpu_kernels(kerndial-cpu-emulated AVX512 -mavx2 -mfma -mf16c -Og -Wno-psabi)
  target_compile_definitions(kerndial-cpu-emulated PRIVATE KD_CPU_EMULATION="emulation.h")
  target_include_directories(kerndial-cpu-emulated PRIVATE . SYSTEM PRIVATE "${KD_SIMDE_INCLUDE}")
  set_target_properties(kerndial-cpu-emulated PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  add_library(kerndial-emulated MODULE emulated_features.c $<TARGET_OBJECTS:kerndial>)
  get_target_property(libraries kerndial LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE "^kerndial-cpu-avx512$" kerndial-cpu-emulated)
  target_link_libraries(kerndial-emulated PRIVATE ${libraries})
  target_include_directories(kerndial-emulated PRIVATE "${PROJECT_SOURCE_DIR}/plugin")
  target_link_options(kerndial-emulated PRIVATE LINKER:--wrap=kd_cpu_features)
  set_target_properties(kerndial-emulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

  kd_add_suite(cpu-avx512-emulated emulated.c)
  target_link_libraries(test-cpu-avx512-emulated PRIVATE kerndial-cpu-test-support)
  add_dependencies(test-cpu-avx512-emulated kerndial-emulated)
endif()
