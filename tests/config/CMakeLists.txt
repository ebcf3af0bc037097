add_library(config-test-support STATIC support.c gemm.c traced.c)
target_link_libraries(config-test-support PUBLIC kerndial-test-support)

foreach(suite rules diagnostics forms locale lookup inherit reload watch released retired
              trace trace_file trace_owner trace_mount)
  kd_add_suite(config-${suite} ${suite}.c)
  target_link_libraries(test-config-${suite} PRIVATE config-test-support)
endforeach()

# The plugin's own objects, but for the table of retired kernels.
add_library(retiring-plugin MODULE retired_table.c "$<FILTER:$<TARGET_OBJECTS:kerndial>,EXCLUDE,/config/retired[.]c>")
foreach(property INCLUDE_DIRECTORIES LINK_LIBRARIES LINK_OPTIONS)
  get_target_property(value kerndial ${property})
  set_property(TARGET retiring-plugin PROPERTY ${property} ${value})
endforeach()
set_target_properties(retiring-plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(test-config-retired retiring-plugin)

kd_add_suite(config-spelling spelling.c ../../plugin/config/spelling.c ../../plugin/config/message.c ../../plugin/error.c)
target_include_directories(test-config-spelling PRIVATE "$<TARGET_PROPERTY:kerndial,INCLUDE_DIRECTORIES>")
target_link_libraries(test-config-spelling PRIVATE kerndial-notation)

add_executable(list-names list_names.c)
target_link_libraries(list-names PRIVATE kerndial-abi)
set_target_properties(list-names PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

# Few machines have de_DE compiled. Without its source the suite reports a skip.
find_program(KD_LOCALEDEF localedef)
if(KD_LOCALEDEF AND EXISTS /usr/share/i18n/locales/de_DE)
  add_custom_command(OUTPUT de_DE/LC_NUMERIC COMMAND "${KD_LOCALEDEF}" -i de_DE -f ISO-8859-1 ./de_DE VERBATIM)
  target_sources(test-config-locale PRIVATE de_DE/LC_NUMERIC)
endif()

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME config-schema COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/schema.py"
                                      "${PROJECT_BINARY_DIR}/kerndial" "${PROJECT_SOURCE_DIR}/configs")
  set_tests_properties(config-schema PROPERTIES SKIP_RETURN_CODE 77)
endif()
