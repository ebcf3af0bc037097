# kd_add_suite(<name> <sources>...) builds a Check suite, whose sources define kd_suite(), and registers it.

find_package(PkgConfig REQUIRED)
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(kerndial-test-support STATIC support/suite.c)
target_include_directories(kerndial-test-support PUBLIC .)
target_link_libraries(kerndial-test-support PUBLIC kerndial-abi PkgConfig::CHECK Threads::Threads m)
target_compile_definitions(kerndial-test-support PUBLIC KD_BUILD_DIR="${PROJECT_BINARY_DIR}"
                                                        KD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

function(kd_add_suite name)
  add_executable(test-${name} ${ARGN})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  target_link_libraries(test-${name} PRIVATE kerndial-test-support)
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

kd_add_subdirectories()
