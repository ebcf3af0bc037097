# host/ is a project of its own, which ./run builds against an installed tree. This target lets the linters see it.
add_library(installed-host OBJECT host/host.c)
target_link_libraries(installed-host PRIVATE kerndial-abi)

foreach(form tree deb)
  add_test(NAME install-${form} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run" ${form} "${PROJECT_BINARY_DIR}")
  set_tests_properties(install-${form} PROPERTIES SKIP_RETURN_CODE 77 LABELS unsanitized RESOURCE_LOCK install
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};VERSION=${PROJECT_VERSION}")
endforeach()
