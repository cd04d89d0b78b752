#!/usr/bin/env bash
# Holds the programs for a device to their sizes. Usage: static_sizes.sh BUILD...
set -euo pipefail

status=0
# check PROGRAM MAX_BYTES
check() {
  local bytes
  bytes=$(stat -c %s "$1")
  echo "$1 has $bytes bytes, and may have $2"
  ((bytes <= $2)) || { echo "FAILED: $1 is too large" && status=1; }
}

for build in "$@"; do
  check "$build/shears" 6000000
  check "$build/examples/generate" 2500000
done
exit $status
