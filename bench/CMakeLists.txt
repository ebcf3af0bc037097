# These measure time, so they are built with the tests but run by hand, on an idle machine.

add_executable(overhead overhead.c)
target_link_libraries(overhead PRIVATE kerndial-abi m)
set_target_properties(overhead PROPERTIES BUILD_RPATH "$ORIGIN")

add_executable(operator-loop operator_loop.c)
target_link_libraries(operator-loop PRIVATE kerndial-conformance)
