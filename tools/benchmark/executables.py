"""The contestants that are executables: kernweld, and the plain Rust versions."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from benchmark.outcome import Failure, Outcome, sample
from benchmark.record import Timing
from workload import Workload

PLAIN_WORKLOADS = ["black-scholes", "gray-scott"]
# Drivers keep caches of their own.
COLD = {
    "KERNWELD_CACHE_DIR": "off",
    "CUDA_CACHE_DISABLE": "1",
    "__GL_SHADER_DISK_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
}


def answer(command: list[str], limit: float) -> Any:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | COLD, timeout=limit, check=False
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"no answer in {limit:.0f} s") from None
    if done.returncode:
        raise Failure(f"exit status {done.returncode}: {done.stderr}")
    return json.loads(done.stdout)


def devices(kernweld: str, limit: float) -> dict[str, Any]:
    """The first device of each back end that has one."""
    backends = answer([kernweld, "devices", "--json"], limit)["backends"]
    return {backend["backend"]: backend["devices"][0] for backend in backends if backend["devices"]}


def kernweld(command: list[str], workload: Workload, data: Path, seconds: float, limit: float) -> Outcome:
    report = answer([*command, *workload.arguments(data), f"--time={seconds}", "--json"], limit)
    timing = Timing(**report["timing"], launches=report["optimization"]["final_node_count"])
    return Outcome(timing, sample(workload.take_results(data)))


def plain(command: list[str], workload: Workload, data: Path, seconds: float, limit: float) -> Outcome:
    numbers = [f"{name}={value}" for name, value in (workload.sizes | workload.graph["params"]).items()]
    report = answer([*command, workload.name, str(data), str(seconds), *numbers], limit)
    return Outcome(Timing(**report["timing"]), sample(workload.take_results(data)))
