# Sourced by the other scripts: the Debian packages that Gyre needs, and how they are installed.

library_packages=(libarmadillo-dev libopenblas-dev libspdlog-dev nlohmann-json3-dev libhwy-dev libcli11-dev zlib1g-dev
                  libicu-dev libgtest-dev libsndfile1-dev libonnx-dev libprotobuf-dev libzip-dev
                  libhowardhinnant-date-dev)
build_packages=(g++ cmake ninja-build pkg-config "${library_packages[@]}")
# Only x86 needs an assembler for generated code.
[[ $(uname -m) != x86_64 ]] || build_packages+=(libxbyak-dev)
python_packages=(python3-venv python3-dev)
test_packages=(git "${python_packages[@]}" libopenmpi-dev openmpi-bin clang-19 libnewlib-dev dpkg-dev file graphviz
               make gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm)
sanitizer_packages=(clang-19 libclang-rt-19-dev python3)
arm_packages=(g++-aarch64-linux-gnu qemu-user cmake ninja-build pkg-config)
demo_packages=(fortunes fortunes-min)
lint_packages=(git python3-venv clang-format-19 clang-tidy-19)

# Installs those of its arguments that are missing. Without apt it only names them.
install_packages() {
  if ! command -v apt-get > /dev/null; then
    echo "This system has no apt, so nothing is installed. Gyre needs its equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2> /dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo > /dev/null; then
      echo "As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
