# Fails if a kernel in the file ASSEMBLY uses scratch memory: a spill is a silent, many-fold slowdown.

file(STRINGS "${ASSEMBLY}" lines REGEX
     "\\.amdhsa_kernel |\\.amdhsa_private_segment_fixed_size [1-9]|\\.entry |\\.local .*__local_depot")
set(offenders)
foreach(line IN LISTS lines)
  if(line MATCHES "\\.(amdhsa_kernel|entry) ([A-Za-z0-9_]+)")
    set(kernel ${CMAKE_MATCH_2})
  elseif(line MATCHES "fixed_size ([0-9]+)|\\[([0-9]+)\\]")
    list(APPEND offenders "${kernel} (${CMAKE_MATCH_1}${CMAKE_MATCH_2} bytes)")
  endif()
endforeach()
if(offenders)
  list(JOIN offenders ", " offenders)
  message(FATAL_ERROR "${ASSEMBLY}: scratch memory is used by ${offenders}")
endif()
