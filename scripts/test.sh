#!/usr/bin/env bash
# Installs the Debian packages that are missing, builds, and runs every test.
# Usage: scripts/test.sh [-DNAME=VALUE]...
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

install_packages "${build_packages[@]}" "${test_packages[@]}"
python=$(scripts/test-python.sh --package -c 'import sys; print(sys.executable)')
scripts/build.sh -DGYRE_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python" "$@"
ctest --test-dir build --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure --no-tests=error
