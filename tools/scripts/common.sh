# What the scripts share: the packages that a build needs, and a way to install the missing ones.
# shellcheck shell=bash

root=$(realpath "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../..")

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

on_x86() { [[ $(uname -m) == x86_64 ]]; }

# Runs a command with no input, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  say "$output"
  return 1
}

# One job a CPU, as long as each has 1 GiB to compile in.
job_count() {
  awk -v cpus="$(nproc)" '/^MemAvailable:/ { fit = int($2 / (1024 * 1024)) }
    END { print (fit < 1 ? 1 : fit < cpus ? fit : cpus) }' /proc/meminfo
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# "a|b" is satisfied by either package. A name without an architecture means this machine's.
is_installed() {
  local choices native
  IFS='|' read -ra choices <<<"$1"
  native=$(dpkg --print-architecture)
  [[ $1 != *:* ]] || native=${1#*:}
  dpkg-query -W -f '${db:Status-Abbrev}${Architecture}\n' "${choices[@]}" 2>/dev/null |
    grep -E "^[ih]i ($native|all)$" >/dev/null
}

# Installs those of the Debian packages that are missing, never removing another. It reads no
# standard input and writes no standard output.
install_packages() {
  if ! have apt-get || ! have dpkg-query; then
    say "note: there is no apt here. Install the equivalents of these Debian packages: ${*%%|*}"
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("${package%%|*}")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || have sudo ||
    die "packages are missing, and so is sudo. As root, run: apt-get install ${missing[*]}"

  say "Installing ${missing[*]}"
  for package in "${missing[@]}"; do
    [[ $package != *:* ]] || as_root dpkg --add-architecture "${package#*:}"
  done
  # One broken source fails the update, yet the others may still hold all that we need.
  quietly as_root apt-get update || true
  quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-remove \
    --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" ||
    die "cannot install: ${missing[*]}"
}

# Installs what the release preset needs, and any further packages given.
install_build_packages() {
  local packages=(
    ca-certificates cmake g++ ninja-build
    libcli11-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libedit-dev libhttp-parser-dev
    libpcre2-dev libssl-dev libutf8proc-dev libxsimd-dev nlohmann-json3-dev pkg-config python3
  )
  if on_x86; then packages+=(libdnnl-dev); fi
  install_packages "${packages[@]}" "$@"
}

# The same for the tests, and the compiler, libraries and symbolizer of the sanitize preset.
install_test_packages() {
  install_build_packages doctest-dev libcpp-httplib-dev \
    clang-14 libclang-rt-14-dev libomp-14-dev lld-14 llvm-14 "$@"
}

# Prints why the libraries of a Debian architecture cannot be installed here, if they cannot.
why_no_libraries_for() {
  if ! have dpkg-query; then
    echo "it needs Debian's cross compiler and $1 packages"
  elif grep -qsE '^ID(_LIKE)?=.*ubuntu' /etc/os-release && on_x86 &&
    ! apt-cache show "libpcre2-dev:$1" 2>/dev/null | grep -q .; then
    echo "Ubuntu keeps $1 packages in its ports archive; add that source and that architecture," \
      "and run apt-get update"
  fi
}

# install_cross_packages TRIPLE ARCHITECTURE [PACKAGE...]
install_cross_packages() {
  local reason compiler=g++-$1
  reason=$(why_no_libraries_for "$2")
  [[ -z $reason ]] || die "cannot build for $2: $reason"
  [[ $(dpkg --print-architecture) != "$2" ]] || compiler=g++
  install_packages cmake ninja-build libcli11-dev libxsimd-dev nlohmann-json3-dev "$compiler" \
    "libpcre2-dev:$2" "libutf8proc-dev:$2" "${@:3}"
}

# install_python_package NAME VERSION PREFIX [FLAG OF micromamba...], for what Debian 12 lacks. It
# comes from conda-forge if there is a micromamba, and else from PyPI.
install_python_package() {
  local name=$1 version=$2 prefix=$3
  [[ ! -f $prefix/installed-$version ]] || return 0
  say "Installing $name $version in $prefix"
  rm -rf "$prefix"
  if ! have micromamba || ! quietly micromamba create --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "${@:4}" "$name=$version"; then
    install_packages python3-venv
    quietly python3 -m venv --clear "$prefix"
    quietly "$prefix/bin/pip" install --only-binary :all: "$name==$version"
  fi
  touch "$prefix/installed-$version"
}

# install_python_environment PREFIX NAME==VERSION... makes one environment of them all, from PyPI. It
# compiles no bytecode, which would take longer than the tests that use it.
install_python_environment() {
  local prefix=$1
  shift
  [[ ! -f $prefix/installed || $(<"$prefix/installed") != "$*" ]] || return 0
  say "Installing $* in $prefix"
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  quietly python3 -m venv --clear "$prefix"
  quietly "$prefix/bin/pip" install --prefer-binary --no-compile "$@"
  echo "$*" >"$prefix/installed"
}

# Configures a preset, wherever the caller is.
configure() { quietly cmake -S "$root" --preset "$1"; }

# build_preset PRESET TARGET... configures and builds, and prints only a failure.
build_preset() {
  configure "$1"
  quietly cmake --build --preset "$1" --target "${@:2}" --parallel "$(job_count)"
}

# list_skips PRESET reads ctest's log, and prints the reasons that tests gave for skipping. A test
# prints "SKIPPED: reason", and Python's unittest ends a line with "skipped 'reason'".
list_skips() {
  awk -v preset="$1" '/^[0-9]+\/[0-9]+ Test: / { test = $3 }
    sub(/^SKIPPED: /, "") || (sub(/^(.* \.\.\. )?skipped [\047"]/, "") && sub(/.$/, "")) {
      if (!listed[test, $0]++) print test " (" preset "): " $0
    }'
}
