cmake_minimum_required(VERSION 3.22)
project(host C)

find_package(kerndial 1.0 REQUIRED)
add_executable(host host.c)
target_link_libraries(host PRIVATE kerndial::kerndial)

add_custom_command(TARGET host POST_BUILD COMMAND kerndial::cli --version
                                          COMMAND test -f "$<TARGET_FILE:kerndial::plugin>")
