"""Reports as a chart, with a panel for each device."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmark.record import Report, latest

# A bar's colour, and the contestants whose best it shows.
BARS = {
    "kernweld": ("#d9480f", ["kernweld"]),
    "kernweld, not optimized": ("#f5b895", ["no-optimize"]),
    "PyTorch, at its best": ("#364f6b", ["torch", "torch-compile", "torch-tuned", "torch-fused"]),
    "JAX": ("#8fa9c4", ["jax", "jax-unroll"]),
}
THICKNESS = 0.8 / len(BARS)


def draw(by_device: dict[str, list[Report]], path: Path) -> None:
    panels = {
        f"{device}: {reports[-1].setting['device']}": entries
        for device, reports in by_device.items()
        if (entries := [entry for entry in latest(reports) if "kernweld" in entry.speeds()])
    }
    if not panels:
        raise ValueError("no report has times of both kernweld and a library, so there is nothing to chart")
    tallest = max(map(len, panels.values()))
    figure = Figure(figsize=(max(8, 5.5 * len(panels)), 1.4 + 0.5 * tallest), layout="constrained")
    for column, (title, entries) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), column)
        for place, (colour, contestants) in enumerate(BARS.values()):
            speeds = [max(entry.speeds().get(name, 0) for name in contestants) for entry in entries]
            middles = [row - 0.4 + (place + 0.5) * THICKNESS for row in range(len(entries))]
            bars = axes.barh(middles, speeds, THICKNESS, color=colour)
            if "kernweld" in contestants:
                axes.bar_label(bars, fmt="%.2f", padding=3, color=colour, fontweight="bold", fontsize=9)
        axes.axvline(1, color="#555555", linewidth=0.8, linestyle="--", zorder=0)
        axes.set_yticks(range(len(entries)), [f"{entry.name}, {entry.size}" for entry in entries])
        axes.set(title=title, xlabel="speed, where the best of PyTorch and JAX is 1", ylim=(len(entries) - 0.5, -0.5))
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    handles = [Patch(color=colour, label=label) for label, (colour, _) in BARS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(BARS), frameon=False)
    # The same reports give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kernweld"}):
        figure.savefig(path, metadata={"Date": None})
