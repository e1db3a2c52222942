"""PyTorch as a contestant. On CUDA, each whole run is captured in a CUDA graph."""

import functools
import os
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmark.library import SCRATCH, Call, Library, Prepared
from workload import Arrays, Workload

MODES = {"torch-compile": None, "torch-tuned": "max-autotune-no-cudagraphs"}


class Torch(Library):
    def __init__(self, device: str, peers: list[str]) -> None:
        warnings.filterwarnings("ignore", category=UserWarning, module="workload_")
        torch.set_grad_enabled(False)
        if hasattr(os, "sched_getaffinity"):
            torch.set_num_threads(min(torch.get_num_threads(), len(os.sched_getaffinity(0))))
        self.device, self.is_cuda = device, device == "cuda"
        ones = torch.ones(64, device=device)
        if MODES.keys() & set(peers):
            # This loads the compiler, so that no workload's first call counts that.
            torch.compile(lambda x: (x + 1).sum())(ones)
        self.wait({})
        self.description = f"PyTorch {torch.__version__}"

    def upload(self, array: NDArray[Any]) -> Any:
        """Always a copy. Torch has few operations on uint32, and the workloads' integers fit in int32."""
        return torch.from_numpy(array.view(np.int32) if array.dtype == np.uint32 else array).to(self.device, copy=True)

    def prepare(self, peer: str, workload: Workload, inputs: Arrays) -> Prepared:
        reference, sizes = workload.reference, workload.sizes | {"scratch": SCRATCH[self.device, peer in MODES]}
        arrays = {name: self.upload(array) for name, array in inputs.items()}
        if peer in MODES:
            torch.compiler.reset()
            for name in getattr(reference, "TORCH_COMPILE", ["step" if hasattr(reference, "step") else "compute"]):
                compiled = torch.compile(getattr(reference, name), fullgraph=True, dynamic=False, mode=MODES[peer])
                setattr(reference, name, compiled)
        call: Call = functools.partial(reference.compute, torch, arrays, sizes)
        if peer == "torch-fused":
            call = reference.torch_fused(torch, arrays, sizes)
        self.wait({})

        def begin() -> Call:
            if self.is_cuda:
                return captured(call)
            call()
            return call

        def reset() -> None:
            for name in workload.buffers("state"):
                arrays[name].copy_(self.upload(inputs[name]))

        return begin, reset

    def wait(self, results: dict[str, Any]) -> dict[str, Any]:
        if self.is_cuda:
            torch.cuda.synchronize()
        return results

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu().numpy())

    def release(self) -> None:
        if self.is_cuda:
            torch.cuda.empty_cache()


def captured(call: Call) -> Call:
    # Compiling, tuning and the libraries' set-up must come before the capture, and on its stream.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        results = call()

    def replay(keep_alive: Call = call) -> dict[str, Any]:  # the graph holds only the addresses of its inputs
        graph.replay()
        return results

    replay()
    torch.cuda.synchronize()
    return replay
