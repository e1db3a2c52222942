"""Graph files, as functions."""

from __future__ import annotations

import json
import os
from typing import Any

import numpy as np

from . import _native, _trace
from ._array import Array, adopted
from ._device import Device
from ._dtypes import bfloat16, is_record
from ._jit import Function
from ._kernel.scalars import is_number
from ._numbers import Number
from ._wgsl import by_name
from .errors import InputError, UnsupportedError


def load(path: str | os.PathLike[str], *, device: str | Device | None = None, optimize: bool = True) -> Function:
    """A graph file as a function. It takes inputs, states, params and sizes by name, and returns the outputs in a dict.

    Sizes follow the arrays' shapes. A state that is given is updated in place, and one that is not lasts from call to
    call.
    """
    whole = os.path.abspath(path)
    file = _native.GraphFile(whole)
    stored: dict[str, Any] = {}

    def run(**given: Any) -> dict[str, Array]:
        trace = _trace.current()
        for name, source in file.data_files():
            if name not in given:
                if not str(source).endswith(".npy"):
                    raise UnsupportedError(
                        f"`{name}` comes from {source}, and Python reads only `.npy`. Give it as an array"
                    )
                given[name] = stored[name] if name in stored else stored.setdefault(name, np.load(source))
        sizes = {name: value for name, value in given.items() if file.is_size(name)}
        sizes = {
            name: value.pinned(lambda it: it) if isinstance(value, Number) else value for name, value in sizes.items()
        }
        arrays = {
            name: adopted(value)
            for name, value in given.items()
            if not is_number(value) and not isinstance(value, list | tuple | dict)
        }
        trace.by_reference.update(arrays[name]._buffer for name in stored if given[name] is stored[name])
        shapes = [(name, array.shape) for name, array in arrays.items() if file.is_buffer(name)]
        outputs, inputs = {}, set()
        for buffer in json.loads(file.buffers(list(sizes.items()), shapes)):
            name, element = buffer["name"], buffer["element"]
            dtype = bfloat16 if element == "bf16" else np.dtype(f"{element[0]}{int(element[1:]) // 8}")
            if buffer["role"] == "output":
                if name in given:
                    raise InputError(f"`{name}` is an output of {path}, so it is returned and not given")
                outputs[name] = Array._new(tuple(buffer["shape"]), dtype, name)
            elif buffer["role"] == "input" and name in arrays:
                inputs.add(name)
                if not is_record(arrays[name].dtype) and arrays[name].dtype != dtype:
                    arrays[name] = arrays[name].astype(dtype)
        with by_name(trace, given | sizes | arrays | outputs, inputs) as values:
            trace.add("Call", whole, values)
        return outputs

    run.__name__ = run.__qualname__ = os.path.basename(
        os.path.dirname(whole) if os.path.basename(whole) == "graph.toml" else whole
    )
    return Function(run, device, optimize)
