"""Has programs take turns, so that a drift in the machine's speed falls on all alike."""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts.comparison.programs import Case, Measurement, Program


@dataclass(frozen=True)
class Series:
    program: Program
    rounds: list[Measurement]

    def speeds(self) -> list[float]:
        return [each.speed for each in self.rounds]

    def speed(self) -> float:
        return statistics.median(self.speeds())

    def mebibytes(self) -> float:
        return max(each.peak_bytes for each in self.rounds) / 2**20

    def ratios_to(self, other: "Series") -> list[float]:
        return [a / b for a, b in zip(self.speeds(), other.speeds(), strict=True)]


# Every case has the same programs in the same order, and ours is the first.
Results = dict[Case, list[Series]]


def run_rounds(programs: list[Program], case: Case, rounds: int) -> list[Series]:
    every = [Series(program, []) for program in programs]
    for index in range(rounds):
        print(f"{Path(case.model).name}, {case.label()}: round {index + 1}", file=sys.stderr)
        first = index % len(every)
        for series in every[first:] + every[:first]:
            series.rounds.append(series.program.measure(case))
    return every
