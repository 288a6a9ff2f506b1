#!/usr/bin/env bash
# Runs Python with the packages that read Gyre's exports. Their environment is made once, in the user's cache folder.
# Usage: scripts/test-python.sh [ARGUMENT]...
set -euo pipefail
requirements=$(dirname "$0")/../tests/export/requirements.txt
# One for each Python: the system's cannot load a Gyre that was built on conda's newer C++ library.
read -r python _ < <(command -v python3 | cksum)
environment=${XDG_CACHE_HOME:-$HOME/.cache}/gyre/python-tests-$python

mkdir -p "$environment"
(
  flock 9
  cmp --quiet "$requirements" "$environment/requirements.txt" && "$environment/bin/python" -c '' && exit
  python3 -m venv "$environment"
  "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$requirements"
  cp "$requirements" "$environment/requirements.txt"
) 9> "$environment/lock"
PYTHONPYCACHEPREFIX=$environment/bytecode exec "$environment/bin/python" "$@"
