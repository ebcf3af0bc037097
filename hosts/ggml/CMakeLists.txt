# libggml-kerndial.so, a backend for the llama.cpp of KD_LLAMA_SOURCE. It takes only headers from that tree;
# ggml's functions come from the program that loads it.

set(KD_LLAMA_SOURCE "" CACHE PATH "A llama.cpp source tree to build libggml-kerndial.so for")
if(NOT KD_LLAMA_SOURCE)
  return()
endif()

set(ggml "${KD_LLAMA_SOURCE}/ggml")
if(NOT EXISTS "${ggml}/src/ggml-backend-impl.h")
  message(FATAL_ERROR "KD_LLAMA_SOURCE is not a llama.cpp source tree: ${ggml}/src/ggml-backend-impl.h is missing")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${ggml}/CMakeLists.txt" "${ggml}/include/ggml-backend.h")

# What ggml_version() and ggml_commit() answer in a build of that tree.
file(STRINGS "${ggml}/CMakeLists.txt" version REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
set(commit unknown)
if(EXISTS "${KD_LLAMA_SOURCE}/.git")
  execute_process(COMMAND git rev-parse --short HEAD WORKING_DIRECTORY "${ggml}" RESULT_VARIABLE failed
                  OUTPUT_VARIABLE head OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT failed)
    set(commit ${head})
  endif()
endif()
file(STRINGS "${ggml}/include/ggml-backend.h" mmap_support REGEX "bool mmap_support;")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ggml-kerndial MODULE ${sources})
set_target_properties(ggml-kerndial PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(ggml-kerndial SYSTEM PRIVATE "${ggml}/include" "${ggml}/src")
target_compile_definitions(ggml-kerndial PRIVATE GGML_SHARED KD_GGML_VERSION="${version}" KD_GGML_COMMIT="${commit}"
                                                 KD_GGML_HAS_MMAP_SUPPORT=$<BOOL:${mmap_support}>)
target_link_libraries(ggml-kerndial PRIVATE kerndial-abi Threads::Threads m)
install(TARGETS ggml-kerndial LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
