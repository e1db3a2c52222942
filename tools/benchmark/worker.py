"""A process for each library, so that a crash or a hang costs one row."""

import gc
import multiprocessing
import os
import traceback
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from benchmark.library import Library
from benchmark.outcome import Failure, Outcome, summary
from workload import Workload


def load(name: str, device: str, peers: list[str], cache: Path) -> Library:
    """The libraries read their settings as they are imported."""
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(cache), XLA_PYTHON_CLIENT_PREALLOCATE="false")
    if device == "cpu":
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
    if name == "torch":
        from benchmark.with_torch import Torch

        return Torch(device, peers)
    from benchmark.with_jax import Jax

    return Jax(device)


def serve(pipe: Connection, name: str, device: str, peers: list[str], cache: Path) -> None:
    """Answers jobs until the first failure, which may have left the device unusable."""
    try:
        library = load(name, device, peers, cache)
        pipe.send(library.description)
        while True:
            peer, folder, size, data, seconds = pipe.recv()
            workload = Workload(folder, size)
            outcome = library.measure(peer, workload, workload.inputs(data), seconds)
            gc.collect()
            library.release()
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

    def revive(self, limit: float) -> None:
        if not self.process.is_alive():
            self.start()
            self.receive(limit)

    def measure(self, peer: str, workload: Workload, data: Path, seconds: float, limit: float) -> Outcome:
        self.pipe.send((peer, workload.folder, workload.size, data, seconds))
        outcome: Outcome = self.receive(limit)
        return outcome
