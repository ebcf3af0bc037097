# The plugin as a guest in its host's process, and its promises to hosts that were built earlier.

add_library(guest-test-support STATIC visit.c simulator.c)
target_link_libraries(guest-test-support PUBLIC config-test-support kerndial-sim-headers)
foreach(target IN LISTS KD_GPU_TARGETS)
  target_compile_definitions(guest-test-support PUBLIC KD_BUILT_${target})
endforeach()
add_dependencies(guest-test-support kerndial kerndial-sim)

add_library(kerndial-hollow-hip MODULE hollow_hip.c)
target_link_libraries(kerndial-hollow-hip PRIVATE kerndial-sim-headers)
set_target_properties(kerndial-hollow-hip PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

set(suites structs runtimes lifecycle manners hip_faults)
if(NOT KD_SANITIZE) # it replaces malloc, as a sanitizer does
  list(APPEND suites heap)
endif()
foreach(suite IN LISTS suites)
  string(REPLACE _ - name guest-${suite})
  kd_add_suite(${name} ${suite}.c)
  target_link_libraries(test-${name} PRIVATE guest-test-support)
endforeach()
add_dependencies(test-guest-runtimes kerndial-hollow-hip)
if(NOT KD_SANITIZE)
  target_sources(test-guest-heap PRIVATE counting_malloc.c)
endif()

# abi1/ is as it was released, and must not be edited. Its host sees the kept headers alone.
add_executable(abi1-host abi1/host.c)
target_include_directories(abi1-host PRIVATE abi1)
target_link_libraries(abi1-host PRIVATE ${CMAKE_DL_LIBS} m)
set_target_properties(abi1-host PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

foreach(promise abi1 linkage headers)
  add_test(NAME guest-${promise} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/promises" ${promise} "${PROJECT_BINARY_DIR}")
  set_tests_properties(guest-${promise} PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER}")
endforeach()
set_tests_properties(guest-linkage PROPERTIES LABELS unsanitized)
