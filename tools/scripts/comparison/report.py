"""The results as Markdown."""

import platform
import re
import statistics
from collections.abc import Iterable
from pathlib import Path

from scripts.comparison.programs import Case, Program
from scripts.comparison.rounds import Results, Series


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    found = re.search(r"^(?:model name|Model)\s*: (.+)$", text, re.MULTILINE)
    return found[1] if found else platform.machine()


def summary(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def ratio_heads(programs: list[Program]) -> list[str]:
    return [f"{programs[0].name} / {peer.name}" for peer in programs[1:]]


def naming(case: Case) -> list[str]:
    return [Path(case.model).name, case.label()]


def speeds(programs: list[Program], results: Results) -> str:
    rows = []
    for case, every in results.items():
        ours, *peers = every
        shares = [each.share for each in ours.rounds if each.share is not None]
        row = [*naming(case), *(summary(series.speeds(), 1) for series in every)]
        row += [summary(ours.ratios_to(peer), 2) for peer in peers]
        rows.append([*row, f"{statistics.median(shares):.0%}" if shares else ""])
    names = [program.name for program in programs]
    return table(["Model", "Case", *names, *ratio_heads(programs), "Of the limit"], rows)


def means(programs: list[Program], results: Results) -> str:
    by_label: dict[str, list[list[Series]]] = {}
    for case, every in results.items():
        by_label.setdefault(case.label(), []).append(every)
    rows = []
    for label, models in by_label.items():
        row = [label]
        for peer in range(1, len(programs)):
            ratios = [statistics.median(every[0].ratios_to(every[peer])) for every in models]
            row.append(f"{statistics.geometric_mean(ratios):.2f} (worst {min(ratios):.2f})")
        rows.append(row)
    return table(["Case", *ratio_heads(programs)], rows)


def memory(programs: list[Program], results: Results) -> str:
    def cell(series: Series, untuned: Program) -> str:
        found = " ".join(series.program.words[len(untuned.words) :])
        return f"{series.mebibytes():.0f}" + (f" (`{found}`)" if found else "")

    rows = [[*naming(case), *map(cell, every, programs)] for case, every in results.items()]
    return table(["Model", "Case", *(program.name for program in programs)], rows)


def tables(programs: list[Program], results: Results) -> list[str]:
    parts = [
        "Tokens a second, and their ratio within a round, as median (lowest to highest):",
        speeds(programs, results),
    ]
    if len({case.model for case in results}) > 1:
        parts += ["The geometric mean of the models' ratios:", means(programs, results)]
    caveat = " (at a depth, a benchmark may hold its cache twice)" * any(c.depth for c in results)
    return [
        *parts,
        f"Peak resident MiB{caveat}, and any settings found:",
        memory(programs, results),
    ]
