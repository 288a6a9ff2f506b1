#!/usr/bin/env bash
# Cross-compiles the tests of the kernels, of generated code and of the cpu back end for 64-bit Arm, and runs them
# under QEMU. Debian's Arm libraries are unpacked into build-arm/root, not installed.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages "${arm_packages[@]}"

root=$PWD/build-arm/root
if [[ ! -f $root/unpacked ]]; then
  mkdir -p "$root"/apt/{lists,archives}/partial
  touch "$root/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$root/apt"
    -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt" -o Debug::NoLocking=true)
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "${library_packages[@]}"
  for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  # Absolute links would lead out of the folder, and those to the BLAS are made only by installing.
  find "$root" -lname '/*' | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done
  ln -sf "$root"/usr/lib/aarch64-linux-gnu/openblas-pthread/lib*.so* "$root/usr/lib/aarch64-linux-gnu"
  touch "$root/unpacked"
fi

libraries=$root/usr/lib/aarch64-linux-gnu:$root/lib/aarch64-linux-gnu
PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig \
  cmake -S . -B build-arm -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_SYSROOT="$root" \
  -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
  -DCMAKE_{EXE,SHARED}_LINKER_FLAGS="-Wl,-rpath-link,$libraries" \
  -DGYRE_BUILD_PROGRAMS=OFF -DGYRE_WITH_MPI=OFF -DGYRE_WARNINGS_AS_ERRORS=ON
cmake --build build-arm --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target runtime_tests core_tests

run_on() { qemu-aarch64 -L "$root" -cpu "$1" "build-arm/bin/$2" --gtest_brief=1 --gtest_filter="$3"; }
run_on neoverse-n1 runtime_tests '*'
GYRE_SEEDS=${GYRE_SEEDS:-12} run_on neoverse-n1 core_tests 'Random*-*Derivatives*'
# Processors with SVE use the NEON kernels too, whatever the length of their vectors.
for bytes in 16 32 64; do
  run_on "max,sve-default-vector-length=$bytes" runtime_tests '*Extremes*:*Ragged*:*Denormals*'
done
