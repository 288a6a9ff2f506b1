#!/usr/bin/env bash
# Makes the wheel, installs it in a new environment outside the checkout, and runs tests/python/check_wheel.py there.
# It needs the build/ that scripts/build.sh makes. Without ccache, it compiles all of Gyre again.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

wheel=$(scripts/build-wheel.sh "-D$(grep '^GYRE_WARNINGS_AS_ERRORS:' build/CMakeCache.txt)")
cp tests/python/check_wheel.py "$work"
cd "$work"
python3 -m venv environment
install() { environment/bin/pip install --quiet --disable-pip-version-check --no-compile "$@"; }
install "$root/$wheel" --constraint "$root/tests/python/requirements.txt"
environment/bin/python check_wheel.py alone
install pandas --constraint "$root/tests/python/requirements.txt"
environment/bin/python check_wheel.py frames "$root/build/bin/gyre"
echo "test-wheel: passed"
