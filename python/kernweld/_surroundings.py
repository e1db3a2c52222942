"""What a function reads besides its arguments. A backward pass runs it again, and so needs all that as it was."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _trace
from ._adjoints import is_leaf
from ._array import Array
from ._guards import Snapshot
from ._jit import Function, _Bound, asarray
from ._libraries import is_array
from ._tracing import original
from ._trees import statics, taken_apart
from .errors import InputError


class Surroundings:
    """Those of a call that has just been made."""

    def __init__(self, function: Function | _Bound, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if isinstance(function, _Bound):
            function, arguments = function.__wrapped__, (*function.args, *arguments)
        assert isinstance(function, Function)
        structure = taken_apart((arguments, keywords), is_leaf)[0]
        self._snapshot = Snapshot([function, *(value for _, value in statics(structure))])
        arrays = []
        # In a trace, the pullback looks for stores among the nodes instead.
        if not _trace.active():
            entry, _, leaves = function._find_detached(arguments, keywords)
            arrays = [original(it) for it in leaves[entry.given :]]
            # Python may have computed with these too, and a snapshot sees only into NumPy's and PyTorch's.
            arrays += [
                it for it in self._snapshot.reached if isinstance(it, Array) or is_array(it) and _package(it) == "cupy"
            ]
        # JAX's arrays never change.
        distinct = {id(it): it for it in arrays if not _package(it).startswith("jax")}
        self._arrays = [(it, _contents(it)) for it in distinct.values()]

    def require_unchanged(self) -> None:
        if not self._snapshot.holds():
            raise stale(self._snapshot.changed() or "something")
        if self._arrays and _trace.active():
            raise InputError(
                "this pullback reads an array from outside, and a graph could not tell whether that has changed. "
                "Call `kw.vjp` in the same `jit` function, or give it that array as an argument"
            )
        if any(_contents(array) != before for array, before in self._arrays):
            raise stale("an array")


@contextmanager
def without_draws(*roots: Any) -> Iterator[None]:
    """Python's random numbers are constants of a trace, so those of a backward pass would not be the call's."""
    reached, torch = list(Snapshot(roots).reached), sys.modules.get("torch")
    generators = [it for it in reached if type(it) in (np.random.Generator, np.random.RandomState, random.Random)]
    of_torch = [torch.default_generator, *(it for it in reached if type(it) is torch.Generator)] if torch else []

    def states() -> bytes:
        own = [it.get_state().numpy().tobytes() for it in of_torch]
        return pickle.dumps((random.getstate(), np.random.get_state(legacy=False), generators, own))

    before = states()
    yield
    if states() != before:
        raise InputError(
            "the backward pass runs the function again, and that draws other random numbers in Python. "
            "Give them as an argument, or use `kw.random`"
        )


def stale(what: str) -> InputError:
    return InputError(
        f"the backward pass runs the function again, and {what} that it reads from outside has changed since. "
        "Give that as an argument"
    )


def _package(array: Any) -> str:
    return type(array).__module__.partition(".")[0]


def _contents(array: Any) -> tuple[Any, bytes]:
    """Bytes, so that a NaN equals itself. No count of stores would do, since other libraries can share the memory."""
    if (torch := sys.modules.get("torch")) and torch.is_tensor(array):
        dense = torch.empty(array.numel(), dtype=array.dtype, device="cpu")
        dense.view(array.shape).copy_(array.detach())
        host = dense.view(torch.uint8).numpy()
    elif isinstance(array, np.ndarray) or _package(array) == "cupy":
        host = array
    else:
        host = asarray(array).numpy()
    return tuple(array.shape), host.tobytes()
