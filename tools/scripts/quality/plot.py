"""The plot of loss against the bytes of the cache."""

from pathlib import Path

import matplotlib  # type: ignore
from matplotlib.figure import Figure  # type: ignore

# For each policy, points of mebibytes and KL.
Curves = dict[str, list[tuple[float, float]]]


def plot_policies(curves: Curves, path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "shears"})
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
    figure.savefig(path, metadata={"Date": None, "Creator": None})
