# shellcheck shell=bash disable=SC2034
# The packages of Debian and Ubuntu that tools/dev needs, and how it installs them.
# 'A|B' stands for the first of the two that the system offers.
build_packages=(
  g++ cmake ninja-build ccache mold pkg-config capnproto libcapnp-dev libcaf-dev libcli11-dev
  libfmt-dev libhwy-dev libjpeg-dev libpng-dev librandom123-dev libspdlog-dev
  libxxhash-dev libyaml-cpp-dev nlohmann-json3-dev 'libboost1.81-dev|libboost-dev' libcpp-httplib-dev
  libarchive-dev libcurl4-openssl-dev libisal-dev libprotozero-dev libpugixml-dev libsimdjson-dev
  libkissfft-dev libsndfile1-dev libsoxr-dev libtiff-dev libwebp-dev libgif-dev libutf8proc-dev
  zlib1g-dev libthrift-dev libsnappy-dev libzstd-dev liblz4-dev libbrotli-dev libavformat-dev
  libogg-dev libvorbis-dev libssl-dev ca-certificates
)
python_packages=(python3-dev python3-venv python3-numpy)
test_packages=(
  libgtest-dev libgmock-dev python3-pytest python3-pil python3-numpy python3-soundfile graphviz
  openssl ffmpeg python3-yaml
)
wheel_packages=(python3 dpkg-dev cmake ninja-build meson make nasm perl pkg-config xz-utils patch)
# Before release 22, clang-tidy spends most of its time in system headers.
lint_packages=(git clang-format-16 clang-tidy-22 libclang-rt-22-dev shellcheck)

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# If apt knows none of them, the first, which apt-get then names in its error.
first_offered() {
  local name
  for name in ${1//|/ }; do
    if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [^\(] ]]; then
      echo "$name"
      return
    fi
  done
  echo "${1%%|*}"
}

refuse_system() {
  echo "tools/dev: $1." >&2
  echo "It builds on Debian 12 and 13, and on Ubuntu 24.04 with its universe packages." >&2
  echo "Elsewhere, use a wheel: see docs/installing.md." >&2
  exit 1
}

install() {
  local missing=() chosen=() package as_root=()
  command -v apt-get >/dev/null || refuse_system "this system has no apt-get"
  for package in "$@"; do
    is_installed "${package%%|*}" && continue
    [[ $package == *'|'* ]] && is_installed "$(first_offered "$package")" && continue
    missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  for package in "${missing[@]}"; do
    [[ $package != *'|'* ]] || package=$(first_offered "$package")
    chosen+=("$package")
  done
  echo "Installing with apt-get: ${chosen[*]}"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${chosen[@]}" >/dev/null ||
    refuse_system "apt-get has failed"
}
