"""Times the library's operations on CUDA beside PyTorch's, in one run. It exits with 1 if a target is missed."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

LOG2_LENGTH = 26
ROUNDS = 50
# The least ratio of kernweld's speed to PyTorch's.
TARGETS = {"sum": 0.9, "scan": 0.9, "map-sum": 2.0, "sort": 0.7}


def milliseconds(work: Callable[[], object]) -> float:
    """The least time of a call and the wait for it, as the Rust benchmark takes it."""
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return 1e3 * min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Path, help="the executable of the `operations` benchmark")
    command = [str(parser.parse_args().benchmark), "cuda", str(LOG2_LENGTH)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()

    side = 1 << LOG2_LENGTH // 2
    x, a = torch.rand(side * side, device="cuda"), torch.rand(side // 4, side // 4, device="cuda")
    operations: dict[str, Callable[[], object]] = {
        "sum": x.sum,
        "map-sum": lambda: (x - 0.5).square().sum(),
        "argmax": x.argmax,
        "scan": lambda: x.cumsum(0),
        "sort": lambda: x.sort(stable=True),
        "compact": lambda: x[x < 0.5],
        "histogram": lambda: x.histc(256, 0, 1),
        "transpose": lambda: x.view(side, side).t().contiguous(),
        "matmul": lambda: a @ a,
        "random": lambda: torch.rand_like(x),
    }
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"{'':10} {'kernweld':>9} {'PyTorch':>9} {'speed':>6}")
    missed = False
    for name, text in map(str.split, lines):
        own, theirs = float(text), milliseconds(operations[name])
        is_slow = theirs / own < TARGETS.get(name, 0)
        missed |= is_slow
        print(f"{name:10} {own:9.4f} {theirs:9.4f} {theirs / own:6.2f}{'  below its target' if is_slow else ''}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
