#!/usr/bin/env bash
# Checks the CUDA back end on a real GPU, from a checkout or from what scripts/bundle-gpu.sh makes.
# Usage: scripts/test-gpu.sh [tests] [sanitizer] [benchmark]     By default, all three.
set -euo pipefail
cd "$(dirname "$0")/.."
stages=("$@")
((${#stages[@]} > 0)) || stages=(tests sanitizer benchmark)
for stage in "${stages[@]}"; do
  [[ $stage =~ ^(tests|sanitizer|benchmark)$ ]] || { sed -n '3s/# //p' scripts/test-gpu.sh >&2; exit 2; }
done
[[ ! -f CMakeLists.txt ]] || scripts/build.sh gyre_cuda gyre-bench cuda_tests core_tests layers_tests
export GYRE_TEST_DEVICE=cuda GYRE_SOURCE_DIR=$PWD

tests() {
  build/bin/cuda_tests --gtest_brief=1
  # The one that is left out reads the sources, which a bundle lacks.
  build/bin/core_tests --gtest_brief=1 --gtest_filter=-Ops.TheTableNamesEveryPublicOp
  build/bin/layers_tests --gtest_brief=1 --gtest_filter='CheckLayer.Every*'
}

sanitizer() {
  local tool
  for tool in memcheck racecheck synccheck; do
    # Each of Gyre's kernels is called "kernel". One test asks for too much memory on purpose.
    GYRE_CUDA_DEBUG=exact_memory compute-sanitizer --tool $tool --error-exitcode 1 --target-processes all \
      --kernel-name kne=kernel build/bin/cuda_tests --gtest_brief=1 --gtest_filter='Gpu.*:GpuLoops.*-*OutOfMemory*'
  done
}

benchmark() {
  local cells
  for cells in "ln_lstm peephole_lstm" "lstm gru"; do
    python3 bench/compare.py build/bin/gyre-bench --peers torch jax --rounds "${GYRE_ROUNDS:-3}" --device cuda \
      --modes train --cells $cells
  done
}

for stage in "${stages[@]}"; do $stage; done
