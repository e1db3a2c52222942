"""What is measured, and its form as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

# In the order in which they run. The first that finishes gives the results for the others to match.
LIBRARY_PEERS = ["torch-compile", "torch-fused", "jax", "torch", "torch-tuned", "jax-unroll"]
# Those that run kernels in Python, of which `python` is kernweld's own package.
KERNEL_PEERS = ["python", "warp", "taichi", "numba"]
PEERS = [*LIBRARY_PEERS, *KERNEL_PEERS, "halide", "no-optimize", "vulkan", "wgpu", "rayon"]
DEFAULT_PEERS = [peer for peer in PEERS if peer not in ("torch-tuned", "jax-unroll", *KERNEL_PEERS)]


@dataclass
class Timing:
    median_ms: float
    min_ms: float
    runs: int
    # With a cold cache. A library's is only a guide, since it compiles beside others.
    compile_ms: float | None = None
    launches: int | None = None


@dataclass
class Row:
    contestant: str
    status: str  # ok, skipped, FAILED or MISMATCH
    timing: Timing | None = None
    note: str = ""


@dataclass
class Entry:
    """One workload at one size."""

    name: str
    size: str
    floor_bytes: int
    rows: list[Row] = field(default_factory=list)

    def timings(self) -> dict[str, Timing]:
        """Of those whose results were right."""
        return {row.contestant: row.timing for row in self.rows if row.timing and row.status == "ok"}

    def bandwidth(self, timing: Timing) -> float:
        """In GB/s."""
        return self.floor_bytes / timing.median_ms / 1e6

    def speed_against(self, peers: list[str]) -> float | None:
        """The best time of those peers over kernweld's."""
        times = {name: timing.median_ms for name, timing in self.timings().items()}
        best = min((times[peer] for peer in peers if peer in times), default=None)
        return best / times["kernweld"] if best and "kernweld" in times else None

    def speeds(self) -> dict[str, float]:
        """The best library's time over each contestant's. It is empty if no library ran."""
        times = {name: timing.median_ms for name, timing in self.timings().items()}
        best = min((times[peer] for peer in LIBRARY_PEERS if peer in times), default=None)
        return {name: best / time for name, time in times.items()} if best else {}


@dataclass
class Report:
    device: str
    # The hardware and the libraries, in words.
    setting: dict[str, str] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """The file is whole even if the process is killed meanwhile."""
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            report = json.loads(path.read_text())
            for entry in report["entries"]:
                entry["rows"] = [Row(**r | {"timing": r["timing"] and Timing(**r["timing"])}) for r in entry["rows"]]
            return cls(**report | {"entries": [Entry(**entry) for entry in report["entries"]]})
        except (KeyError, TypeError, ValueError) as problem:
            raise ValueError(f"{path} is not from `measure --json`: {problem!r}") from problem


def latest(reports: list[Report]) -> list[Entry]:
    """Each workload but the copy, from the last report that timed it. So each ratio is from one run."""
    entries = [entry for report in reports for entry in report.entries if entry.name != "copy" and entry.timings()]
    return list({(entry.name, entry.size): entry for entry in entries}.values())
