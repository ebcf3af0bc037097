# libFuzzer targets, which ./run builds and runs. Other builds only compile them, so that they cannot rot.

function(kd_add_fuzzer name)
  if(KD_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(fuzz-${name} ${ARGN})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz-${name} PROPERTIES ENABLE_EXPORTS ON) # the plugin reports its coverage here
  else()
    add_library(fuzz-${name} OBJECT ${ARGN})
  endif()
  target_link_libraries(fuzz-${name} PRIVATE kerndial-abi)
  target_include_directories(fuzz-${name} PRIVATE "${PROJECT_SOURCE_DIR}/hosts")
  target_compile_definitions(fuzz-${name} PRIVATE KD_PLUGIN_PATH="${PROJECT_BINARY_DIR}/libkerndial.so")
endfunction()

kd_add_fuzzer(config config.c)
kd_add_fuzzer(problem problem.c)
kd_add_fuzzer(trace trace.c)
kd_add_fuzzer(npy npy.c "${PROJECT_SOURCE_DIR}/hosts/cli/npy.c")
add_dependencies(fuzz-config kerndial)
add_dependencies(fuzz-problem kerndial)
add_dependencies(fuzz-trace kerndial)
