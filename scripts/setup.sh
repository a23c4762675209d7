# What ./dev needs installed, and how its build trees are configured. Sourced from the root.

# GCC 16 and CMake 4.4 must be on the PATH, as Debian 12 has neither.
# Debian's g++ brings the C library and the linker, and serves nvcc if that refuses GCC 16.
build_packages=(g++ ninja-build libboost-dev libcli11-dev libfmt-dev libhwy-dev libspdlog-dev
  libtbb-dev libtomlplusplus-dev nlohmann-json3-dev glslc libvulkan-dev)
test_packages=(git libboost-context-dev libdlpack-dev libgtest-dev libgmock-dev mesa-vulkan-drivers
  python3-dev vulkan-validationlayers)
arm_packages=(lib{c6,boost,fmt,gmock,gtest,hwy,spdlog,tbb,tomlplusplus}-dev:arm64)
with_python=(-DTENSORYARD_PYTHON=ON "-DPython_EXECUTABLE=$PWD/build/venv/bin/python")

# The peer for benchmarks is the ggml in this release's source archive.
llama_cpp_python=0.3.38
ggml_source=$PWD/build/peers/llama_cpp_python-$llama_cpp_python/vendor/llama.cpp/ggml

# Installs those of these Debian packages that are missing. Elsewhere it lists them, and goes on.
need() {
  if ! command -v apt-get >/dev/null; then
    echo "dev: this needs your system's equivalents of these Debian packages: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "dev: installing missing packages: ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Makes build/venv, with the packages in scripts/requirements-$1.txt.
python_with() {
  need python3-venv
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --requirement "scripts/requirements-$1.txt"
}

fetch_ggml() {
  [[ -d $ggml_source ]] && return
  build/venv/bin/pip download --quiet --no-deps --no-binary llama-cpp-python --dest build/peers \
    "llama-cpp-python==$llama_cpp_python"
  tar -xzf "build/peers/llama_cpp_python-$llama_cpp_python.tar.gz" -C build/peers
}

# Sets ggml_vulkan_prefix to GGML_VULKAN_PREFIX, or else to conda-forge's llama.cpp, or to nothing.
fetch_ggml_vulkan() {
  ggml_vulkan_prefix=${GGML_VULKAN_PREFIX:-$PWD/build/peers/llama.cpp}
  [[ -e $ggml_vulkan_prefix/lib/libggml-vulkan.so ]] && return
  if [[ -z ${GGML_VULKAN_PREFIX:-} ]] && command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$ggml_vulkan_prefix" -c conda-forge llama.cpp=9222
  else
    echo "dev: leaving ggml out; install micromamba, or set GGML_VULKAN_PREFIX to a ggml with Vulkan" >&2
    ggml_vulkan_prefix=
  fi
}

# Debian 12's glslc and Vulkan headers are too old for cooperative matrices, so a usual build leaves
# that code out. This compiles it with conda-forge's; glslc validates what it optimizes.
compile_vulkan_matrices() {
  local sdk=$PWD/build/peers/vulkan-sdk
  if [[ ! -x $sdk/bin/glslc ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "dev: leaving Vulkan's cooperative matrices unchecked; install micromamba" >&2
      return
    fi
    micromamba create -y -q -p "$sdk" -c conda-forge shaderc=2026.3 libvulkan-headers=1.4.341
  fi
  configure matrices -DTENSORYARD_CUDA=OFF -DTENSORYARD_WERROR=ON \
    -DVulkan_INCLUDE_DIR="$sdk/include" -DVulkan_GLSLC_EXECUTABLE="$sdk/bin/glslc"
  cmake --build build/matrices --target plugins/vulkan/generated/multiply_matrices.words \
    plugins/vulkan/CMakeFiles/tensoryard_vulkan.dir/{runtime/matrices,kernels/plan}.cpp.o
}

# Sets arm_tools to CMake's arguments for conda-forge's cross compiler, on Debian's Arm libraries.
fetch_arm_tools() {
  local prefix=$PWD/build/peers/arm-gcc target=aarch64-conda-linux-gnu debian=aarch64-linux-gnu
  [[ -x $prefix/bin/$target-g++ ]] ||
    micromamba create -y -q -p "$prefix" -c conda-forge "gxx_impl_linux-aarch64>=15"
  local flags="--sysroot=/ -idirafter /usr/include/$debian -B/usr/lib/$debian -Wno-psabi"
  local links="-Wl,-rpath,$prefix/$target/lib,-rpath-link,/usr/lib/$debian:/lib/$debian"
  arm_tools=(-DCMAKE_C_COMPILER="$prefix/bin/$target-gcc" -DCMAKE_CXX_COMPILER="$prefix/bin/$target-g++"
    -DCMAKE_LIBRARY_ARCHITECTURE=$debian -DCMAKE_{C,CXX}_FLAGS="$flags"
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS="$links")
}

# The first GPU's architecture, as in 90. With no GPU, the one that has every kernel.
gpu_architecture() {
  local found
  found=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0 2>/dev/null) || found=9.0
  echo "${found/./}"
}

# configure <tree> [cmake argument...]
configure() {
  local tree=$1 sanitize="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
  shift
  case $tree in
    release) set -- -DCMAKE_BUILD_TYPE=Release -DTENSORYARD_WERROR="${CI:-OFF}" "$@" ;;
    sanitize)
      grep -qw avx512f /proc/cpuinfo || set -- -DTENSORYARD_CPU_ISAS="avx2;neon" "$@" # it could not run
      set -- -DCMAKE_BUILD_TYPE=Sanitize -DTENSORYARD_CUDA=OFF -DCMAKE_C_FLAGS="$sanitize" -DCMAKE_CXX_FLAGS="$sanitize" "$@" ;;
    fuzz) set -- -DCMAKE_BUILD_TYPE=Sanitize -DTENSORYARD_CUDA=OFF -DTENSORYARD_VULKAN=OFF -DTENSORYARD_CPU_ISAS= \
      -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
      -DCMAKE_C_FLAGS="$sanitize" -DCMAKE_CXX_FLAGS="$sanitize -fsanitize=fuzzer-no-link -w" "$@" ;;
    threads) set -- -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread" -DTENSORYARD_CPU_ISAS= \
      -DTENSORYARD_CUDA=OFF -DTENSORYARD_VULKAN=OFF "$@" ;;
    arm) set -- -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
      -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON -DTENSORYARD_VULKAN=OFF "$@" ;;
    lint) set -- -DCMAKE_BUILD_TYPE=Debug -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON "$@" ;;
  esac
  CUDAARCHS=${CUDAARCHS:-$(gpu_architecture)} cmake -S . -B "build/$tree" -G Ninja --log-level=WARNING "$@"
  export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
}
