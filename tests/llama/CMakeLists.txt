# Programs for ./run, which builds llama.cpp in its source tree first.
if(NOT TARGET ggml-kerndial)
  return()
endif()
set(libraries "${KD_LLAMA_SOURCE}/build/bin")

add_executable(test-ggml EXCLUDE_FROM_ALL suite.c attention_layer.c expert_layer.c graphs.c memory.c
                                          recurrent_layers.c scheduling.c streams.c threads.c)
target_link_libraries(test-ggml PRIVATE kerndial-test-support kerndial-sim-headers ggml-kerndial-objects
                                        "${libraries}/libggml.so" "${libraries}/libggml-base.so")

add_executable(llama-logits EXCLUDE_FROM_ALL logits.c)
target_include_directories(llama-logits SYSTEM PRIVATE "${KD_LLAMA_SOURCE}/include" "${KD_LLAMA_SOURCE}/ggml/include")
target_link_libraries(llama-logits PRIVATE "${libraries}/libllama.so" "${libraries}/libggml.so"
                                           "${libraries}/libggml-base.so" "${libraries}/libggml-rpc.so")

add_executable(llama-cards EXCLUDE_FROM_ALL cards.c)
target_include_directories(llama-cards SYSTEM PRIVATE "${KD_LLAMA_SOURCE}/include")
target_link_libraries(llama-cards PRIVATE ggml-kerndial-objects kerndial-sim-headers "${libraries}/libllama.so"
                                          "${libraries}/libggml.so" "${libraries}/libggml-base.so")

set_target_properties(test-ggml llama-logits llama-cards
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
