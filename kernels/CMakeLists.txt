# Builds each GPU module, <op>/<file>.c, into kernels/<target>/<op>_<file>.* for the targets that have its feature.

set(modules)
set(embedded)

macro(kd_gpu_module source feature)
  string(REGEX REPLACE "^(.+)/(.+)\\.c$" "\\1_\\2" module "${source}")
  foreach(target IN LISTS KD_GPU_TARGETS)
    if("${feature}" IN_LIST KD_FEATURES_OF_${target})
      kd_compile_gpu(${target} "${source}" "${CMAKE_CURRENT_BINARY_DIR}/${target}/${module}" files ${ARGN})
      foreach(file IN LISTS files)
        cmake_path(GET file FILENAME name)
        list(APPEND modules "${file}")
        list(APPEND embedded "${target}/${name}=${file}")
      endforeach()
    endif()
  endforeach()
endmacro()

# Row ops

# GEMM on every GPU, and on AMD's matrix cores

# GEMM on NVIDIA's tensor cores

add_custom_target(kerndial-kernels DEPENDS ${modules})
set(KD_EMBEDDED_KERNELS ${embedded} PARENT_SCOPE)
