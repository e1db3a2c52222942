#!/usr/bin/env python3
"""Runs examples with kernweld, and compares every output and state with NumPy's result in float64.

The error is ||result - expected|| / ||expected||, for the worst buffer. The exit status is 1 if any example fails.
Arguments after `--` go to `kernweld run`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import SIZE_NAMES, Workload, worst_error


def verify(command: list[str], workload: Workload) -> tuple[bool, str]:
    """Whether it passes, and the details."""
    with tempfile.TemporaryDirectory() as name:
        data = Path(name)
        workload.save_inputs(data)
        done = subprocess.run(command + workload.arguments(data), stdout=subprocess.DEVNULL, check=False)
        if done.returncode:
            return False, f"kernweld's exit status is {done.returncode}"
        error, worst = worst_error(workload.take_results(data), workload.expected(data))
    return error <= workload.tolerance, f"error {error:.1e} in `{worst}`, tolerance {workload.tolerance:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--size", choices=SIZE_NAMES, default="small")
    parser.add_argument("--kernweld", default="kernweld", metavar="PATH", help="the executable")
    parser.add_argument("--device", default="auto")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:own])
    command = [options.kernweld, "run", f"--device={options.device}", *sys.argv[own + 1 :]]

    failures = 0
    for example in options.examples:
        passed, details = verify(command, Workload(example, options.size))
        failures += not passed
        verdict = "ok" if passed else "FAILED"
        print(f"{verdict:<7}{example.resolve().name:<14} {options.device:<11}{details}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
