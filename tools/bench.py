#!/usr/bin/env python3
"""Times kernweld beside its peers, and writes the figures into the docs. The method is in docs/performance.md."""

import argparse
import math
import sys
from pathlib import Path

from benchmark import contest, tables
from benchmark.library import CORES
from benchmark.record import DEFAULT_PEERS, PEERS, Report
from workload import SIZE_NAMES, Workload, load_reference

ROOT = Path(__file__).resolve().parent.parent
SUITES = [ROOT / "examples", ROOT / "benchmarks"]


def is_benchmark(folder: Path) -> bool:
    return hasattr(load_reference(folder), "floor")


def folders(name: str) -> list[Path]:
    if name == "all":
        references = [file for suite in SUITES for file in sorted(suite.glob("*/reference.py"))]
        return [file.parent for file in references if is_benchmark(file.parent)]
    for folder in (Path(name), *(suite / name for suite in SUITES)):
        if (folder / "reference.py").is_file():
            if not is_benchmark(folder):
                raise argparse.ArgumentTypeError(f"`{name}` is no benchmark: its reference.py has no `floor`")
            return [folder]
    raise argparse.ArgumentTypeError(f"`{name}` is not an example, a benchmark or a folder with a reference.py")


def workloads(text: str) -> list[Workload]:
    name, size = text.rsplit(":", 1) if ":" in text else (text, "small")
    if size not in (*SIZE_NAMES, "all"):
        raise argparse.ArgumentTypeError(f"there is no size `{size}`, only {', '.join(SIZE_NAMES)} and all")
    return [Workload(folder, each) for folder in folders(name) for each in SIZE_NAMES if size in (each, "all")]


def jobs(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("there must be one at least")
    return int(text)


def peers(text: str) -> list[str]:
    names = [name for name in text.split(",") if name]
    if unknown := set(names) - {*PEERS, "default"}:
        raise argparse.ArgumentTypeError(f"there is no peer `{min(unknown)}`, only {', '.join(PEERS)}")
    return [peer for peer in PEERS if peer in names or ("default" in names and peer in DEFAULT_PEERS)]


def measure(options: argparse.Namespace) -> int:
    # One that is named twice runs where it is first named.
    named = {(workload.folder, workload.size): workload for group in options.workloads for workload in group}
    options.workloads = list(named.values())
    report = contest.run(options)
    print(f"\n{tables.section([report])}\n\n{tables.optimizer_costs(report)}")
    return int(any(row.status in ("FAILED", "MISMATCH") for entry in report.entries for row in entry.rows))


def publish(options: argparse.Namespace) -> int:
    from benchmark import chart  # only this needs matplotlib

    by_device: dict[str, list[Report]] = {}
    in_python: list[Report] = []
    for report in map(Report.load, options.reports):
        (in_python if "python" in report.setting else by_device.setdefault(report.device, [])).append(report)
    picture = options.page.with_suffix(".svg")
    parts = {device: tables.section(reports) for device, reports in by_device.items()}
    parts |= {"python": tables.in_python(in_python)} if in_python else {}
    parts["chart"] = f"![The speeds of kernweld, PyTorch and JAX in the tables below]({picture.name})"
    text = tables.rewrite(options.page.read_text(), parts)
    readme = tables.rewrite(options.readme.read_text(), {"headline": tables.headline(by_device)})
    chart.draw(by_device, picture)
    options.page.write_text(text)
    options.readme.write_text(readme)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("measure", help="time workloads; the status is 1 if a row fails or disagrees")
    command.set_defaults(act=measure)
    add = command.add_argument
    add("workloads", nargs="+", type=workloads, metavar="NAME[:SIZE]", help="such as harris:large, all:cpu or DIR:all")
    add("--device", choices=["cpu", "cuda", "vulkan", "metal", "dx12"], default="cpu")
    add("--kernweld", default="kernweld", metavar="PATH", help="the executable")
    add("--plain", metavar="PATH", help="the executable of the example `plain`, for the peers wgpu and rayon")
    add("--peers", type=peers, default="default", metavar="A,B", help=f"of default, {', '.join(PEERS)}")
    add("--json", type=Path, metavar="FILE", help="written again after each row")
    add("--data", type=Path, metavar="FOLDER", help="for the data files, such as /dev/shm (default: the temporary one)")
    add("--jobs", type=jobs, default=CORES, metavar="N", help="cores for making inputs and compiling (default: all)")
    add("--seconds", type=float, default=0.5, help="of timed runs for each row (default 0.5)")
    add("--limit", type=float, default=120, metavar="SECONDS", help="for one row, after which it fails (default 120)")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="for all, after which rows are skipped")

    command = commands.add_parser("publish", help="write the figures from the files of `measure --json`")
    command.set_defaults(act=publish)
    command.add_argument(
        "reports", nargs="+", type=Path, metavar="FILE", help="a later one's workloads take precedence"
    )
    command.add_argument("--page", type=Path, default=ROOT / "docs/performance.md", help="the chart goes beside it")
    command.add_argument("--readme", type=Path, default=ROOT / "README.md", help="for the headline")

    options = parser.parse_args()
    try:
        return int(options.act(options))
    except (OSError, ValueError) as problem:
        parser.exit(2, f"error: {problem}\n")


if __name__ == "__main__":
    sys.exit(main())
