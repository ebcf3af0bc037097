find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME docs COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_docs.py")
  set_tests_properties(docs PROPERTIES LABELS unsanitized RESOURCE_LOCK install
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CMAKE=${CMAKE_COMMAND};KD_BUILD=${PROJECT_BINARY_DIR}")
endif()
