"""A library's workers. They compile side by side, and later each times what it compiled."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from benchmark.outcome import Failure, Outcome
from benchmark.worker import Job, Worker


class Team:
    """`limit` gives the seconds that the next answer may take."""

    def __init__(self, name: str, workers: list[Worker], limit: Callable[[], float]) -> None:
        self.name, self.workers, self.limit = name, workers, limit
        self.owners: dict[Path, Worker] = {}
        self.failures: dict[Job, Failure] = {}
        self.load_failure: Failure | None = None

    def describe(self) -> str | None:
        """Waits for the library to load."""
        try:
            descriptions: set[str] = {worker.receive(self.limit()) for worker in self.workers}
            return descriptions.pop()
        except Failure as failure:
            self.load_failure = Failure(f"{self.name} did not load: {failure}")
            self.stop()
            return None

    def compile(self, batches: list[list[Job]]) -> None:
        """The jobs of a batch share their inputs, so they go to one worker."""
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self.workers:
            idle.put(worker)

        def compile_batch(jobs: list[Job]) -> None:
            worker = idle.get()
            try:
                for job in jobs:
                    self.owners[job.data] = worker
                    try:
                        if self.limit():
                            worker.ask(job, None, self.limit())
                    except Failure as failure:
                        self.failures[job] = failure
            finally:
                idle.put(worker)

        with ThreadPoolExecutor(len(self.workers)) as pool:
            list(pool.map(compile_batch, batches))

    def measure(self, job: Job, seconds: float) -> Outcome:
        if failure := self.load_failure or self.failures.get(job):
            raise failure
        outcome: Outcome = self.owners[job.data].ask(job, seconds, self.limit())
        return outcome

    def stop(self) -> None:
        # A worker ends when its pipe closes, so they all wind down at once.
        for worker in self.workers:
            worker.pipe.close()
        for worker in self.workers:
            worker.stop(patience=3)
