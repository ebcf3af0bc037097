# Included in llama.cpp's ggml project by ./run. Only what computes is optimised, which shortens the build.
add_compile_options(-O3)
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL target_compile_options test-backend-ops PRIVATE -O1)

# The host's work for each token would otherwise show in timings.
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL set_source_files_properties
               src/llama-batch.cpp src/llama-context.cpp src/llama-graph.cpp src/llama-kv-cache.cpp
               TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS -O2)
