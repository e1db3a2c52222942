"""Graph files, as functions."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

import numpy as np

from . import _native, _trace
from ._array import Array, adopted
from ._device import Device
from ._dtypes import U8, bfloat16, is_record
from ._jit import Function
from ._kernel.scalars import is_number
from ._layout import Layout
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
        outputs, inputs, records = {}, set(), []
        for buffer in _buffers(file, list(sizes.items()), shapes):
            name, element = buffer["name"], buffer["element"]
            dtype = bfloat16 if element == "bf16" else np.dtype(f"{element[0]}{int(element[1:]) // 8}")
            if buffer["role"] == "output":
                if name in given:
                    raise InputError(f"`{name}` is an output of {path}, so it is returned and not given")
                outputs[name] = Array._new(tuple(buffer["shape"]), dtype, name)
            elif name in arrays:
                array, is_input = arrays[name], buffer["role"] == "input"
                inputs |= {name} if is_input else set()
                if is_record(array.dtype) and array._buffer.dtype != dtype == U8:
                    # A buffer of structs has bytes, and records whose fields have one type are stored as that type.
                    arrays[name] = Array._new((*array.shape, array.itemsize), U8, name)
                    copy = arrays[name]._viewed(Layout.dense(array.dtype, array.shape))
                    copy[...] = array
                    records += [] if is_input else [(array, copy)]
                elif is_input and not is_record(array.dtype) and array.dtype != dtype:
                    arrays[name] = array.astype(dtype)
        with by_name(trace, given | sizes | arrays | outputs, inputs) as values:
            trace.add("Call", whole, values)
        for array, copy in records:
            array[...] = copy
        return outputs

    run.__name__ = run.__qualname__ = os.path.basename(
        os.path.dirname(whole) if os.path.basename(whole) == "graph.toml" else whole
    )
    return Function(run, device, optimize)


def _buffers(file: _native.GraphFile, sizes: list[Any], shapes: list[tuple[str, tuple[int, ...]]]) -> Any:
    """A file's buffers, for arrays of these shapes."""
    try:
        return json.loads(file.buffers(sizes, shapes))
    except InputError:
        # The cells of a struct or a vector may come as a last axis, which the file does not count among its sizes.
        declared = {it["name"]: tuple(it["shape"]) for it in json.loads(file.buffers(sizes, []))}

        def without_cells(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
            with contextlib.suppress(InputError):
                if len(shape) == len(declared[name]) > 1 and shape[-1] == declared[name][-1]:
                    file.buffers(sizes, [(name, declared[name][:-1])])
                    return shape[:-1]
            return shape

        return json.loads(file.buffers(sizes, [(name, without_cells(name, shape)) for name, shape in shapes]))
