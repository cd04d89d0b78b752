#!/usr/bin/env python3
"""Runs the inner loops of the aarch64 kernels through llvm-mca's models of ARM cores.

It prints each loop's multiplications as a share of what the model allows for that instruction
alone, and fails if a prompt's product is below its target or spills a register. These are models
of pipelines, with every load in the nearest cache, and not measurements.

One product is known to miss its target. It is reported as such, and fails if it falls further.

It needs Debian's llvm-19, and the preset aarch64 built.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ITERATIONS = 200


class Unit(NamedTuple):
    """The instructions that a loop exists for."""

    pattern: str
    sample: str  # With a place for its destination's number.


MULTIPLY = Unit(r"smull|smlal", "smlal v{}.8h, v30.8b, v31.8b")
DOT = Unit(r"sdot", "sdot v{}.4s, v30.16b, v31.4b[0]")
MATRIX = Unit(r"smmla", "smmla v{}.4s, v30.16b, v31.16b")
FMA = Unit(r"fmla", "fmla v{}.4s, v30.4s, v31.s[0]")


class Core(NamedTuple):
    name: str
    kernels: str
    unit: Unit
    target: float = 0  # For prompts.


CORES = [
    Core("cortex-a53", "neon", MULTIPLY, 0.5),
    Core("cortex-a55", "dotprod", DOT),
    Core("neoverse-n1", "dotprod", DOT, 0.55),
    Core("neoverse-v2", "i8mm", MATRIX),
]

# The target is not met here, for the reason in docs/arm.md. This is the least that was reached.
KNOWN_MISSES = {("cortex-a53", "Q8_0"): 0.39}

# Patterns for the functions' names. Codes of all widths share one product, except in plain NEON.
PROMPTS = {
    "Q8_0": r"multiply_groups<.*(TiledDot<8>|LaneDot|MatrixDot), 32ul, 0, false>",
    "Q4_0": r"multiply_groups<.*(TiledDot<4>|LaneDot|MatrixDot), 32ul, 0, false>",
}
DECODING = {"Q8_0": r"multiply_one<.*BlockQ8>", "Q4_0": r"multiply_one<.*BlockQ4>"}
ATTENTION = {
    "scores": r"simd::score<.*signed char>",
    "values": r"simd::weighted_sum<.*signed char>",
}

Loop = list[str]


def output_of(*command: str, text: str = "") -> str:
    try:
        return subprocess.run(
            command, input=text, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


def innermost_loops(function: str) -> Iterator[Loop]:
    """Each runs from the target of a backward branch to that branch, with no other between."""
    lines = re.findall(r"^ *([0-9a-f]+):\s+([^<\n/]+)", function, re.MULTILINE)
    places = {int(address, 16): index for index, (address, _) in enumerate(lines)}
    last_branch = -1
    for end, (_, line) in enumerate(lines):
        if branch := re.match(r"(b\b|[ct]bn?z).*0x([0-9a-f]+)", line):
            start = places.get(int(branch[2], 16), end)
            if last_branch < start < end:
                yield [each for _, each in lines[start:end]] + [line.replace(f"0x{branch[2]}", ".")]
            last_branch = end


def count(loop: Loop, pattern: str) -> int:
    return sum(1 for line in loop if re.search(pattern, line))


class Modeller:
    def __init__(self, build: Path, suffix: str) -> None:
        self.objects = build / "kernels/CMakeFiles/shears_isa.dir/isa"
        self.suffix = suffix

    def widest_loop(self, kernels: str, name: str, unit: Unit) -> Loop:
        flags = ["--disassemble", "--demangle", "--no-show-raw-insn", "--mattr=+all"]
        listing = output_of(f"llvm-objdump{self.suffix}", *flags, f"{self.objects}/{kernels}.cpp.o")
        functions = [each for each in listing.split("\n\n") if re.match(f".*{name}", each)]
        loops = [loop for function in functions for loop in innermost_loops(function)]
        widest: Loop = max(loops, key=lambda loop: count(loop, unit.pattern), default=[])
        if not count(widest, unit.pattern):
            sys.exit(f"error: the {kernels} kernels have no loop of {unit.pattern} in {name}")
        return widest

    def rate(self, core: Core, loop: Loop, unit: Unit) -> float:
        flags = ["-mtriple=aarch64", f"-mcpu={core.name}", f"-iterations={ITERATIONS}"]
        report = output_of(f"llvm-mca{self.suffix}", *flags, text="\n".join(loop))
        cycles = int(re.findall(r"Total Cycles: +(\d+)", report)[0])
        return count(loop, unit.pattern) * ITERATIONS / cycles

    def model(self, core: Core, kernels: str, name: str, unit: Unit) -> tuple[float, int]:
        """Gives the share of the peak, and how many instructions use the stack."""
        loop = self.widest_loop(kernels, name, unit)
        peak = self.rate(core, [unit.sample.format(i % 24) for i in range(240)], unit)
        return self.rate(core, loop, unit) / peak, count(loop, r"\bsp\b")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build/aarch64")
    parser.add_argument("--llvm", default="-19", help="what ends its programs' names")
    options = parser.parse_args()
    modeller = Modeller(options.build, options.llvm)

    groups = {"Prompt": PROMPTS, "Decoding": DECODING, "Attention": ATTENTION}
    titles = [f"{group}, {case}" for group, cases in groups.items() for case in cases]
    print("| Core | Kernels |", " | ".join(titles), "|\n" + "|---" * (2 + len(titles)) + "|")
    faults, misses = [], []
    for core in CORES:
        for_few = "dotprod" if core.kernels == "i8mm" else core.kernels
        jobs = [(core.kernels, name, core.unit) for name in PROMPTS.values()]
        jobs += [
            (for_few, name, MULTIPLY if for_few == "neon" else DOT) for name in DECODING.values()
        ]
        jobs += [("neon", name, FMA) for name in ATTENTION.values()]
        results = [modeller.model(core, *job) for job in jobs]
        cells = [f"{share:.0%}" for share, _ in results]
        print(f"| {core.name} | `{core.kernels}` |", " | ".join(cells), "|")
        for case, (share, spills) in zip(PROMPTS, results, strict=False):
            result = f"{case} on {core.name} has {share:.1%} for a target of {core.target:.0%}"
            if share < KNOWN_MISSES.get((core.name, case), core.target) or spills:
                faults.append(f"{result}, and {spills} spills")
            elif share < core.target:
                misses.append(result)
    for miss in misses:
        print(f"\nMissed: {miss}")
    if faults:
        sys.exit("error: " + "; ".join(faults))


if __name__ == "__main__":
    main()
