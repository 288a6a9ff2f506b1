#!/usr/bin/env bash
# Runs Python with the packages that read Gyre's exports. Their environment is made once, in the user's cache folder.
# Usage: scripts/test-python.sh [ARGUMENT]...
set -euo pipefail
requirements=$(dirname "$0")/../tests/export/requirements.txt
no_deps=$(dirname "$0")/../tests/export/requirements-no-deps.txt
# One for each Python: the system's cannot load a Gyre that was built on conda's newer C++ library.
read -r python _ < <(command -v python3 | cksum)
environment=${XDG_CACHE_HOME:-$HOME/.cache}/gyre/python-tests-$python

install() { "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"; }

mkdir -p "$environment"
(
  flock 9
  cat "$requirements" "$no_deps" | cmp --quiet - "$environment/installed.txt" && "$environment/bin/python" -c '' && exit
  python3 -m venv "$environment"
  install --requirement "$requirements"
  install --no-deps --requirement "$no_deps"
  cat "$requirements" "$no_deps" > "$environment/installed.txt"
) 9> "$environment/lock"
# ONNX Runtime reports usage over the network unless told not to.
export ORT_DISABLE_TELEMETRY=1
PYTHONPYCACHEPREFIX=$environment/bytecode exec "$environment/bin/python" "$@"
