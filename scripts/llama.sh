# shellcheck shell=bash
# Builds the pinned llama.cpp, for `./dev serve` and the tests alike.

# build_llama SOURCE TARGET... builds in SOURCE/build, with RPC and with nothing that needs the network.
build_llama() {
    local source=$1 settings=$1/../kerndial.cmake
    if [[ ! -f $source/build/build.ninja ]]; then
        cp scripts/llama.cmake "$settings" # the build outlives this checkout
        cmake -S "$source" -B "$source/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
            -DCMAKE_C_FLAGS=-DNDEBUG -DCMAKE_CXX_FLAGS=-DNDEBUG -DCMAKE_PROJECT_llama.cpp_INCLUDE="$settings" \
            -DGGML_RPC=ON -DGGML_CCACHE=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF
    fi
    cmake --build "$source/build" --parallel "$(nproc)" --target "${@:2}"
}
