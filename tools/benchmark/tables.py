"""Reports as Markdown."""

import re
import statistics
import textwrap

from benchmark.record import PEERS, Entry, Report, latest

HEADINGS = {
    "kernweld": "kernweld",
    "no-optimize": "`--no-optimize`",
    "vulkan": "on Vulkan",
    "torch": "PyTorch",
    "torch-compile": "torch.compile",
    "torch-tuned": "tuned",
    "torch-fused": "PyTorch's kernel",
    "jax": "JAX",
    "jax-unroll": "unrolled",
    "wgpu": "plain `wgpu`",
    "rayon": "`rayon`",
}
assert HEADINGS.keys() == {"kernweld", *PEERS}


def figure(value: float) -> str:
    """With three significant digits, or all those before the point."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def cells(entry: Entry) -> dict[str, str]:
    """By heading."""
    timings, speeds = entry.timings(), entry.speeds()
    words = {"FAILED": "failed", "MISMATCH": "wrong"}
    row = {HEADINGS[row.contestant]: words[row.status] for row in entry.rows if row.status in words}
    row |= {HEADINGS[name]: figure(timing.median_ms) for name, timing in timings.items()}
    row |= {"program": f"`{entry.name}`", "size": entry.size}
    if ours := timings.get("kernweld"):
        row |= {"GB/s": figure(entry.bandwidth(ours)), "compile, s": f"{(ours.compile_ms or 0) / 1e3:.2f}"}
        if speeds:
            row["speed"] = f"**{speeds['kernweld']:.2f}**"
        if vulkan := timings.get("vulkan"):
            row[HEADINGS["vulkan"]] += f" ({vulkan.median_ms / ours.median_ms:.2f}x)"
    return row


def table(entries: list[Entry]) -> str:
    if not (rows := [cells(entry) for entry in entries]):
        return "Nothing was timed."
    order = ["program", "size", "speed", *HEADINGS.values(), "GB/s", "compile, s"]
    headings = [heading for heading in order if any(heading in row for row in rows)]
    lines = [headings, ["---"] * len(headings), *([row.get(heading, "") for heading in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section(reports: list[Report]) -> str:
    """Of one device: what it is, the table, and the means."""
    entries = latest(reports)
    settings = dict.fromkeys(words for report in reports for words in report.setting.values())
    sentences = [f"{', '.join(settings)}."]
    copies = [entry for report in reports for entry in report.entries if entry.name == "copy" and entry.size != "small"]
    if rates := [copy.bandwidth(timing) for copy in copies for timing in copy.timings().values()]:
        sentences.append(f"A copy moves {figure(max(rates))} GB/s.")
    groups: dict[tuple[str, str], list[float]] = {}
    for entry in entries:
        if speed := entry.speeds().get("kernweld"):
            groups.setdefault((entry.suite, entry.size), []).append(speed)
    means = [
        f"{statistics.geometric_mean(speeds):.2f} over the {len(speeds)} {suite} at `{size}`"
        for (suite, size), speeds in groups.items()
        if len(speeds) > 1
    ]
    if means:
        sentences.append(f"The geometric mean of the speeds is {', and '.join(means)}.")
    return f"{textwrap.fill(' '.join(sentences), 120)}\n\n{table(entries)}"


def rewrite(page: str, by_device: dict[str, list[Report]], chart: str) -> str:
    """With each device's section between `<!-- bench DEVICE -->` and `<!-- end -->`, and likewise the `chart`."""
    parts = {device: section(reports) for device, reports in by_device.items()}
    parts["chart"] = f"![The speeds of kernweld, PyTorch and JAX in the tables below]({chart})"
    for name, part in parts.items():
        mark = f"<!-- bench {name} -->"
        if not (found := re.search(f"{re.escape(mark)}(.*?)<!-- end -->", page, re.DOTALL)):
            raise ValueError(f"the page has no `{mark}` with an `<!-- end -->` after it")
        page = f"{page[: found.start(1)]}\n\n{part}\n\n{page[found.end(1) :]}"
    return page
