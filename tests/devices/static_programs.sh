#!/usr/bin/env bash
# Runs the programs for a device with nothing but a tiny model.
# Usage: static_programs.sh BUILD QEMU READELF
set -euxo pipefail
build=$1 qemu=$(command -v "$2") readelf=$3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$build/shears" "$build/examples/generate" "$build/tests/tiny.gguf" .
bare() { env -i "$qemu" -cpu "$QEMU_CPU" "$@"; }

(($("$readelf" --program-headers shears generate | grep -c INTERP) == 0))
# Every segment can be mapped by a kernel with pages of up to 64 KiB.
alignments=$("$readelf" --program-headers --wide shears generate | awk '$1 == "LOAD" { print $NF }')
[[ $(sort -u <<<"$alignments") == 0x10000 ]]

# A device has no modules for iconv, and still reads each encoding.
ids=$(bare ./shears tokenize -m tiny.gguf -p "é €")
[[ $(printf '\xe9 \x80' | bare ./shears tokenize -m tiny.gguf) == "$ids" ]]
[[ $(printf '\xff\xfe\xe9\x00 \x00\xac\x20' | bare ./shears tokenize -m tiny.gguf) == "$ids" ]]

result=$(bare ./shears run -m tiny.gguf -p "the thing went" -c 32 -n 40 -t 2 --ignore-eos --json)
[[ $result == *'"generated_tokens":40,"evicted":'[1-9]*"\"kernels\":\"$SHEARS_EXPECTED_KERNELS\""* ]]
[[ -n $(bare ./generate tiny.gguf "the thing went" | tr -d '\0') ]]

for command in pull "run -p hi"; do
  status=0
  # shellcheck disable=SC2086 # It is several words.
  message=$(bare ./shears $command 2>&1) || status=$?
  [[ $status == 1 && $message == *"leaves out downloads"*"shears pull"* ]]
done
