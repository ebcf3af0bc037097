# shellcheck shell=bash
# Installs missing tools: system packages with apt, Python ones in a cache outside the checkout.

KD_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/kerndial

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

refresh_package_lists() {
    [[ ${lists_are_fresh:-} ]] || as_root apt-get update -qq
    lists_are_fresh=1
}

# Elsewhere than on Debian and Ubuntu, CMake names what it cannot find.
need_packages() {
    command -v apt-get >/dev/null || return 0
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "dev: installing ${missing[*]}" >&2
    refresh_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# use_debian_suites FOLDER SUITE... sets APT_OPTIONS, with which apt downloads from those suites and keeps its state
# in the folder.
use_debian_suites() {
    need_packages debian-archive-keyring
    mkdir -p "$1"/{lists,archives}/partial
    touch "$1/status"
    printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian %s main\n' \
        "${@:2}" >"$1/sources.list"
    APT_OPTIONS=(-qq -o "Dir::State=$1" -o "Dir::State::status=$1/status" -o "Dir::Cache=$1"
        -o "Dir::Etc::sourcelist=$1/sources.list" -o Dir::Etc::sourceparts=- -o "APT::Sandbox::User=$(id -un)")
    apt-get "${APT_OPTIONS[@]}" update
}

# Sets LLVM to the newest version that is installed, or else that apt has.
choose_llvm() {
    for LLVM in 22 21 20; do
        ! command -v "clang-$LLVM" >/dev/null || return 0
    done
    command -v apt-get >/dev/null || return 0
    refresh_package_lists
    for LLVM in 22 21 20; do
        [[ $(apt-cache policy "clang-$LLVM") != *Candidate:\ [0-9]* ]] || return 0
    done
    echo "dev: the GPU kernels need clang 20 or later, which apt does not have here. Debian 12 has it in" \
        "bookworm-security; elsewhere, see apt.llvm.org" >&2
    return 1
}

need_host_compilers() {
    need_packages build-essential cmake ninja-build pkg-config libyaml-dev libjansson-dev zlib1g-dev
}

need_compilers() {
    choose_llvm
    need_host_compilers
    need_packages "clang-$LLVM" "lld-$LLVM"
}

# The simulator compiles against HIP's headers. Their package is unpacked, never installed: it would bring a runtime
# that shadows the machine's own ROCm.
need_hip_headers() {
    local prefix folder=$KD_CACHE/hip-headers scratch
    for prefix in "$folder/usr" "${ROCM_PATH:-/opt/rocm}" /usr; do
        [[ ! -e $prefix/include/hip/hip_runtime_api.h ]] || return 0
    done
    command -v apt-get >/dev/null || return 0
    echo "dev: unpacking HIP's headers in $folder" >&2
    refresh_package_lists
    mkdir -p "$KD_CACHE"
    scratch=$(mktemp -d "$folder.XXXXXX")
    (cd "$scratch" && apt-get -qq -o "APT::Sandbox::User=$(id -un)" download libamdhip64-dev)
    dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar --extract --directory "$scratch" ./usr/include
    rm -rf "$scratch"/*.deb "$folder"
    mv "$scratch" "$folder"
}

need_build_tools() {
    need_compilers
    need_packages check "llvm-$LLVM-dev" libsimde-dev locales file git python3 python3-venv python3-jsonschema python3-yaml
    need_hip_headers
}

# need_python NAME REQUIREMENT... sets PYTHON to an environment that has the requirements.
need_python() {
    local folder=$KD_CACHE/venv-$1
    shift
    PYTHON=$folder/bin/python
    [[ $(cat "$folder/requirements" 2>/dev/null) != "$*" ]] || return 0
    need_packages python3 python3-venv
    echo "dev: installing $* in $folder" >&2
    python3 -m venv "$folder"
    "$PYTHON" -m pip install --quiet --disable-pip-version-check "$@" >&2
    echo "$*" >"$folder/requirements"
}
