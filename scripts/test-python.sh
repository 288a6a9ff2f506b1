#!/usr/bin/env bash
# Runs Python with the packages that read Gyre's exports, or with --package those that build and test Gyre's own.
# GYRE_TEST_TORCH=1 adds PyTorch to the latter, which takes 5 GB. Each environment is made once, in the user's cache folder.
# Usage: scripts/test-python.sh [--package] [ARGUMENT]...
set -euo pipefail
tests=$(dirname "$0")/../tests
name=tests requirements=("$tests/export/requirements.txt") no_deps=("$tests/export/requirements-no-deps.txt")
if [[ ${1:-} == --package ]]; then
  shift
  name=package requirements=("$tests/python/requirements.txt") no_deps=()
  [[ -z ${GYRE_TEST_TORCH:-} ]] || requirements+=("$tests/python/requirements-torch.txt")
fi
# One for each Python: the system's cannot load a Gyre that was built on conda's newer C++ library.
read -r python _ < <(command -v python3 | cksum)
environment=${XDG_CACHE_HOME:-$HOME/.cache}/gyre/python-$name-$python

install() { "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-cache-dir "$@" >&2; }

mkdir -p "$environment"
(
  flock 9
  cat "${requirements[@]}" "${no_deps[@]}" | cmp --quiet - "$environment/installed.txt" &&
    "$environment/bin/python" -c '' && exit
  python3 -m venv "$environment"
  install "${requirements[@]/#/--requirement=}"
  ((${#no_deps[@]} == 0)) || install --no-deps "${no_deps[@]/#/--requirement=}"
  cat "${requirements[@]}" "${no_deps[@]}" > "$environment/installed.txt"
) 9> "$environment/lock"
# ONNX Runtime reports usage over the network unless told not to.
export ORT_DISABLE_TELEMETRY=1
# Bytecode goes to the environment and not to the checkout, so there is no reason to compile every package at each start.
unset PYTHONDONTWRITEBYTECODE
PYTHONPYCACHEPREFIX=$environment/bytecode exec "$environment/bin/python" "$@"
