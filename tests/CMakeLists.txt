# kd_add_suite(<name> <sources>...) builds a Check suite, whose sources define kd_suite(), and registers it.

find_package(PkgConfig REQUIRED)
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(kerndial-test-support STATIC support/suite.c)
target_include_directories(kerndial-test-support PUBLIC .)
target_link_libraries(kerndial-test-support PUBLIC kerndial-abi PkgConfig::CHECK Threads::Threads m)
target_compile_definitions(kerndial-test-support PUBLIC KD_BUILD_DIR="${PROJECT_BINARY_DIR}"
                                                        KD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                        KD_SANITIZE="${KD_SANITIZE}")

# For tests/*/CMakeLists.txt: the AMD targets of this build. Siblings of one of them are listed apart, since the
# test `targets-built` holds that they have the same machine code.
set(KD_AMD_TARGETS)
set(KD_AMD_SIBLINGS)
foreach(target IN LISTS KD_GPU_TARGETS)
  set(processor "${KD_PROCESSOR_OF_${target}}")
  if(NOT processor STREQUAL target AND processor IN_LIST KD_GPU_TARGETS)
    list(APPEND KD_AMD_SIBLINGS ${target})
  elseif(processor)
    list(APPEND KD_AMD_TARGETS ${target})
  endif()
endforeach()

# Defines the macro <list> as that list's strings, each followed by a comma.
function(kd_define_strings target list)
  list(TRANSFORM ${list} REPLACE ".+" "\"\\0\"," OUTPUT_VARIABLE strings)
  list(JOIN strings "" strings)
  target_compile_definitions(${target} PRIVATE "${list}=${strings}")
endfunction()
kd_define_strings(kerndial-test-support KD_GPU_TARGETS)

add_library(kerndial-test-simulator STATIC support/simulator.c)
target_link_libraries(kerndial-test-simulator PUBLIC kerndial-test-support kerndial-sim kerndial-sim-headers)
target_include_directories(kerndial-test-simulator PRIVATE "${PROJECT_SOURCE_DIR}/kernels")
kd_define_strings(kerndial-test-simulator KD_AMD_TARGETS)

function(kd_add_suite name)
  add_executable(test-${name} ${ARGN})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  target_link_libraries(test-${name} PRIVATE kerndial-test-support)
  add_dependencies(test-${name} kerndial)
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

kd_add_subdirectories()
