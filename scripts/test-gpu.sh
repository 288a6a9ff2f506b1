#!/usr/bin/env bash
# Checks and times the CUDA back end on a real GPU, from a checkout or from what scripts/bundle-gpu.sh makes.
# Usage: scripts/test-gpu.sh [--logs FOLDER] [--data-dir FOLDER] [STAGE]...
# The stages, most telling first: quick benchmark sanitizer tests layers ptb switches tf32. By default, all; ptb needs --data-dir.
# Each takes under eight minutes, writes FOLDER/STAGE.log as it goes (by default in build/gpu-logs), and goes on after a failure.
set -euo pipefail
all_stages=(quick benchmark sanitizer tests layers ptb switches tf32)

usage() {
  sed -n '3,5s/# //p' "$0" >&2
  exit 2
}

logs='' data='' stages=()
while (($# > 0)); do
  case $1 in
    --logs) (($# > 1)) || usage; logs=$(realpath --canonicalize-missing "$2"); shift ;;
    --data-dir) (($# > 1)) || usage; data=$(realpath --canonicalize-existing "$2"); shift ;;
    *) [[ $1 =~ ^[a-z0-9]+$ && " ${all_stages[*]} " == *" $1 "* ]] || usage; stages+=("$1") ;;
  esac
  shift
done
[[ -n $data || " ${stages[*]} " != *" ptb "* ]] || usage
((${#stages[@]} > 0)) || stages=("${all_stages[@]}")
cd "$(dirname "$0")/.."
logs=${logs:-$PWD/build/gpu-logs}
mkdir -p "$logs"
[[ ! -f CMakeLists.txt ]] || scripts/build.sh gyre_cuda gyre_program gyre-bench cuda_tests core_tests layers_tests
export GYRE_TEST_DEVICE=cuda GYRE_SOURCE_DIR=$PWD GYRE_SEEDS=${GYRE_SEEDS:-16} PYTHONUNBUFFERED=1

# A machine that is set up for PyTorch may have NVRTC and cuBLAS only as pip's packages.
while read -r package; do
  for folder in "$package"/{cu[0-9]*,cuda_nvrtc,cublas}/lib; do
    [[ ! -d $folder ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
  done
done < <(python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2> /dev/null)

# Runs a command, and stops it at that second of the stage. So a hang leaves time for the rest, and time that one command
# does not need goes to the next.
until_second() {
  local left=$(($1 - SECONDS)) status=0
  shift
  echo "== $stage, at ${SECONDS}s: $*"
  # timeout leaves the terminal's process group, so an interrupt must be passed on.
  timeout --kill-after 5 $((left > 1 ? left : 1)) "$@" &
  trap 'kill $!; exit 130' INT TERM
  wait $! || status=$?
  case $status in
    0) ;;
    124) echo "Failed: $stage: $* (out of time)" ;;
    *) echo "Failed: $stage: $* (status $status)" ;;
  esac
}

# Most of a test's time goes to compiling kernels, so a program's tests are shared out among processes. Each line starts
# with its process's number, and each test is named as it starts, so that the log shows which one hung.
shards=$(($(nproc) < 8 ? $(nproc) : 8))
in_shards() {
  set -o pipefail
  local shard status=0 processes=()
  for ((shard = 0; shard < shards; ++shard)); do
    (GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard "$@" 2>&1 | sed --unbuffered -E "/^(\[[-=]+\]|$)/d; s/^/$shard: /") &
    processes+=($!)
  done
  for shard in "${processes[@]}"; do wait "$shard" || status=1; done
  return $status
}

# Whether the command prints a perplexity within 2% of the first argument.
has_perplexity() {
  "${@:2}" | python3 -c 'import json, sys
found, expected = json.load(sys.stdin)["perplexity"], float(sys.argv[1])
print("perplexity", found, "against", expected)
sys.exit(not abs(found / expected - 1) <= 0.02)' "$1"
}

# timeout runs only programs, so these go through bash.
export shards
export -f in_shards has_perplexity
sharded=(bash -c 'in_shards "$@"' --)

# gyre-bench checks each result against the reference back end before it times it.
bench=(build/bin/gyre-bench --device cuda --seconds 0.2)
compare=(python3 bench/compare.py build/bin/gyre-bench --device cuda --modes train --rounds "${GYRE_ROUNDS:-1}")

stage_quick() {
  until_second 15 nvidia-smi
  until_second 240 "${sharded[@]}" build/bin/cuda_tests
  until_second 450 "${bench[@]}" --modes train
}

stage_benchmark() {
  until_second 150 "${compare[@]}" --cells lstm gru --peers torch cudnn_tf32
  until_second 450 "${compare[@]}" --cells ln_lstm peephole_lstm
}

stage_sanitizer() {
  # One test asks for too much memory on purpose.
  local sanitizer=("${sharded[@]}" env GYRE_CUDA_DEBUG=exact_memory compute-sanitizer --error-exitcode 1 --target-processes all)
  local tests=(build/bin/cuda_tests '--gtest_filter=Gpu.*:GpuLoops.*-*OutOfMemory*')
  # Each of Gyre's kernels is called "kernel". memcheck also watches cuBLAS's, for what Gyre gives them.
  until_second 170 "${sanitizer[@]}" --tool memcheck --padding 256 "${tests[@]}"
  until_second 270 "${sanitizer[@]}" --tool synccheck --kernel-name kne=kernel "${tests[@]}"
  until_second 450 "${sanitizer[@]}" --tool racecheck --kernel-name kne=kernel "${tests[@]}"
}

stage_tests() {
  until_second 450 "${sharded[@]}" build/bin/core_tests
}

stage_layers() {
  until_second 450 "${sharded[@]}" build/bin/layers_tests '--gtest_filter=CheckLayer.Every*:*PassTheChecks*:GalleryChecks.*:Zoo.Large*'
}

stage_ptb() {
  [[ -n $data ]] || { echo "ptb is left out, as there is no --data-dir"; return; }
  local where=(--device cuda --data-dir "$data")
  until_second 420 build/bin/gyre train configs/ptb.json --out build/gpu-ptb --overwrite "${where[@]}"
  # 115.0 is the CPU's, as docs/recipes.md gives it.
  until_second 450 bash -c 'has_perplexity "$@"' -- 115.0 build/bin/gyre eval build/gpu-ptb --split test "${where[@]}"
}

stage_switches() {
  # The smaller shapes need no cluster.
  until_second 120 env GYRE_CUDA_DEBUG=no_clusters "${bench[@]}" --modes train --shapes ptb large
  until_second 270 env GYRE_CUDA_DEBUG=no_persistent "${bench[@]}" --modes train
  until_second 370 "${bench[@]}" --modes infer
  until_second 450 "${bench[@]}" --modes train --shapes small
}

stage_tf32() {
  until_second 150 "${compare[@]}" --tf32 --cells lstm gru --peers torch
  until_second 450 "${compare[@]}" --tf32 --cells ln_lstm peephole_lstm
}

written=()
for stage in "${stages[@]}"; do
  written+=("$logs/$stage.log")
  { SECONDS=0; "stage_$stage"; echo "== $stage took ${SECONDS}s"; } 2>&1 | tee "$logs/$stage.log"
done
if grep --no-filename --text -E '^Failed: |^[0-9]+: \[  FAILED  \].*ms\)$' "${written[@]}" >&2; then exit 1; fi
echo "Passed: ${stages[*]}"
