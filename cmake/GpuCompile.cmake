# Compiles freestanding C for the GPUs of kernels/arch/targets.def, with clang and no vendor SDK.
#
#   kd_compile_gpu(<target> <source> <output without extension> <outputs variable> [flags...])

if(KD_GPU_TARGETS)
  find_program(KD_CLANG NAMES clang-22 clang-21 clang-20 clang)
  execute_process(COMMAND "${KD_CLANG}" -dumpversion OUTPUT_VARIABLE clang_version ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT clang_version VERSION_GREATER_EQUAL 20)
    unset(KD_CLANG CACHE) # so that the next run looks again
    message(FATAL_ERROR "GPU kernels need clang 20 or later and its lld. `./dev build` installs them; "
                        "-DKD_CLANG=PATH names one; -DKD_GPU_TARGETS= builds for the CPU alone.")
  endif()
  file(REAL_PATH "${KD_CLANG}" clang_path)
  cmake_path(GET clang_path PARENT_PATH KD_LLVM_BIN)
  find_program(KD_LLD ld.lld HINTS "${KD_LLVM_BIN}" REQUIRED)
  find_program(KD_PTXAS ptxas PATHS /usr/local/cuda/bin ENV CUDA_HOME PATH_SUFFIXES bin)
endif()

# Whether ptxas spills a few bytes depends on its version, which the user may not be free to choose.
if(KD_WERROR)
  set(ptxas_strict --warning-as-error)
endif()

# What compile_commands.json is for host code; scripts/tidy.py reads it.
set(KD_GPU_COMMANDS "${PROJECT_BINARY_DIR}/gpu_commands.txt")
file(WRITE "${KD_GPU_COMMANDS}" "")

set(KD_REFUSE_SCRATCH "${PROJECT_SOURCE_DIR}/cmake/RefuseScratch.cmake")
set(KD_PTX_BOUNDS "${PROJECT_SOURCE_DIR}/cmake/PtxBounds.cmake")

# Code object 4 is the newest that HIP 5 loads.
set(KD_AMD_MACHINE --target=amdgcn-amd-amdhsa -mcode-object-version=4)

# Writes <stem>.s. Targets with one processor share one compile, of which the others get a renamed copy.
function(kd_amd_assembly target source stem flags)
  set(processor ${KD_PROCESSOR_OF_${target}})
  list(APPEND flags ${KD_AMD_MACHINE} -mcpu=${processor})
  string(MD5 job "${source};${flags}")
  get_property(compiled DIRECTORY PROPERTY kd_assembly_${job})
  if(NOT compiled)
    set(compiled "${stem}.s")
    if(NOT target STREQUAL processor)
      set(compiled "${stem}.${processor}.s")
    endif()
    set_property(DIRECTORY PROPERTY kd_assembly_${job} "${compiled}")
    add_custom_command(
      OUTPUT "${compiled}"
      COMMAND ${CMAKE_C_COMPILER_LAUNCHER} "${KD_CLANG}" -MD -MF "${stem}.d" ${flags} -MQ "${compiled}"
              -S "${source}" -o "${compiled}"
      COMMAND "${CMAKE_COMMAND}" "-DASSEMBLY=${compiled}" -P "${KD_REFUSE_SCRATCH}"
      DEPENDS "${source}" "${KD_REFUSE_SCRATCH}" DEPFILE "${stem}.d" VERBATIM)
    file(APPEND "${KD_GPU_COMMANDS}" "${source};${flags}\n")
  endif()
  if(NOT compiled STREQUAL "${stem}.s")
    add_custom_command(OUTPUT "${stem}.s" DEPENDS "${compiled}" VERBATIM
                       COMMAND sed "s/amdhsa--${processor}/amdhsa--${target}/" "${compiled}" > "${stem}.s")
  endif()
endfunction()

function(kd_compile_amd target source stem flags outputs)
  kd_amd_assembly(${target} "${source}" "${stem}" "${flags}")
  add_custom_command(
    OUTPUT "${stem}.co"
    COMMAND ${CMAKE_C_COMPILER_LAUNCHER} "${KD_CLANG}" ${KD_AMD_MACHINE} -mcpu=${target} -c "${stem}.s" -o "${stem}.o"
    COMMAND "${KD_LLD}" -shared --no-undefined "${stem}.o" -o "${stem}.co"
    DEPENDS "${stem}.s" VERBATIM)
  set(${outputs} "${stem}.co" PARENT_SCOPE)
endfunction()

function(kd_compile_nvidia target source stem flags outputs)
  set(arch ${target})
  if("KD_ON_SM90" IN_LIST KD_FEATURES_OF_${target})
    string(APPEND arch a)
  endif()
  list(APPEND flags --target=nvptx64-nvidia-cuda -march=${arch} --cuda-feature=+ptx81 -Wno-unknown-cuda-version)
  set(files "${stem}.ptx")
  set(assemble)
  if(KD_PTXAS) # spares the driver compiling PTX each time a context opens
    list(APPEND files "${stem}.cubin")
    set(assemble COMMAND "${KD_PTXAS}" -arch=${arch} --warn-on-local-memory-usage ${ptxas_strict}
                         "${stem}.ptx" -o "${stem}.cubin")
  endif()
  add_custom_command(
    OUTPUT ${files}
    COMMAND ${CMAKE_C_COMPILER_LAUNCHER} "${KD_CLANG}" -MD -MF "${stem}.d" ${flags} -MQ "${stem}.ptx"
            -S "${source}" -o "${stem}.ptx"
    COMMAND "${CMAKE_COMMAND}" "-DPTX=${stem}.ptx" -P "${KD_PTX_BOUNDS}"
    COMMAND "${CMAKE_COMMAND}" "-DASSEMBLY=${stem}.ptx" -P "${KD_REFUSE_SCRATCH}"
    ${assemble}
    DEPENDS "${source}" "${KD_PTX_BOUNDS}" "${KD_REFUSE_SCRATCH}" DEPFILE "${stem}.d" VERBATIM)
  file(APPEND "${KD_GPU_COMMANDS}" "${source};${flags}\n")
  set(${outputs} ${files} PARENT_SCOPE)
endfunction()

function(kd_compile_gpu target source stem outputs)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET stem PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  set(flags -std=gnu11 -O3 -ffreestanding -nogpulib
      -fvisibility=hidden -ffp-contract=off -fno-math-errno -fno-strict-aliasing ${KD_WARNINGS}
      "-I${PROJECT_SOURCE_DIR}/abi" "-I${PROJECT_SOURCE_DIR}/kernels" ${ARGN})
  if(KD_DRIVER_OF_${target} STREQUAL "HIP")
    kd_compile_amd(${target} "${source}" "${stem}" "${flags}" files)
  else()
    kd_compile_nvidia(${target} "${source}" "${stem}" "${flags}" files)
  endif()
  set(${outputs} ${files} PARENT_SCOPE)
endfunction()
