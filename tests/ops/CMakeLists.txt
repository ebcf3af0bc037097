# Tests whose label is "long" run only when asked for: ctest -C long -L long

add_library(kerndial-conformance-internals INTERFACE)
target_include_directories(kerndial-conformance-internals INTERFACE "${PROJECT_SOURCE_DIR}/hosts/conformance")
target_link_libraries(kerndial-conformance-internals INTERFACE kerndial-conformance)

add_executable(conform conform.c)
add_executable(gelu-sweep gelu_sweep.c)
add_executable(repeat repeat.c)
add_executable(test-ops kernels.c)
kd_add_suite(conformance harness.c)
kd_add_suite(refusals refusals.c)
kd_add_suite(layer-refusals layer_refusals.c)
kd_add_suite(attention-refusals attention_refusals.c)
kd_add_suite(states states.c)
target_link_libraries(test-refusals PRIVATE kerndial-descriptions)
target_link_libraries(test-ops PRIVATE kerndial-test-support)
foreach(program conform gelu-sweep repeat test-ops test-conformance)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  target_link_libraries(${program} PRIVATE kerndial-conformance-internals)
  add_dependencies(${program} kerndial)
endforeach()

set(cards cuda:0 hip:0)
set(simulated ${KD_AMD_TARGETS} ${KD_AMD_SIBLINGS})
list(TRANSFORM simulated PREPEND "sim:")

foreach(device cpu ${simulated} ${cards})
  string(REGEX REPLACE "^sim:|:0$" "" name "${device}")
  set(when)
  if(name IN_LIST KD_AMD_SIBLINGS)
    set(when CONFIGURATIONS long)
  endif()
  add_test(NAME ops-${name} COMMAND test-ops ${when})
  set_tests_properties(ops-${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "KD_TEST_DEVICE=${device}")
  if(name IN_LIST KD_AMD_SIBLINGS)
    continue()
  endif()
  add_test(NAME ops-${name}-long COMMAND test-ops CONFIGURATIONS long)
  set_tests_properties(ops-${name}-long PROPERTIES SKIP_RETURN_CODE 77 LABELS long TIMEOUT 7200
                                                   ENVIRONMENT "KD_TEST_DEVICE=${device};KD_TEST_LONG=1")
endforeach()
set_tests_properties(ops-cpu PROPERTIES COST 100) # the longest suite starts first

foreach(device IN LISTS cards)
  string(REPLACE ":0" "" name "${device}")
  add_test(NAME repeat-${name} COMMAND repeat ${device})
  set_tests_properties(repeat-${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
add_test(NAME repeat-cpu COMMAND repeat cpu small)
if(gfx906 IN_LIST KD_AMD_TARGETS)
  add_test(NAME repeat-gfx906 COMMAND repeat sim:gfx906 small)
endif()

add_test(NAME gelu-sweep-cpu COMMAND gelu-sweep cpu 1021)
foreach(device cpu ${cards})
  string(REPLACE ":0" "" name "${device}")
  add_test(NAME gelu-sweep-${name}-long COMMAND gelu-sweep ${device} CONFIGURATIONS long)
  set_tests_properties(gelu-sweep-${name}-long PROPERTIES SKIP_RETURN_CODE 77 LABELS long TIMEOUT 7200)
endforeach()

# These programs obey KERNDIAL_LIBRARY, but a test is about this build's plugin.
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT_MODIFICATION KERNDIAL_LIBRARY=unset:)

add_executable(describe-ops describe.c)
set_target_properties(describe-ops PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
target_link_libraries(describe-ops PRIVATE kerndial-descriptions)
find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND AND NOT KD_SANITIZE) # Python cannot load a sanitized plugin
  add_test(NAME descriptions COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/descriptions.py"
                                     $<TARGET_FILE:describe-ops>)
  set_tests_properties(descriptions PROPERTIES ENVIRONMENT
                       "PYTHONPATH=${PROJECT_SOURCE_DIR}/hosts/python;KERNDIAL_LIBRARY=$<TARGET_FILE:kerndial>")
endif()
