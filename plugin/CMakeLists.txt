# libkerndial.so: every C file under this folder, the launchers, the CPU kernels, and the embedded GPU code and configs.

include(Embed)

find_path(KD_YAML_INCLUDE yaml.h REQUIRED)
find_library(KD_YAML_LIBRARY NAMES libyaml.a yaml REQUIRED) # static where possible: one file to deploy

set(embedded ${KD_EMBEDDED_KERNELS})
file(GLOB configs CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/configs/*.yaml")
foreach(config IN LISTS configs)
  cmake_path(GET config STEM arch)
  list(APPEND embedded "${arch}/config.yaml=${config}")
endforeach()
kd_embed("${CMAKE_CURRENT_BINARY_DIR}/embedded.c" ${embedded})
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/configs" "${PROJECT_BINARY_DIR}/kerndial-configs" SYMBOLIC)

# The problem notation's parser, which the command and conformance link too: #include "notation/notation.h".
add_library(kerndial-notation STATIC notation/notation.c notation/word.c)
set_target_properties(kerndial-notation PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
# Its users see this one folder of the plugin.
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/include")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/notation" "${CMAKE_CURRENT_BINARY_DIR}/include/notation" SYMBOLIC)
target_include_directories(kerndial-notation PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/include")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(APPEND sources ${KD_LAUNCHERS})
list(FILTER sources EXCLUDE REGEX "/plugin/notation/[^/]*$")
add_library(kerndial MODULE ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded.c")
add_dependencies(kerndial kerndial-kernels)

file(RELATIVE_PATH installed_configs "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_DATADIR}/kerndial/configs")
set_source_files_properties(paths.c PROPERTIES COMPILE_DEFINITIONS KD_INSTALLED_CONFIGS="${installed_configs}")

# An op call is many short loops, which -O3 speeds up by a tenth. gcc clears even small structs with `rep stos`,
# whose start-up would be a third of the call's overhead.
set(call_options $<$<CONFIG:Release>:-O3>)
include(CheckCCompilerFlag)
check_c_compiler_flag(-mstringop-strategy=libcall KD_HAS_STRINGOP_STRATEGY)
if(KD_HAS_STRINGOP_STRATEGY)
  list(APPEND call_options -mstringop-strategy=libcall)
endif()
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${call_options}")

set_target_properties(kerndial PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(kerndial PRIVATE . "${PROJECT_SOURCE_DIR}/kernels" "${KD_YAML_INCLUDE}")
target_link_libraries(kerndial PRIVATE kerndial-abi kerndial-notation "${KD_YAML_LIBRARY}" Threads::Threads m)
target_link_options(kerndial PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
if(NOT KD_SANITIZE)
  target_link_options(kerndial PRIVATE LINKER:--no-undefined)
endif()
include(CpuKernels OPTIONAL)
