"""The plot of speed and memory against the length of the text."""

from collections.abc import Callable
from pathlib import Path

import matplotlib  # type: ignore
from matplotlib.figure import Figure  # type: ignore

from scripts.comparison.programs import Case
from scripts.comparison.rounds import Results, Series

# Lines of points, by their labels.
Lines = dict[str, list[tuple[int, float]]]


def lines_of(results: Results, cases: list[Case], value: Callable[[Series], float]) -> Lines:
    lines: Lines = {}
    for case in sorted(cases, key=lambda case: case.depth + case.prompt):
        for series in results[case]:
            point = (case.depth + case.prompt, value(series))
            lines.setdefault(series.program.name, []).append(point)
    return lines


def panels_of(results: Results, model: str) -> dict[tuple[str, str], Lines]:
    """Memory is that of prompts, since a benchmark at a depth may keep a copy of its cache."""
    cases = [case for case in results if case.model == model]
    generated = max(case.generated for case in cases)
    decodes = [case for case in cases if case.generated == generated > 0]
    prompts = [case for case in cases if case.prompt and not case.depth]
    panels = {
        ("Depth", "Tokens decoded a second"): lines_of(results, decodes, Series.speed),
        ("Prompt", "Tokens read a second"): lines_of(results, prompts, Series.speed),
        ("Prompt", "Peak resident MiB"): lines_of(results, prompts, Series.mebibytes),
    }
    return {labels: lines for labels, lines in panels.items() if lines}


def plot(results: Results, path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "shears"})
    models = {case.model: panels_of(results, case.model) for case in results}
    columns = max(1, *map(len, models.values()))
    figure = Figure(figsize=(3.4 * columns, 3 * len(models)), layout="constrained")
    grid = figure.subplots(len(models), columns, squeeze=False)
    for row, (model, panels) in zip(grid, models.items(), strict=True):
        for axes, ((across, up), lines) in zip(row, panels.items(), strict=False):
            for name, points in lines.items():
                axes.plot(*zip(*points, strict=True), "o-", label=name)
            axes.set(xlabel=f"{across}, in tokens", ylabel=up, ylim=(0, None))
            axes.set_title(Path(model).stem, parse_math=False)
            axes.grid(alpha=0.3)
    grid[0][0].legend()
    figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})
