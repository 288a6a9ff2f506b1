#!/usr/bin/env bash
# Builds Gyre, trains a character model for about a minute, prints a sample and exports the weights.
# Usage: scripts/demo.sh [TEXT_FILE]     By default, the text is Debian's fortunes.
set -euo pipefail
text=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
source scripts/packages.sh

settings=()
if [[ -n $text ]]; then
  settings=(--set "data.train=$text")
  demo_packages=()
fi
install_packages "${build_packages[@]}" "${demo_packages[@]}"
scripts/build.sh gyre_program

run() {
  printf '\n$ %s\n' "$*" >&2
  "$@"
}
run build/bin/gyre train configs/fortunes.json --out runs/demo --overwrite "${settings[@]}"
run build/bin/gyre generate runs/demo --length 600 --temperature 0.7
run build/bin/gyre export runs/demo --format safetensors -o runs/demo/weights.safetensors
