#!/usr/bin/env bash
# Packs gyre, the GPU tests and the benchmark with their libraries, as build/gyre-gpu.tar.xz. The machine that runs them
# needs only glibc 2.36, NVIDIA's driver, NVRTC and cuBLAS.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages xz-utils
programs=(gyre gyre-bench cuda_tests core_tests layers_tests)
scripts/build.sh gyre_cuda gyre_program "${programs[@]:1}"

bundle=build/gyre-gpu
rm -rf $bundle
mkdir -p $bundle/build/{bin,lib,programs}
cp --parents scripts/test-gpu.sh bench/{compare.py,peers.py,workloads.json} configs/*.json $bundle
# Some tests read these.
cp --parents docs/*.md include/gyre/core/ops.hpp $bundle
cp "${programs[@]/#/build/bin/}" $bundle/build/programs
cp build/lib/libgyre_cuda.so $bundle/build/lib
ldd $bundle/build/{programs,lib}/* | awk '$2 == "=>" && $1 !~ /^lib(c|m|mvec|dl|rt|pthread)\.so/ { print $3 }' |
  sort -u | xargs cp --dereference --target-directory $bundle/build/lib
strip $bundle/build/programs/* $bundle/build/lib/libgyre_*

# Only these programs are to see the bundle's libraries: Python's peers have their own.
for program in "${programs[@]}"; do
  cat > "$bundle/build/bin/$program" << 'END'
#!/bin/sh
build=$(cd "$(dirname "$0")/.." && pwd)
LD_LIBRARY_PATH=$build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$build/programs/${0##*/}" "$@"
END
  chmod +x "$bundle/build/bin/$program"
done
tar --create --xz --file $bundle.tar.xz --directory build gyre-gpu

# Small enough to travel beside a checkout and a data set where uploads are limited.
megabytes=$((($(stat --format %s $bundle.tar.xz) + 999999) / 1000000))
echo "$bundle.tar.xz: $megabytes MB"
((megabytes <= 28)) || { echo "That is over 28 MB. See what has grown: ls -lS $bundle/build/lib" >&2; exit 1; }
