"""PyTorch as a contestant. On CUDA, each whole run is captured in a CUDA graph."""

import functools
import warnings
from contextlib import nullcontext
from types import ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmark.library import CORES, SCRATCH, Call, Library, Prepared
from workload import Arrays, Workload, load_reference

MODES = {"torch-compile": None, "torch-tuned": "max-autotune-no-cudagraphs"}


class Torch(Library):
    def __init__(self, device: str, peers: list[str]) -> None:
        warnings.filterwarnings("ignore", category=UserWarning, module="workload_")
        torch.set_grad_enabled(False)
        torch.set_num_threads(min(torch.get_num_threads(), CORES))
        self.device, self.is_cuda = device, device == "cuda"
        # Compiling, tuning and the libraries' set-up must come before a capture, and on its stream.
        self.stream = torch.cuda.Stream() if self.is_cuda else None
        ones = torch.ones(64, device=device)
        if MODES.keys() & set(peers):
            # This loads the compiler, while the inputs are being made.
            torch.compile(lambda x: (x + 1).sum())(ones)
        self.wait({})
        self.description = f"PyTorch {torch.__version__}"

    def upload(self, array: NDArray[Any]) -> Any:
        """Always a copy. Torch has few operations on uint32, and the workloads' integers fit in int32."""
        return torch.from_numpy(array.view(np.int32) if array.dtype == np.uint32 else array).to(self.device, copy=True)

    def bind(self, peer: str, reference: ModuleType, workload: Workload, arrays: dict[str, Any]) -> Call:
        """It has been called once."""
        sizes = workload.sizes | {"scratch": SCRATCH[self.device, peer in MODES]}
        call: Call = functools.partial(reference.compute, torch, arrays, sizes)
        if peer == "torch-fused":
            call = reference.torch_fused(torch, arrays, sizes)
        self.wait({})
        with torch.cuda.stream(self.stream) if self.is_cuda else nullcontext():
            self.wait(call())
        return call

    def compile(self, peer: str, workload: Workload, inputs: Arrays) -> ModuleType:
        reference = load_reference(workload.folder)
        if peer in MODES:
            for name in getattr(reference, "TORCH_COMPILE", ["step" if hasattr(reference, "step") else "compute"]):
                compiled = torch.compile(getattr(reference, name), fullgraph=True, dynamic=False, mode=MODES[peer])
                setattr(reference, name, compiled)
            self.bind(peer, reference, workload, {name: self.upload(array) for name, array in inputs.items()})
        return reference

    def prepare(self, peer: str, compiled: ModuleType, workload: Workload, inputs: Arrays) -> Prepared:
        arrays = {name: self.upload(array) for name, array in inputs.items()}
        call = self.bind(peer, compiled, workload, arrays)

        def reset() -> None:
            for name in workload.buffers("state"):
                arrays[name].copy_(self.upload(inputs[name]))

        return captured(call, self.stream) if self.is_cuda else call, reset

    def wait(self, results: dict[str, Any]) -> dict[str, Any]:
        if self.is_cuda:
            torch.cuda.synchronize()
        return results

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu().numpy())

    def release(self) -> None:
        super().release()
        if self.is_cuda:
            torch.cuda.empty_cache()


def captured(call: Call, stream: Any) -> Call:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = call()

    def replay(keep_alive: Call = call) -> dict[str, Any]:  # the graph holds only the addresses of its inputs
        graph.replay()
        return results

    return replay
