#!/usr/bin/env bash
# Installs what is missing, then builds the fuzzer and runs it on the targets, one to a CPU.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"
cd "$root"

targets=(calls convert gguf profile schema state template text)
fuzzer=build/sanitize/tests/fuzz/fuzzer
work=build/fuzz
usage="Usage: tools/fuzz.sh [SECONDS] [TARGET...]
  SECONDS  For each target (default: 60)
  TARGET   Any of: ${targets[*]} (default: all)
Each goes on from its corpus in $work."

seconds=60
if [[ ${1-} =~ ^[1-9][0-9]*$ ]]; then seconds=$1 && shift; fi
for target in "$@"; do
  [[ $target != -h && $target != --help ]] || { echo "$usage" && exit; }
  [[ " ${targets[*]} " == *" $target "* ]] || { say "$usage" && exit 2; }
done
(($# == 0)) || targets=("$@")

# shellcheck disable=SC2119 # It needs no further packages.
install_test_packages
build_preset sanitize fuzzer

# Three targets write and sync files for every input.
if [[ -w /dev/shm ]]; then export TMPDIR=/dev/shm; fi

fuzz() {
  local log=$work/$1.log
  mkdir -p "$work/$1"
  if ! "$fuzzer" "$1" -max_total_time="$seconds" -entropic_scale_per_exec_time=1 \
    -artifact_prefix="$work/$1-" "$work/$1" >"$log" 2>&1; then
    tail -n 60 "$log" >&2
    die "$1 has a finding. To repeat it, run: $fuzzer $1 FILE"
  fi
  echo "$1: $(grep -a DONE "$log")"
}

export -f fuzz die say
export fuzzer work seconds
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "$(job_count)" bash -c 'fuzz "$0"'
