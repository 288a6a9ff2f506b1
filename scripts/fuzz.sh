#!/usr/bin/env bash
# Fuzzes the readers with libFuzzer, one after another, and stops at the first finding. See docs/testing.md.
# Usage: scripts/fuzz.sh [SECONDS [TARGET]...]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

seconds=${1:-600} targets=("${@:2}")
install_packages "${build_packages[@]}" "${sanitizer_packages[@]}"
cmake --preset fuzz --log-level=WARNING
cmake --build --preset fuzz --target gyre_program gyre_fuzz

mkdir -p build-fuzz/fuzzing
cd build-fuzz/fuzzing
python3 ../../tests/fuzz/make_seeds.py ../bin/gyre
((${#targets[@]})) || mapfile -t targets < <(basename -s .dict seeds/*.dict)
# A tensor above this size is refused as on a small machine, so that large but lawful models do not take all the time.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64 UBSAN_OPTIONS=print_stacktrace=1
for target in "${targets[@]}"; do
  mkdir -p "corpus/$target"
  GYRE_FUZZ_TARGET=$target ../bin/gyre_fuzz -max_total_time="$seconds" -timeout=30 -dict="seeds/$target.dict" \
    -artifact_prefix="$target-" -verbosity=0 -close_fd_mask=3 -print_final_stats=1 "corpus/$target" "seeds/$target"
done
