add_executable(kerndial-example example.c reference.c)
target_link_libraries(kerndial-example PRIVATE kerndial-abi m)
