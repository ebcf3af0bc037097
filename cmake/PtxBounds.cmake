# Gives the kernels in the file PTX their launch bounds, which clang has no attribute for in C.
# KD_KERNEL leaves a comment, "kd_bounds NAME THREADS GROUPS", that becomes the entry's directives.

file(READ "${PTX}" text)
string(REGEX MATCHALL "kd_bounds [A-Za-z0-9_]+ [0-9]+ [0-9]+" marks "${text}")
foreach(mark IN LISTS marks)
  string(REPLACE " " ";" fields "${mark}")
  list(GET fields 1 name)
  list(GET fields 2 threads)
  list(GET fields 3 groups)
  string(REGEX REPLACE "(\\.entry ${name}\\([^)]*\\))" "\\1 .maxntid ${threads} .minnctapersm ${groups}"
         text "${text}")
endforeach()
file(WRITE "${PTX}" "${text}")
