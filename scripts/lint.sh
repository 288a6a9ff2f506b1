#!/usr/bin/env bash
# Checks the format of all C++ and Python, and runs clang-tidy, ruff and mypy.
# Usage: scripts/lint.sh [PATH]...     By default, the whole tree. It needs the build/ that scripts/build.sh makes.
set -euo pipefail
paths=()
for path; do paths+=("$(realpath "$path")"); done
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages "${lint_packages[@]}"

files() { git ls-files --cached --others --exclude-standard -- "${paths[@]}" | grep -E "$1" || true; }
mapfile -t cpp < <(files '\.(cpp|hpp|h|cuh)$')
mapfile -t sources < <(files '\.cpp$')
mapfile -t python < <(files '\.pyi?$')
mapfile -t typed_python < <(files '\.pyi?$' | grep -v '^tests/')
# The bindings can be parsed only with the flags of a build that has them.
if ! grep -qs python/bindings build/python/CMakeFiles/gyre_python.dir/Unity/*.cxx; then
  mapfile -t sources < <(files '\.cpp$' | grep -v '^python/')
  [[ -z $(files '^python/.*\.cpp$') ]] || echo "lint: python/bindings is left out; scripts/test.sh builds it" >&2
fi
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gyre
status=0

if ((${#python[@]} > 0)); then
  tools=$cache/python-tools
  [[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check --requirement scripts/lint-requirements.txt
  "$tools/bin/ruff" format --quiet --check "${python[@]}" || status=1
  "$tools/bin/ruff" check --quiet "${python[@]}" || status=1
  ((${#typed_python[@]} == 0)) || "$tools/bin/mypy" "${typed_python[@]}" || status=1
fi
((${#cpp[@]} == 0)) || clang-format-19 --dry-run --Werror "${cpp[@]}" || status=1
((${#sources[@]} == 0)) || python3 scripts/tidy.py --cache "$cache/tidy" "${sources[@]}" || status=1
exit $status
