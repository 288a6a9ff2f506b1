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
export GYRE_TEST_DEVICE=cuda GYRE_SOURCE_DIR=$PWD GYRE_SEEDS=${GYRE_SEEDS:-16}

failures=()
try() { "$@" || failures+=("$*"); }

# Most of the time goes to compiling kernels, so the tests are shared out among processes.
in_shards() {
  local shards=$(($(nproc) < 8 ? $(nproc) : 8))
  seq 0 $((shards - 1)) | GTEST_TOTAL_SHARDS=$shards xargs -P $shards -I{} env GTEST_SHARD_INDEX={} "$@" --gtest_brief=1
}

tests() {
  try build/bin/cuda_tests --gtest_brief=1
  try in_shards build/bin/core_tests
  try build/bin/layers_tests --gtest_brief=1 --gtest_filter='CheckLayer.Every*'
}

sanitizer() {
  local tool
  # Each of Gyre's kernels is called "kernel". memcheck also watches cuBLAS's, for what Gyre gives them.
  for tool in "memcheck --padding 256" {racecheck,synccheck}" --kernel-name kne=kernel"; do
    # One test asks for too much memory on purpose.
    try env GYRE_CUDA_DEBUG=exact_memory compute-sanitizer --tool $tool --error-exitcode 1 --target-processes all \
      build/bin/cuda_tests --gtest_brief=1 --gtest_filter='Gpu.*:GpuLoops.*-*OutOfMemory*'
  done
}

benchmark() {
  local cells
  for cells in "ln_lstm peephole_lstm" "lstm gru"; do
    try python3 bench/compare.py build/bin/gyre-bench --peers torch jax --rounds "${GYRE_ROUNDS:-3}" --device cuda \
      --modes train --cells $cells
  done
}

for stage in "${stages[@]}"; do $stage; done
((${#failures[@]} == 0)) || { printf 'Failed: %s\n' "${failures[@]}" >&2; exit 1; }
