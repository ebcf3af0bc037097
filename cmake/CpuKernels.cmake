# Compiles kernels/*/cpu/*.c once per instruction set. The plugin picks among the copies at run time.

file(GLOB KD_CPU_SOURCES CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/*/cpu/*.c")
set_property(GLOBAL PROPERTY KD_CPU_SOURCES "${KD_CPU_SOURCES}")

# kd_cpu_kernels(<target> <GENERIC|AVX2|AVX512|AVX512_VNNI> [flags...]) makes an object library of them.
function(kd_cpu_kernels target isa)
  get_property(sources GLOBAL PROPERTY KD_CPU_SOURCES)
  if(isa STREQUAL AVX512_VNNI) # only the integer GEMMs have a use for it
    list(FILTER sources INCLUDE REGEX "/(arch|gemm)/cpu/[^/]*$")
    list(FILTER sources EXCLUDE REGEX "/float\\.c$")
  endif()
  if(isa STREQUAL GENERIC) # these need vector units
    list(FILTER sources EXCLUDE REGEX "/quant_(gemv|pack|tiled)\\.c$")
  else()
    list(FILTER sources EXCLUDE REGEX "_generic\\.c$")
  endif()
  add_library(${target} OBJECT ${sources})
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/kernels")
  target_link_libraries(${target} PRIVATE kerndial-abi)
  target_compile_definitions(${target} PRIVATE KD_CPU_${isa})
  target_compile_options(${target} PRIVATE -fno-math-errno ${ARGN})
endfunction()

kd_cpu_kernels(kerndial-cpu-generic GENERIC)
target_link_libraries(kerndial PRIVATE kerndial-cpu-generic)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  kd_cpu_kernels(kerndial-cpu-avx2 AVX2 ${avx2})
  kd_cpu_kernels(kerndial-cpu-avx512 AVX512 ${avx512})
  kd_cpu_kernels(kerndial-cpu-avx512_vnni AVX512_VNNI ${avx512} -mavx512vnni)
  target_link_libraries(kerndial PRIVATE kerndial-cpu-avx2 kerndial-cpu-avx512 kerndial-cpu-avx512_vnni)
endif()
