# A program that finds the plugin in the folder above its own, wherever the build tree is copied.
function(kd_add_checker name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests"
                                           BUILD_RPATH "$ORIGIN/..")
  target_link_libraries(${name} PRIVATE kerndial-conformance)
endfunction()

kd_add_checker(conform conform.c)
