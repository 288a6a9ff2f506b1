#!/usr/bin/env bash
# Checks that Gyre configures without the programs of its tests.
# Builds examples/custom_layer outside the checkout, against an installed Gyre and against a git URL, and trains it.
# Then it makes the Debian package, and runs its program.
# It needs the build/ that scripts/build.sh makes. Without ccache, it compiles all of Gyre again.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
cp -r examples/custom_layer "$work/example"
cd "$work"

fail() {
  echo "test-package: $1" >&2
  exit 1
}

# The marked numbers of the sample are 0.2 and 0.4. The installed program has never heard of the cell.
expect_trained() {
  local output
  output=$(prefix/bin/gyre predict "$1" example/sample.jsonl --threads 1)
  [[ $output =~ \[0\.[56][0-9]*\] ]] || fail "$1 predicts $output, not about 0.6"
}

# The demo installs only what the build needs, so configuring must do without the programs of the tests.
mkdir -p few_programs/bin
ln -s "$(which cc)" "$(which c++)" "$(which ninja)" "$(which pkg-config)" few_programs/bin
cmake -S "$root" -B minimal -G Ninja --log-level=WARNING -DCMAKE_FIND_ROOT_PATH="$work/few_programs" \
  -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY

cmake --install "$root/build" --prefix moved >/dev/null
mv moved prefix
cmake -S example -B installed -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build installed --parallel "$jobs"
installed/check_cells
prefix/bin/gyre check example/config.json 2>/dev/null && fail "the cell is known without its plugin"
prefix/bin/gyre train example/config.json --plugin installed/libmy_cells.so --out by_plugin --threads 1 --quiet
expect_trained by_plugin

mkdir inference
cat >inference/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(inference LANGUAGES CXX)
find_package(gyre 0.1 REQUIRED)
add_executable(load load.cpp)
target_link_libraries(load PRIVATE gyre::inference)
CMAKE
cat >inference/load.cpp <<'CPP'
#include <gyre/inference.hpp>
int main(int, char** argv) { gyre::Model::load(argv[1]); }
CPP
cmake -S inference -B inference/build -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build inference/build
inference/build/load by_plugin
[[ $(ldd inference/build/load) =~ libgyre_(layers|data|exchange|train) ]] && fail "gyre::inference links too much"

cpack --config "$root/build/CPackConfig.cmake" -B packages >/dev/null
needs=$(dpkg-deb --field packages/gyre_*.deb Depends)
[[ $needs == *libopenblas* && $needs != *mpi* ]] || fail "the Debian package depends on $needs"
dpkg-deb --extract packages/gyre_*.deb unpacked
unpacked/usr/bin/gyre check unpacked/usr/share/doc/gyre/configs/adding.json >/dev/null

mkdir repository
cp -r "$root"/{CMakeLists.txt,apps,cmake,include,src,tests} repository
git -C repository init --quiet --initial-branch main
git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.com commit --quiet --message "The working tree"
settings=(-G Ninja --log-level=WARNING -DGYRE_GIT_URL="file://$work/repository" -DFETCHCONTENT_BASE_DIR="$work/fetched"
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
  "-D$(grep '^GYRE_WARNINGS_AS_ERRORS:' "$root/build/CMakeCache.txt")")
command -v ccache >/dev/null && settings+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
# The first run clones. The second puts the build folder where build/ is in a checkout, so that ccache sees the same
# relative paths and compiles nothing again.
cmake -S example -B cloning "${settings[@]}"
build=fetched/gyre-src/build
cmake -S example -B "$build" "${settings[@]}"
CCACHE_BASEDIR=$work/fetched/gyre-src cmake --build "$build" --parallel "$jobs" | tail -n 20
[[ -z $(find fetched/gyre-build -type f -executable ! -name '*.so') ]] || fail "FetchContent built programs or tests"
"$build/my_gyre" train example/config.json --out by_main --threads 1 --quiet
expect_trained by_main
echo "test-package: passed"
