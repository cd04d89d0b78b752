"""The plots: speed and memory against the length of the text, and loss against cache bytes."""

from collections.abc import Callable
from pathlib import Path

import matplotlib  # type: ignore
from matplotlib.figure import Figure  # type: ignore

from scripts.comparison.programs import Case
from scripts.comparison.rounds import Results, Series

# Lines of points, by their labels.
Lines = dict[str, list[tuple[int, float]]]
# For each policy, points of mebibytes and KL.
Curves = dict[str, list[tuple[float, float]]]


def save(figure: Figure, path: Path) -> None:
    """The same figure always gives the same bytes."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "shears"})
    figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})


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
    save(figure, path)


def plot_policies(curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for index, (name, points) in enumerate(curves.items()):
        axes.loglog(*zip(*points, strict=True), "o-", label=name, linewidth=1 if index else 3)
    sizes = [size for size, _ in next(iter(curves.values()))]
    axes.set_xticks(sizes, [f"{size:.2f}" for size in sizes])
    axes.minorticks_off()
    axes.set_xlabel("MiB of cache (the full one takes 45)")
    axes.set_ylabel("KL from the full cache")
    axes.grid(alpha=0.3)
    axes.legend()
    save(figure, path)
