"""A process that holds a library, so that a crash or a hang costs one row."""

import functools
import gc
import multiprocessing
import os
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from benchmark.library import CORES, Library
from benchmark.outcome import Failure, summary
from benchmark.record import KERNEL_PEERS
from workload import Arrays, Workload


@dataclass(frozen=True)
class Job:
    peer: str
    folder: Path
    size: str
    data: Path


def load(name: str, device: str, peers: list[str], cache: Path) -> Library:
    """The libraries read their settings as they are imported."""
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(cache), XLA_PYTHON_CLIENT_PREALLOCATE="false")
    # Several workers compile at once, and each would otherwise start a process for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(min(4, CORES)))
    if device == "cpu":
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
    if name == "halide":
        os.environ["HL_NUM_THREADS"] = str(CORES)
        from benchmark.with_halide import Halide

        return Halide()
    if name in KERNEL_PEERS:
        from benchmark.with_kernels import Kernweld, Rival

        os.environ["KERNWELD_CACHE_DIR"] = os.environ["WARP_CACHE_PATH"] = str(cache)
        return Kernweld(device) if name == "python" else Rival(name, device)
    if name == "torch":
        from benchmark.with_torch import Torch

        return Torch(device, peers)
    from benchmark.with_jax import Jax

    return Jax(device)


@functools.lru_cache(maxsize=1)
def read(folder: Path, size: str, data: Path) -> tuple[Workload, Arrays]:
    workload = Workload(folder, size)
    return workload, workload.inputs(data)


def serve(pipe: Connection, name: str, device: str, peers: list[str], cache: Path) -> None:
    """Answers jobs until the first failure, which may have left the device unusable."""
    try:
        library = load(name, device, peers, cache)
        pipe.send(library.description)
        compiled: dict[Job, tuple[Any, float]] = {}
        while True:
            job, seconds = pipe.recv()
            workload, inputs = read(job.folder, job.size, job.data)
            if job not in compiled:
                began = time.perf_counter()
                compiled[job] = library.compile(job.peer, workload, inputs), 1e3 * (time.perf_counter() - began)
            outcome = None
            if seconds is not None:
                outcome = library.measure(job.peer, compiled[job][0], workload, inputs, seconds)
                outcome.timing.compile_ms = compiled[job][1]
            library.release()
            # A compiler leaves millions of objects, which every later collection would otherwise walk.
            gc.freeze()
            pipe.send(outcome)
    except (EOFError, KeyboardInterrupt):
        pass
    except Exception as problem:  # noqa: BLE001 - a library may raise anything
        traceback.print_exc()
        pipe.send(Failure(summary(problem)))


class Worker:
    """It starts loading at once, and again for the job after a failure."""

    process: BaseProcess

    def __init__(self, name: str, device: str, peers: list[str], cache: Path) -> None:
        self.arguments = (name, device, peers, cache)
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, *self.arguments))
        self.process.start()
        theirs.close()

    def stop(self, patience: float = 0) -> None:
        self.pipe.close()
        self.process.join(patience)
        self.process.kill()
        self.process.join()

    def receive(self, limit: float) -> Any:
        """The first answer is the library's description."""
        try:
            answer = self.pipe.recv() if self.pipe.poll(limit) else Failure(f"no answer in {limit:.0f} s")
        except (EOFError, OSError):
            self.process.join(5)
            answer = Failure(f"its process ended with status {self.process.exitcode}")
        if isinstance(answer, Failure):
            self.stop()
            raise answer
        return answer

    def ask(self, job: Job, seconds: float | None, limit: float) -> Any:
        """Times a job for so many seconds, and gives its `Outcome`. With `None`, it only compiles the job."""
        if not self.process.is_alive():
            self.start()
            self.receive(limit)
        self.pipe.send((job, seconds))
        return self.receive(limit)
