"""Kernels in Python as contestants: a workload's `kernels.py` in kernweld, and the same in Warp, Taichi and Numba."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.library import Library, Prepared
from workload import Arrays, Workload, load_module


def arguments(program: Callable[..., Any], workload: Workload, arrays: dict[str, Any]) -> list[Any]:
    """Its parameters have the graph file's names."""
    named = arrays | workload.graph.get("params", {}) | workload.sizes
    return [named[name] for name in inspect.signature(program).parameters]


class Kernweld(Library):
    """On NumPy's arrays, or on CUDA on PyTorch's tensors."""

    def __init__(self, device: str) -> None:
        self.torch = importlib.import_module("torch") if device == "cuda" else None
        self.description = f"kernweld's package on {'PyTorch' if self.torch else 'NumPy'}"

    def upload(self, array: NDArray[Any]) -> Any:
        return self.torch.from_numpy(array).cuda() if self.torch else array.copy()

    def compile(self, peer: str, workload: Workload, inputs: Arrays) -> Any:
        run = load_module(workload.folder / "kernels.py").run
        self.wait(self.prepare(peer, run, workload, inputs)[0]())
        return run

    def prepare(self, peer: str, compiled: Any, workload: Workload, inputs: Arrays) -> Prepared:
        arrays = {name: self.upload(array) for name, array in inputs.items()}
        states, given = (
            {name: arrays[name] for name in workload.buffers("state")},
            arguments(compiled, workload, arrays),
        )

        def reset() -> None:
            for name, state in states.items():
                state[...] = self.upload(inputs[name])

        return lambda: compiled(*given) or states, reset

    def wait(self, results: dict[str, Any]) -> dict[str, Any]:
        if self.torch:
            self.torch.cuda.synchronize()
        return results

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu() if self.torch else array)


class Rival(Library):
    def __init__(self, name: str, device: str) -> None:
        suffix = "_cuda" if (name, device) == ("numba", "cuda") else ""
        self.module = importlib.import_module(f"benchmark.rivals.in_{name}{suffix}")
        self.module.start(device)
        self.description = self.module.DESCRIPTION

    def compile(self, peer: str, workload: Workload, inputs: Arrays) -> Any:
        """Each compiles at its first call, which the warm-up makes."""
        return getattr(self.module, workload.name.replace("-", "_"))

    def prepare(self, peer: str, compiled: Any, workload: Workload, inputs: Arrays) -> Prepared:
        arrays = {name: self.module.upload(array) for name, array in inputs.items()}
        states = {name: arrays[name] for name in workload.buffers("state")}
        call = compiled(*arguments(compiled, workload, arrays))

        def reset() -> None:
            for name, state in states.items():
                self.module.overwrite(state, inputs[name])

        return lambda: call() or states, reset

    def wait(self, results: dict[str, Any]) -> dict[str, Any]:
        self.module.wait()
        return results

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(self.module.fetch(array))
