"""Halide as a contestant on the CPU. A program is compiled with each of its schedules, and the fastest is timed."""

import importlib
import importlib.metadata
import math
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np
from numpy.typing import NDArray

from benchmark.halide_program import Grid, Program
from benchmark.library import Call, Library, Prepared
from workload import Arrays, Workload

CACHE_LINE = 64
TRIAL_RUNS = 4


def allocate(grid: Grid) -> NDArray[Any]:
    """NumPy asks for huge pages, as the other peers' allocators do, but does not align to a cache line."""
    size = math.prod(grid.shape) * grid.dtype.itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(grid.dtype).reshape(grid.shape)


def bind(program: Program, inputs: Arrays) -> Call:
    """Gives each grid memory, which a later grid takes over after the last call that reads it."""
    arrays: dict[Grid, NDArray[Any]] = {}
    for grid, (name, index) in program.inputs.items():
        arrays[grid] = allocate(grid)
        arrays[grid][...] = inputs[name][index]
    lasting = {*program.inputs, *(grid for planes in program.outputs.values() for grid in planes)}
    last_uses = {grid: step for step in program.steps for grid in (*step.reads, *step.writes)}
    free: dict[object, list[NDArray[Any]]] = {}
    calls = []
    for step in program.steps:
        for grid in step.writes:
            spare = free.get(grid.layout)
            arrays[grid] = spare.pop() if spare else allocate(grid)
        grids = [*step.reads, *step.writes]
        calls.append((step.function, [hl.Buffer(arrays[grid]) for grid in grids]))
        for grid in dict.fromkeys(grids):
            if last_uses[grid] is step and grid not in lasting:
                free.setdefault(grid.layout, []).append(arrays[grid])

    def call() -> dict[str, Any]:
        for function, buffers in calls:
            function(*buffers)
        return {name: [arrays[grid] for grid in planes] for name, planes in program.outputs.items()}

    return call


class Halide(Library):
    def __init__(self) -> None:
        hl.load_plugin(str(next(Path(hl.__file__).parent.rglob("*autoschedule_adams2019.*"))))
        self.description = f"Halide {importlib.metadata.version('halide')}"

    def compile(self, peer: str, workload: Workload, inputs: Arrays) -> list[Program]:
        module = importlib.import_module(f"benchmark.pipelines.{workload.name.replace('-', '_')}")
        programs = [Program(workload, inputs, schedule, module.AXES) for schedule in module.SCHEDULES]
        for program in programs:
            module.build(program)
        return programs

    def prepare(self, peer: str, compiled: list[Program], workload: Workload, inputs: Arrays) -> Prepared:
        best = min(compiled, key=lambda program: min(self.time_runs(bind(program, inputs), 0, TRIAL_RUNS)))
        # No run writes to its inputs, so there is nothing to put back.
        return bind(best, inputs), lambda: None

    def wait(self, results: dict[str, Any]) -> dict[str, Any]:
        return results

    def fetch(self, array: list[NDArray[Any]]) -> NDArray[Any]:
        return np.stack(array)
