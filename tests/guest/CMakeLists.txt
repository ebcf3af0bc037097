# The plugin as a guest in its host's process, and its promises to hosts that were built earlier.

add_library(guest-test-support STATIC visit.c)
target_link_libraries(guest-test-support PUBLIC config-test-support)

add_library(kerndial-stub-hip MODULE stub_hip.c)
target_link_libraries(kerndial-stub-hip PRIVATE kerndial-sim-headers ${CMAKE_DL_LIBS})
target_link_options(kerndial-stub-hip PRIVATE LINKER:-soname,libamdhip64.so.6)
add_library(kerndial-stub-cuda MODULE stub_cuda.c)
target_link_options(kerndial-stub-cuda PRIVATE LINKER:-soname,libcuda.so.1)
set_target_properties(kerndial-stub-hip kerndial-stub-cuda
                      PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

# guest_suite(<name> <source> [libraries...])
function(guest_suite name source)
  kd_add_suite(guest-${name} ${source})
  target_link_libraries(test-guest-${name} PRIVATE guest-test-support ${ARGN})
endfunction()

guest_suite(structs structs.c)
guest_suite(runtimes runtimes.c)
guest_suite(machine machine.c)
guest_suite(cuda cuda.c kerndial-conformance-internals)
guest_suite(lifecycle lifecycle.c kerndial-test-simulator)
guest_suite(scatter scatter.c kerndial-test-simulator)
guest_suite(groups groups.c kerndial-sim-headers)
add_dependencies(test-guest-groups kerndial-sim)
guest_suite(manners manners.c kerndial-test-simulator)
guest_suite(hip-faults hip_faults.c kerndial-test-simulator)
guest_suite(heap "heap.c;counting_malloc.c" kerndial-test-simulator)
add_dependencies(test-guest-runtimes kerndial-stub-hip kerndial-cli)
add_dependencies(test-guest-cuda kerndial-stub-cuda)
target_compile_definitions(test-guest-cuda PRIVATE KD_HAS_CUBINS=$<BOOL:${KD_PTXAS}>)

foreach(vendor hip cuda)
  foreach(suite guest-scatter guest-groups)
    add_test(NAME ${suite}-${vendor} COMMAND test-${suite})
    set_tests_properties(${suite}-${vendor} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT KD_TEST_DEVICE=${vendor}:0)
  endforeach()
endforeach()

# These take a root folder, so that a test can make up a machine.
set(machine_readers drivers/cgroup.c drivers/gpu_machine.c drivers/machine_files.c error.c)
list(TRANSFORM machine_readers PREPEND "${PROJECT_SOURCE_DIR}/plugin/")
target_sources(test-guest-machine PRIVATE ${machine_readers})
target_include_directories(test-guest-machine PRIVATE "${PROJECT_SOURCE_DIR}/plugin" "${PROJECT_SOURCE_DIR}/kernels")

if(KD_SANITIZE MATCHES address) # which calls malloc before instrumented code may run
  set_source_files_properties(counting_malloc.c PROPERTIES COMPILE_OPTIONS "-DKD_OVER_ASAN;-fno-sanitize=all")
else()
  set_tests_properties(guest-heap PROPERTIES LABELS unsanitized)
endif()

cmake_path(GET KD_HIP_INCLUDE PARENT_PATH hip_prefix)
add_test(NAME guest-real-hip COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/real_hip" "${PROJECT_BINARY_DIR}" "${hip_prefix}")

# abi1/ is as it was released, and must not be edited. This target lets the linters see its host.
add_library(abi1-host OBJECT abi1/host.c)
target_link_libraries(abi1-host PRIVATE kerndial-abi)

foreach(promise abi1 linkage headers setup)
  add_test(NAME guest-${promise} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/promises" ${promise} "${PROJECT_BINARY_DIR}")
endforeach()
set_tests_properties(guest-real-hip guest-abi1 guest-linkage guest-headers PROPERTIES SKIP_RETURN_CODE 77
                     ENVIRONMENT "CC=${CMAKE_C_COMPILER};SANITIZE=${KD_SANITIZE}")
set_tests_properties(guest-linkage PROPERTIES LABELS unsanitized)
