#!/usr/bin/env bash
# Installs the Debian packages that are missing, and makes an optimised build in build/.
# Usage: scripts/build.sh [-DNAME=VALUE]... [TARGET]...
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

settings=() targets=()
for argument; do
  case $argument in
    -D*) settings+=("$argument") ;;
    *) targets+=(--target "$argument") ;;
  esac
done

install_packages "${build_packages[@]}"
# A folder that plain cmake has set up keeps its generator.
[[ -f build/CMakeCache.txt ]] || settings+=(-G Ninja)
cmake -S . -B build --log-level=WARNING "${settings[@]}"
cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "${targets[@]}"
