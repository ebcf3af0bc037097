function(kd_add_checker name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  target_link_libraries(${name} PRIVATE kerndial-conformance)
  add_dependencies(${name} kerndial)
endfunction()

kd_add_checker(conform conform.c)
