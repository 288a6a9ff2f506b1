#!/usr/bin/env bash
# Makes a wheel in dist/ that holds every library that Gyre needs, for this Python and this C library or a later one.
# Usage: scripts/build-wheel.sh [-DNAME=VALUE]...
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages "${build_packages[@]}" "${python_packages[@]}"

python=$(scripts/test-python.sh --package -c 'import sys; print(sys.executable)')
plain=$(mktemp -d)
trap 'rm -rf "$plain"' EXIT
# auditwheel runs the patchelf that was installed beside it.
PATH=$(dirname "$python"):$PATH
# The compilers that CMake would choose, and not those that built Python: so ccache has what build/ was made of.
export CC=${CC:-cc} CXX=${CXX:-c++}
CMAKE_ARGS="$*" "$python" -m pip wheel --quiet --disable-pip-version-check --no-build-isolation --no-deps --wheel-dir "$plain" .
"$python" scripts/add_licences.py "$plain"/*.whl build-wheel/python/gyre/_core.*.so "${library_packages[@]}" libxbyak-dev
rm -f dist/gyre-*.whl
"$python" -m auditwheel repair --wheel-dir dist "$plain"/*.whl 2> "$plain/log" || { cat "$plain/log" >&2; exit 1; }
ls dist/gyre-*.whl
