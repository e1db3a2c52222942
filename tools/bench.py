#!/usr/bin/env python3
"""Times examples with kernweld, optimized and not, and prints a Markdown table.

Times are wall-clock means of whole runs with the data resident and a wait after each. With `--torch`, it also times
torch.compile on the same device, and a plain copy, which shows the memory bandwidth that there is to reach.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RUNS = 30


def load_reference(example: Path) -> dict[str, Any]:
    """The names in its reference.py. torch.compile imports the module again, so it has to be importable."""
    sys.path.insert(0, str(example.resolve().parent))
    return vars(importlib.import_module(f"{example.resolve().name}.reference"))


def kernweld(command: list[str], example: Path, sizes: dict[str, int]) -> tuple[float, int]:
    """Milliseconds a run, and launches."""
    arguments = [str(example / "graph.toml"), "--random=1", f"--runs={RUNS}", "--json"]
    arguments += [f"--set={name}={value}" for name, value in sizes.items()]
    report = json.loads(subprocess.run(command + arguments, stdout=subprocess.PIPE, check=True).stdout)
    return 1e3 / report["statistics"]["throughput_executions_per_sec"], report["optimization"]["final_node_count"]


def milliseconds(torch: Any, device: str, work: Callable[[], object]) -> float:
    """The mean of `RUNS` calls, after a few that compile and warm up."""
    times = []
    for _ in range(3 + RUNS):
        began = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.mean(times[3:])


def copy_bandwidth(torch: Any, device: str) -> float:
    """In GB/s, counting the bytes read and the bytes written."""
    source = torch.rand(2**28, device=device)
    target = torch.empty_like(source)
    return float(2 * source.nbytes / milliseconds(torch, device, lambda: target.copy_(source)) / 1e6)


def torch_compile(torch: Any, device: str, reference: dict[str, Any], sizes: dict[str, int]) -> str:
    """Its milliseconds a run. An example with a loop needs more set-up to be timed fairly, and is left out."""
    if "steps" in sizes:
        return ""
    arrays = {name: torch.from_numpy(array).to(device) for name, array in reference["inputs"](sizes, 0).items()}
    compiled = torch.compile(lambda: reference["compute"](torch, arrays, sizes), dynamic=False)
    return f"{milliseconds(torch, device, compiled):.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--size", choices=["small", "cpu", "large"], default="small")
    parser.add_argument("--kernweld", default="kernweld", metavar="PATH", help="the executable")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--torch", action="store_true", help="needs PyTorch, and `cpu` or `cuda` as the device")
    options = parser.parse_args()
    torch = importlib.import_module("torch") if options.torch else None
    command = [options.kernweld, "run", f"--device={options.device}"]

    print("| example | launches | ms | GB/s | ms with `--no-optimize` | ms with torch.compile |\n" + "| --- " * 6 + "|")
    for example in options.examples:
        reference = load_reference(example)
        sizes = reference["SIZES"][options.size]
        (fused, after), (plain, before) = (
            kernweld(command + flags, example, sizes) for flags in ([], ["--no-optimize"])
        )
        bandwidth = reference["floor"](sizes)[0] / fused / 1e6
        peer = torch_compile(torch, options.device, reference, sizes) if torch else ""
        print(
            f"| {example.name} | {before} to {after} | {fused:.3g} | {bandwidth:.0f} | {plain:.3g} | {peer} |",
            flush=True,
        )
    if torch:
        print(f"\nA copy moves {copy_bandwidth(torch, options.device):.0f} GB/s (PyTorch {torch.__version__}).")


if __name__ == "__main__":
    main()
