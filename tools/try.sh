#!/usr/bin/env bash
# Installs what is missing, builds the shears program and generates text.
# Usage: tools/try.sh [arguments of shears run]
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"

program=$root/build/release/shears

build() {
  local command=(cmake --build "$root/build/release" --parallel "$(job_count)" --target shears)
  # The server is left out, unless an earlier one would fall behind the program.
  if [[ -x $program-serve ]]; then command+=(shears-serve); fi
  [[ -x $program ]] || say "Building Shears, which takes a minute or two the first time"
  configure release
  if [[ ! -x $program && -t 2 ]]; then
    "${command[@]}" </dev/null >&2 # On a terminal this is one line of progress.
  else
    quietly "${command[@]}"
  fi
}

has_prompt() {
  local argument
  for argument in "$@"; do
    case $argument in
      -p* | -f* | --prompt | --prompt=* | --file | --file=* | --binary-file*) return 0 ;;
    esac
  done
  [[ -p /dev/stdin || -S /dev/stdin || -s /dev/stdin ]]
}

# shellcheck disable=SC2119 # It needs no further packages.
install_build_packages
build
if ! has_prompt "$@"; then
  sample="Why is the sky blue?"
  say "No prompt was given (-p, -f or a pipe), so asking: $sample"
  set -- -p "$sample" "$@"
fi
exec "$program" run "$@"
