"""A folder with graph.toml and reference.py, at one of its sizes: its data files, and what its results should be."""

import importlib.util
import itertools
import math
import re
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

SIZE_NAMES = ["small", "cpu", "large"]
SEED = 0
COPY_NUMBERS = itertools.count()


def load_module(file: Path) -> ModuleType:
    """A fresh copy. It has a name of its own in `sys.modules`, where torch.compile looks it up."""
    name = f"workload_{next(COPY_NUMBERS)}_" + re.sub(r"\W", "_", file.parent.name)
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_reference(folder: Path) -> ModuleType:
    return load_module(folder / "reference.py")


class Workload:
    """Its methods take `data`, a folder for the files `BUFFER.in.npy` and `BUFFER.out.npy`."""

    def __init__(self, folder: Path, size: str) -> None:
        self.folder, self.size = folder.resolve(), size
        self.name = self.folder.name
        self.reference = load_reference(self.folder)
        self.graph = tomllib.loads((self.folder / "graph.toml").read_text())
        self.sizes: dict[str, int] = self.reference.SIZES[size]
        self.tolerance: float = self.reference.TOLERANCE

    def buffers(self, *roles: str) -> list[str]:
        return [name for name, buffer in self.graph["buffers"].items() if buffer.get("role") in roles]

    def save_inputs(self, data: Path) -> None:
        for name, array in self.reference.inputs(self.sizes, SEED).items():
            np.save(data / f"{name}.in.npy", array)

    def input_files(self, data: Path) -> dict[str, Path]:
        files = {name: data / f"{name}.in.npy" for name in self.buffers("input", "state")}
        return {name: file for name, file in files.items() if file.exists()}

    def output_files(self, data: Path) -> dict[str, Path]:
        return {name: data / f"{name}.out.npy" for name in self.buffers("output", "state")}

    def inputs(self, data: Path) -> Arrays:
        return {name: np.load(file) for name, file in self.input_files(data).items()}

    def arguments(self, data: Path) -> list[str]:
        """For `kernweld run`."""
        return [
            str(self.folder / "graph.toml"),
            f"--runs={getattr(self.reference, 'RUNS', 1)}",
            *(f"--set={name}={value}" for name, value in self.sizes.items()),
            *(f"--in={name}={file}" for name, file in self.input_files(data).items()),
            *(f"--out={name}={file}" for name, file in self.output_files(data).items()),
        ]

    def take_results(self, data: Path) -> Arrays:
        """Reads the output files and removes them. Each field of a struct is an array, as `buffer.field`."""
        results: Arrays = {}
        for name, file in self.output_files(data).items():
            array = np.load(file)
            results |= {f"{name}.{field}": array[field] for field in array.dtype.names or ()} or {name: array}
            file.unlink()
        return results

    def expected(self, data: Path) -> Arrays:
        """NumPy's results in float64."""
        wide = {name: a.astype(np.float64) if a.dtype.kind == "f" else a for name, a in self.inputs(data).items()}
        return dict(self.reference.compute(np, wide, self.sizes))


def relative_error(result: NDArray[Any] | None, expected: NDArray[Any] | None) -> float:
    """||result - expected|| / ||expected||. It is infinite for a NaN, a wrong shape or a missing array."""
    if result is None or expected is None or result.shape != expected.shape:
        return math.inf
    wide = expected.astype(np.float64)
    # Not by `np.linalg.norm`, after which BLAS's threads spin and slow down whatever is timed next.
    error = math.sqrt(np.square(result - wide).sum() / (np.square(wide).sum() or 1.0))
    return math.inf if math.isnan(error) else error


def worst_error(results: Arrays, expected: Arrays) -> tuple[float, str]:
    """The greatest relative error, and the buffer that has it."""
    return max((relative_error(results.get(name), expected.get(name)), name) for name in results | expected)
