# llama.sh includes this in the pinned llama.cpp, whose Release build would be most of a first `./dev serve`.
# gcc compiles it as fast at -O1 as at -O0, and files that instantiate the same templates are compiled as one.

# kd_compile_as_one(<target> <group> <glob>... [EXCEPT <regex of files whose private names clash>])
function(kd_compile_as_one target group)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" EXCEPT "")
  file(GLOB sources ${arg_UNPARSED_ARGUMENTS})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/(${arg_EXCEPT})\\.cpp$")
  endif()
  set_source_files_properties(${sources} TARGET_DIRECTORY ${target}
                              PROPERTIES UNITY_GROUP ${group} SKIP_UNITY_BUILD_INCLUSION OFF)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

function(kd_shorten_build)
  foreach(target ggml ggml-base ggml-cpu ggml-rpc)
    target_compile_options(${target} PRIVATE -O2)
  endforeach()
  foreach(target llama mtmd llama-common server-context llama-server-impl cpp-httplib)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()

  kd_compile_as_one(llama models src/models/*.cpp EXCEPT "glm5-next|modern-bert")
  kd_compile_as_one(llama caches src/llama-kv-*.cpp src/llama-memory*.cpp EXCEPT llama-kv-cache-dsv4)
  kd_compile_as_one(llama-common parsers common/parsers/*.cpp)
  kd_compile_as_one(llama-common chat common/chat-*.cpp common/peg-parser.cpp common/json-schema*.cpp)
  kd_compile_as_one(llama-common jinja common/jinja/*.cpp EXCEPT value)
  kd_compile_as_one(server-context tasks tools/server/server-*.cpp EXCEPT "server-(context|connect|http|models.*)")
endfunction()

cmake_language(DEFER CALL kd_shorten_build)
