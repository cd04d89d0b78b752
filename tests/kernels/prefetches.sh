#!/usr/bin/env bash
# Fails unless the vector kernels that stream memory still prefetch. A compiler may drop a prefetch,
# which changes no result and costs decoding a third of its speed.
# Usage: prefetches.sh OBJDUMP OBJECT...
set -euo pipefail

"$1" --disassemble --demangle --no-show-raw-insn "${@:2}" | awk '
  /^[0-9a-f]+ </ {
    name = $0
    streams = /^[0-9a-f]+ <[a-z]+ shears::simd::(multiply_(one|few|many|floats)|score|weighted_sum|peak_read)</ && !/\.cold/
    # With several tokens, the arithmetic leaves time enough for one kind of prefetch.
    if (streams) { soon[name]; later[name] = /multiply_(few|many)</; ++kernels }
  }
  streams && /prefetcht0|pldl1keep|pld\t/ { ++soon[name] }
  streams && /prefetcht1|pldl2keep|pld\t/ { ++later[name] }
  END {
    for (name in soon) if (!soon[name] || !later[name]) { print "A prefetch is gone from " name; ++faults }
    print kernels + 0 " kernels stream memory"
    exit (faults > 0 || kernels == 0)
  }'
