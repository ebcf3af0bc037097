cmake_minimum_required(VERSION 3.22)
project(kerndial VERSION 1.0.0 LANGUAGES C
        DESCRIPTION "Inference kernels behind dlopen, chosen by a YAML file per GPU architecture")

include(GNUInstallDirs)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

option(KD_TESTS "Build the tests and the AMD simulator" ${PROJECT_IS_TOP_LEVEL})
option(KD_WERROR "Treat warnings as errors" OFF)
set(KD_SANITIZE "" CACHE STRING "Sanitizers for host code, as in address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

set(KD_WARNINGS -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Wno-missing-field-initializers)
if(KD_WERROR)
  list(APPEND KD_WARNINGS -Werror)
endif()
# Fusing is always spelt out as fmaf, so that results do not depend on the compiler's choices.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${KD_WARNINGS}>" -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE KD_VERSION="${PROJECT_VERSION}")
if(KD_SANITIZE)
  # At -O2 -g the instrumented CPU kernels take four times as long to compile.
  add_compile_options(-fsanitize=${KD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${KD_SANITIZE})
endif()

find_package(Threads REQUIRED)

add_library(kerndial-abi INTERFACE)
target_include_directories(kerndial-abi INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/abi>")
target_link_libraries(kerndial-abi INTERFACE ${CMAKE_DL_LIBS})

# Adds each folder of the current one that has a CMakeLists.txt.
function(kd_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
endfunction()

include(Targets)
include(GpuCompile)
add_subdirectory(kernels)
add_subdirectory(plugin)
add_subdirectory(hosts)
include(Install)

# No two threads share a conformance case, so ThreadSanitizer need not watch the references at work.
if(KD_SANITIZE MATCHES thread)
  file(GLOB_RECURSE references hosts/conformance/*.c)
  list(FILTER references EXCLUDE REGEX "/(selftest|workload)\\.c$")
  set_source_files_properties(${references} DIRECTORY hosts/conformance PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

if(KD_TESTS)
  enable_testing()
  add_subdirectory(sim)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
