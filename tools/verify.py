#!/usr/bin/env python3
"""Runs examples with kernweld, and compares every output and state with NumPy's result in float64.

The error is ||result - expected|| / ||expected||, for the worst buffer. The exit status is 1 if any example fails.
Arguments after `--` go to `kernweld run`.
"""

import argparse
import math
import runpy
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def run(command: list[str], graph: Path, sizes: dict[str, int], inputs: Arrays) -> Arrays:
    """The graph's outputs and states after its runs. Each field of a struct is an array, as `buffer.field`."""
    buffers = tomllib.loads(graph.read_text())["buffers"]
    visible = [name for name, buffer in buffers.items() if buffer.get("role") in ("output", "state")]
    with tempfile.TemporaryDirectory() as folder:
        arguments = [f"--set={name}={value}" for name, value in sizes.items()]
        for name, array in inputs.items():
            np.save(f"{folder}/{name}.in.npy", array)
            arguments.append(f"--in={name}={folder}/{name}.in.npy")
        arguments += [f"--out={name}={folder}/{name}.out.npy" for name in visible]
        subprocess.run([*command, str(graph), *arguments], stdout=subprocess.DEVNULL, check=True)
        results = {name: np.load(f"{folder}/{name}.out.npy") for name in visible}
    fields = {f"{name}.{field}": array[field] for name, array in results.items() for field in array.dtype.names or ()}
    return fields | {name: array for name, array in results.items() if not array.dtype.names}


def relative_error(result: NDArray[Any], expected: NDArray[Any]) -> float:
    """Infinite for a NaN or a wrong shape."""
    if result.shape != expected.shape:
        return math.inf
    error = float(np.linalg.norm(result - expected.astype(np.float64))) / (float(np.linalg.norm(expected)) or 1.0)
    return math.inf if math.isnan(error) else error


def verify(command: list[str], example: Path, size: str) -> tuple[bool, str]:
    """Whether the example passes, and the details."""
    reference = runpy.run_path(str(example / "reference.py"))
    sizes, tolerance = reference["SIZES"][size], reference["TOLERANCE"]
    inputs: Arrays = reference["inputs"](sizes, 0)
    try:
        results = run([*command, f"--runs={reference.get('RUNS', 1)}"], example / "graph.toml", sizes, inputs)
    except subprocess.CalledProcessError as failure:
        return False, f"kernweld's exit status is {failure.returncode}"
    widened = {name: array.astype(np.float64) if array.dtype.kind == "f" else array for name, array in inputs.items()}
    expected: Arrays = reference["compute"](np, widened, sizes)
    if expected.keys() != results.keys():
        return False, f"only one of the graph and the reference has {sorted(expected.keys() ^ results.keys())}"
    error, name = max((relative_error(results[name], expected[name]), name) for name in expected)
    return error <= tolerance, f"error {error:.1e} in `{name}`, tolerance {tolerance:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--size", choices=["small", "cpu", "large"], default="small")
    parser.add_argument("--kernweld", default="kernweld", metavar="PATH", help="the executable")
    parser.add_argument("--device", default="auto")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:own])
    command = [options.kernweld, "run", f"--device={options.device}", *sys.argv[own + 1 :]]

    failures = 0
    for example in options.examples:
        passed, details = verify(command, example, options.size)
        failures += not passed
        print(f"{'ok' if passed else 'FAILED':<7}{example.resolve().name:<15}{options.device:<11}{details}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
