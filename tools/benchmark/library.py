"""How a Python library is timed."""

import gc
import os
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from benchmark.outcome import Outcome, sample
from benchmark.record import Timing
from workload import Arrays, Workload

Call = Callable[[], dict[str, Any]]
# The call to time, and what puts the states back as they were.
Prepared = tuple[Call, Callable[[], None]]

# Those that this process may use.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# The elements in one temporary, for a workload that goes block by block. By the device, and whether it is compiled.
SCRATCH = {("cuda", False): 2**27, ("cuda", True): 2**30, ("cpu", False): 2**18, ("cpu", True): 2**20}


class Library(ABC):
    description: str

    @abstractmethod
    def compile(self, peer: str, workload: Workload, inputs: Arrays) -> Any:
        """The result holds no data, since it is kept while other programs run."""

    @abstractmethod
    def prepare(self, peer: str, compiled: Any, workload: Workload, inputs: Arrays) -> Prepared:
        """Puts the inputs on the device."""

    @abstractmethod
    def wait(self, results: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def fetch(self, array: Any) -> NDArray[Any]: ...

    def release(self) -> None:
        """Leaves the device's memory to the next contestant."""
        gc.collect()

    def time_runs(self, call: Call, seconds: float, at_least: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < at_least or time.perf_counter() < end:
            began = time.perf_counter()
            results = self.wait(call())
            times.append(1e3 * (time.perf_counter() - began))
            del results
        return times

    def measure(self, peer: str, compiled: Any, workload: Workload, inputs: Arrays, seconds: float) -> Outcome:
        call, reset = self.prepare(peer, compiled, workload, inputs)
        self.time_runs(call, seconds / 4, 1)
        times = self.time_runs(call, seconds, 3)
        reset()  # what is checked is the very function that was timed
        results = {name: self.fetch(array) for name, array in self.wait(call()).items()}
        return Outcome(Timing(statistics.median(times), min(times), len(times)), sample(results))
