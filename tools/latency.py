#!/usr/bin/env python3
"""Times a small call of the Python package, and its start with a cold cache. On CUDA the arrays are PyTorch's."""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

BATCHES, CALLS, STARTS = 25, 200, 5


def programs(device: str) -> tuple[dict[str, Callable[[], Any]], Callable[[], None], float]:
    """The calls, what waits for them, and when the import began. PyTorch is loaded by then, and NumPy is not."""
    torch = importlib.import_module("torch") if device == "cuda" else None
    tensors = [torch.ones(1000, device=device) for _ in range(2)] if torch else None
    began = time.perf_counter()
    import numpy as np

    import kernweld as kw

    @kw.kernel
    def scale(x: kw.Array, y: kw.Array, gain: float) -> None:
        i = kw.index()
        y[i] = gain * x[i]

    @kw.jit
    def in_place(x: kw.Array, y: kw.Array, gain: float) -> None:
        scale[x.shape](x, y, gain)

    @kw.jit
    def with_result(x: kw.Array, gain: float) -> kw.Array:
        return gain * x + 1

    x, y = tensors or [np.ones(1000, np.float32) for _ in range(2)]
    calls = {
        "a `jit` function": lambda: in_place(x, y, 2.0),
        "one with a new array for its result": lambda: with_result(x, 2.0),
        "a kernel outside `jit`": lambda: scale[1000](x, y, 2.0),
    }
    return calls, torch.cuda.synchronize if torch else lambda: None, began


def microseconds(call: Callable[[], Any], wait: Callable[[], None]) -> float:
    """For each call, with one wait after a batch of them."""
    times = []
    for _ in range(BATCHES):
        began = time.perf_counter()
        for _ in range(CALLS):
            call()
        wait()
        times.append(time.perf_counter() - began)
    return 1e6 * statistics.median(times) / CALLS


def cold_start(device: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"KERNWELD_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        return float(subprocess.check_output([sys.executable, __file__, device, "--start"], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--start", action="store_true", help="only print the seconds from `import` to a first result")
    options = parser.parse_args()
    calls, wait, began = programs(options.device)
    if options.start:
        next(iter(calls.values()))()
        wait()
        print(time.perf_counter() - began)
        return
    for name, call in calls.items():
        print(f"{name}: {microseconds(call, wait):.1f} us")
    seconds = statistics.median(cold_start(options.device) for _ in range(STARTS))
    print(f"from `import` to a first result: {seconds:.2f} s")


if __name__ == "__main__":
    main()
