# Folders say what a C file is built for:
#
#   <op>/gpu/...             a GPU module, kernels/<target>/<op>_<file>.*
#   <op>/gpu/.../<feature>/  likewise, but only for the targets that have the feature, as mfma/ or sm90/
#   <op>/cpu/                each instruction set of the CPU; see CpuKernels.cmake
#   elsewhere                the host: these are the launchers

set(known_features)
foreach(target IN LISTS KD_ALL_GPU_TARGETS)
  list(APPEND known_features ${KD_FEATURES_OF_${target}})
endforeach()

file(GLOB_RECURSE sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.c)
set(launchers ${sources})
list(FILTER launchers EXCLUDE REGEX "/[gc]pu/")
list(TRANSFORM launchers PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
set(KD_LAUNCHERS ${launchers} PARENT_SCOPE)

set(modules)
set(embedded)
list(FILTER sources INCLUDE REGEX "/gpu/")
foreach(source IN LISTS sources)
  string(REGEX REPLACE "^([^/]+)/.*/(.+)\\.c$" "\\1_\\2" module "${source}")
  string(REGEX REPLACE "^.*/([^/]+)/[^/]+$" "KD_ON_\\1" feature "${source}")
  string(TOUPPER "${feature}" feature)
  if(NOT feature IN_LIST known_features)
    set(feature KD_ON_GPU)
  endif()
  foreach(target IN LISTS KD_GPU_TARGETS)
    if(feature IN_LIST KD_FEATURES_OF_${target})
      kd_compile_gpu(${target} "${source}" "${CMAKE_CURRENT_BINARY_DIR}/${target}/${module}" files)
      foreach(file IN LISTS files)
        add_custom_command(OUTPUT "${file}.gz" DEPENDS "${file}" VERBATIM
                           COMMAND "${CMAKE_COMMAND}" "-DINPUT=${file}" "-DOUTPUT=${file}.gz"
                                   -P "${PROJECT_SOURCE_DIR}/cmake/Gzip.cmake")
        cmake_path(GET file FILENAME name)
        list(APPEND modules "${file}.gz")
        list(APPEND embedded "${target}/${name}.gz=${file}.gz")
      endforeach()
    endif()
  endforeach()
endforeach()

add_custom_target(kerndial-kernels DEPENDS ${modules})
set(KD_EMBEDDED_KERNELS ${embedded} PARENT_SCOPE)
