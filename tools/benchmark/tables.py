"""Reports as Markdown."""

import re
import statistics
import textwrap
from collections.abc import Sequence

from benchmark.record import KERNEL_PEERS, LIBRARY_PEERS, PEERS, Entry, Report, latest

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
    "python": "in Python",
    "warp": "Warp",
    "taichi": "Taichi",
    "numba": "Numba",
    "halide": "Halide",
    "wgpu": "plain `wgpu`",
    "rayon": "`rayon`",
}
assert HEADINGS.keys() == {"kernweld", *PEERS}
# An optimized run counts as slower above this multiple of the time of `--no-optimize`.
SLOWER = 1.03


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
        for peer in timings.keys() & {"vulkan", "halide", *KERNEL_PEERS}:
            row[HEADINGS[peer]] += f" ({timings[peer].median_ms / ours.median_ms:.2f}x)"
    return row


def table(entries: list[Entry], left_out: Sequence[str] = ()) -> str:
    if not (rows := [cells(entry) for entry in entries]):
        return "Nothing was timed."
    order = ["program", "size", "speed", *HEADINGS.values(), "GB/s", "compile, s"]
    headings = [heading for heading in order if heading not in left_out and any(heading in row for row in rows)]
    lines = [headings, ["---"] * len(headings), *([row.get(heading, "") for heading in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def in_python(reports: list[Report]) -> str:
    """Of the runs that timed kernels in Python, a table for each device."""
    by_device: dict[str, list[Report]] = {}
    for report in reports:
        by_device.setdefault(report.device, []).append(report)
    return "\n\n".join(
        f"{textwrap.fill(', '.join(own[-1].setting.values()), 120)}:\n\n{table(latest(own), ['GB/s', 'compile, s'])}"
        for own in by_device.values()
    )


def mean_and_worst(entries: list[Entry], peers: list[str]) -> str | None:
    """Of kernweld's speeds against the best of those peers. A program that has none is named, and not passed over."""
    speeds = {entry.name: speed for entry in entries if (speed := entry.speed_against(peers))}
    if len(speeds) < 2:
        return None
    worst = min(speeds, key=speeds.__getitem__)
    text = f"**{statistics.geometric_mean(speeds.values()):.2f}** as the geometric mean of {len(speeds)} programs"
    text += f", and {speeds[worst]:.2f} on the worst, `{worst}`"
    tried = [entry for entry in entries if any(row.contestant in peers for row in entry.rows)]
    missing = [f"`{entry.name}`" for entry in tried if entry.name not in speeds]
    return f"{text} (with no figure for {', '.join(missing)})" if missing else text


def by_size(reports: list[Report]) -> dict[str, list[Entry]]:
    """The size with the most programs is first."""
    sizes: dict[str, list[Entry]] = {}
    for entry in latest(reports):
        sizes.setdefault(entry.size, []).append(entry)
    return dict(sorted(sizes.items(), key=lambda pair: -len(pair[1])))


def headline(by_device: dict[str, list[Report]]) -> str:
    lines = ["kernweld's speed, where the best of PyTorch, torch.compile and JAX is 1:", ""]
    for device, reports in by_device.items():
        entries = next(iter(by_size(reports).values()), [])
        if text := mean_and_worst(entries, LIBRARY_PEERS):
            lines.append(f"- `{device}`, {reports[-1].setting['device']}: {text}.")
            if text := mean_and_worst(entries, ["halide"]):
                lines[-1] += f" Against Halide it is {text}."
    return "\n".join(textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False) for line in lines)


def optimizer_costs(report: Report) -> str:
    """What optimizing slows down, and the longest compile times."""
    compared, slower, compiles = 0, [], {}
    for entry in latest([report]):
        timings, name = entry.timings(), f"`{entry.name}` at `{entry.size}`"
        if ours := timings.get("kernweld"):
            compiles[name] = (ours.compile_ms or 0) / 1e3
            if plain := timings.get("no-optimize"):
                compared += 1
                median, least = ours.median_ms / plain.median_ms, ours.min_ms / plain.min_ms
                if median > SLOWER:
                    slower.append(f"- {name}: {median:.2f}x by the median times, and {least:.2f}x by the least")
    lines = [f"Over {SLOWER - 1:.0%} slower than `--no-optimize`: {len(slower)} of {compared}."] if compared else []
    longest = [f"- {name}: {compiles[name]:.2f} s" for name in sorted(compiles, key=lambda name: -compiles[name])[:5]]
    return "\n".join([*lines, *slower, "The longest to compile:", *longest] if longest else [])


def section(reports: list[Report]) -> str:
    """Of one device: what it is, the table, and the means."""
    entries = latest(reports)
    settings = dict.fromkeys(words for report in reports for words in report.setting.values())
    sentences = [f"{', '.join(settings)}."]
    copies = [entry for report in reports for entry in report.entries if entry.name == "copy" and entry.size != "small"]
    if rates := [copy.bandwidth(timing) for copy in copies for timing in copy.timings().values()]:
        sentences.append(f"A copy moves {figure(max(rates))} GB/s.")
    for size, group in by_size(reports).items():
        if text := mean_and_worst(group, LIBRARY_PEERS):
            sentences.append(f"At `{size}` the speed is {text}.")
        if text := mean_and_worst(group, ["halide"]):
            sentences.append(f"Against Halide, at `{size}`, it is {text}.")
    return f"{textwrap.fill(' '.join(sentences), 120, break_on_hyphens=False)}\n\n{table(entries)}"


def rewrite(page: str, parts: dict[str, str]) -> str:
    """With each part between `<!-- bench NAME -->` and `<!-- end -->`."""
    for name, part in parts.items():
        mark = f"<!-- bench {name} -->"
        if not (found := re.search(f"{re.escape(mark)}(.*?)<!-- end -->", page, re.DOTALL)):
            raise ValueError(f"the page has no `{mark}` with an `<!-- end -->` after it")
        page = f"{page[: found.start(1)]}\n\n{part}\n\n{page[found.end(1) :]}"
    return page
