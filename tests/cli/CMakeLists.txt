# Suites that drive the kerndial command and the example as a user does.

add_library(kerndial-rigged MODULE rigged_plugin.c)
set_target_properties(kerndial-rigged PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
target_link_libraries(kerndial-rigged PRIVATE kerndial-abi)
target_compile_definitions(kerndial-rigged PRIVATE KD_BUILD_DIR="${PROJECT_BINARY_DIR}")

add_library(kerndial-test-shell STATIC shell.c)
target_link_libraries(kerndial-test-shell PUBLIC kerndial-test-support)

foreach(suite commands run files bench models tune tune_output simulated)
  kd_add_suite(cli-${suite} ${suite}.c)
  target_link_libraries(test-cli-${suite} PRIVATE kerndial-test-shell)
  add_dependencies(test-cli-${suite} kerndial kerndial-cli kerndial-example kerndial-rigged)
endforeach()
