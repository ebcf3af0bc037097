# libggml-kerndial.so, a backend for the llama.cpp of KD_LLAMA_SOURCE. It takes only headers from that tree;
# ggml's functions come from the program that loads it.

set(KD_LLAMA_SOURCE "" CACHE PATH "A source tree of llama.cpp or ggml to build libggml-kerndial.so for")
if(NOT KD_LLAMA_SOURCE)
  return()
endif()

set(ggml "${KD_LLAMA_SOURCE}/ggml")
if(EXISTS "${KD_LLAMA_SOURCE}/src/ggml-backend-impl.h")
  set(ggml "${KD_LLAMA_SOURCE}")
elseif(NOT EXISTS "${ggml}/src/ggml-backend-impl.h")
  message(FATAL_ERROR "KD_LLAMA_SOURCE is not the source of llama.cpp or ggml: ${ggml}/src/ggml-backend-impl.h is missing")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${ggml}/CMakeLists.txt")

# What ggml_version() and ggml_commit() answer in a build of that tree.
file(STRINGS "${ggml}/CMakeLists.txt" version REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(GET version 0 major)
list(GET version 1 minor)
list(JOIN version . version)
set(commit unknown)
if(EXISTS "${KD_LLAMA_SOURCE}/.git" AND NOT ggml STREQUAL KD_LLAMA_SOURCE) # ggml's own commits are not llama.cpp's
  execute_process(COMMAND git rev-parse --short HEAD WORKING_DIRECTORY "${ggml}" RESULT_VARIABLE failed
                  OUTPUT_VARIABLE head OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT failed)
    set(commit ${head})
  endif()
endif()

# An empty library with libggml's soname. Linking to it makes the loader look ggml's functions up in the program's
# own libggml, even if that was opened with RTLD_LOCAL.
file(CONFIGURE OUTPUT soname.c CONTENT "typedef int nothing;\n")
add_library(ggml-soname SHARED "${CMAKE_CURRENT_BINARY_DIR}/soname.c")
set_target_properties(ggml-soname PROPERTIES OUTPUT_NAME ggml SOVERSION ${major}
                                             LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/soname")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(ggml-kerndial-objects OBJECT ${sources})
set_target_properties(ggml-kerndial-objects PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_include_directories(ggml-kerndial-objects PUBLIC .)
target_include_directories(ggml-kerndial-objects SYSTEM PUBLIC "${ggml}/include" "${ggml}/src")
target_compile_definitions(ggml-kerndial-objects PUBLIC GGML_SHARED KD_GGML_MAJOR=${major} KD_GGML_MINOR=${minor}
                                                 PRIVATE KD_GGML_VERSION="${version}" KD_GGML_COMMIT="${commit}")
target_link_libraries(ggml-kerndial-objects PUBLIC kerndial-abi Threads::Threads m)

add_library(ggml-kerndial MODULE)
set_target_properties(ggml-kerndial PROPERTIES SKIP_BUILD_RPATH ON)
target_link_libraries(ggml-kerndial PRIVATE ggml-kerndial-objects -Wl,--push-state,--no-as-needed ggml-soname
                                            -Wl,--pop-state)
install(TARGETS ggml-kerndial LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
