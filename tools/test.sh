#!/usr/bin/env bash
# Installs what is missing, then builds and runs the tests and the checks of tools/lint.sh.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"
cd "$root"

usage="Usage: tools/test.sh [--full]
  --full  Also run the tests labelled 'full', and the other ARM builds, and fuzz for longer"

full=false
case $* in
  '') ;;
  --full) full=true ;;
  -h | --help) echo "$usage" && exit ;;
  *) say "$usage" && exit 2 ;;
esac

skipped=()

heading() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# A skipped test prints "SKIPPED: reason", which ctest keeps only in its log.
note_skipped_tests() {
  mapfile -t -O "${#skipped[@]}" skipped < <(
    awk -v preset="$1" '/^[0-9]+\/[0-9]+ Test: / { test = $3 }
      sub(/^SKIPPED: /, "") { print test " (" preset "): " $0 }' \
      "build/$1/Testing/Temporary/LastTest.log"
  )
}

# build_preset PRESET [arguments of cmake --build]
build_preset() {
  heading "Building $1"
  configure "$1"
  quietly cmake --build --preset "$@" --parallel "$(job_count)"
}

# run_preset PRESET TARGET [arguments of ctest]
run_preset() {
  local preset=$1
  build_preset "$preset" --target "$2"
  shift 2
  heading "Testing $preset"
  ctest --preset "$preset" --no-tests=error --parallel "$(job_count)" "$@"
  note_skipped_tests "$preset"
}

# can_cross_build PRESET ARCHITECTURE installs what it needs, or notes why it is skipped.
can_cross_build() {
  local reason="it is made only on x86-64 hosts"
  if on_x86; then reason=$(why_no_libraries_for "$2"); fi
  if [[ -n $reason ]]; then
    skipped+=("the $1 build: $reason")
    return 1
  fi
  quietly toolchains/install.sh "$1" || die "cannot install what $1 needs"
}

selection=(--label-exclude '^full$')
cross_target=emulated_tests
if $full; then
  selection=()
  cross_target=all
else
  skipped+=("slow tests, armv7 and longer fuzzing: use --full")
fi

install_test_packages dpkg-dev file man-db python3-jsonschema qemu-user zsh
install_python_package openai 2.29.0 "$root/build/openai"
if $full; then install_packages git llvm-19; fi

run_preset test all "${selection[@]}"
run_preset sanitize all "${selection[@]}"
if can_cross_build aarch64 arm64; then
  run_preset aarch64-test "$cross_target" "${selection[@]}"
fi
if $full; then
  if can_cross_build armv7 armhf; then run_preset armv7-test all; fi
  if can_cross_build arm64 arm64; then build_preset arm64 --target package; fi
  heading Fuzzing
  tools/fuzz.sh
fi

heading Lint
tools/lint.sh

heading "All passed"
if ((${#skipped[@]} > 0)); then printf 'Skipped: %s\n' "${skipped[@]}"; fi
