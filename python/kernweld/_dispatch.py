"""Takes NumPy's functions to a kernel's numbers and arrays, or to a graph's."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _elementwise, _trace
from ._algorithms import matmul
from ._array import Array
from ._composites import COMPOSITES
from ._elementwise import OPERATIONS
from ._kernel import script
from ._kernel.arithmetic import of_numpy
from ._kernel.complexes import Complex
from ._kernel.scalars import Scalar, is_number
from ._kernel.views import View, elementwise
from ._libraries import Stored
from ._numbers import Number, derived, is_constant
from .errors import TraceError

_REDUCTIONS = {
    np.add: "sum",
    np.multiply: "prod",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_and: "all",
    np.logical_or: "any",
}
_RENAMED = {"amin": "min", "amax": "max", "copyto": "assign", "a_min": "min", "a_max": "max"}
#: NumPy's operations of these names mean something else.
_UNLIKE_NUMPY = ("histogram",)
_METHODS = ("transpose", "swapaxes", "reshape", "ravel", "squeeze")
#: These look only at an array's shape and strides.
_VIEWS = ("expand_dims", "flip", "fliplr", "flipud", "moveaxis", "broadcast_to", "diagonal", "sliding_window_view")


def apply(ufunc: np.ufunc, method: str, operands: tuple[Any, ...], options: dict[str, Any]) -> Any:
    operands = tuple(it[()] if isinstance(it, np.ndarray) and not it.shape else it for it in operands)
    if any(isinstance(it, Complex) for it in operands):
        return NotImplemented
    if method == "reduce" and ufunc in _REDUCTIONS and isinstance(operands[0], Array):
        return OPERATIONS[_REDUCTIONS[ufunc]](operands[0], options.pop("axis", 0), **options)
    if method == "at" and ufunc is np.add and script.active() is None:
        return OPERATIONS["scatter"](*operands, adds=True)
    (out,) = options.pop("out", (None,))
    if method != "__call__" or options or ufunc.nout != 1:
        raise TraceError(f"kernweld has `{ufunc.__name__}` only as a plain call with one result")
    if all(isinstance(it, Number) or is_constant(it) for it in operands) and out is None:
        return derived(ufunc, *operands)
    result: Any
    if script.active() is None:
        if ufunc is not np.matmul:
            return _elementwise.apply(ufunc, operands, out)
        result = matmul(*operands)
    elif ufunc is np.matmul:
        result = View.of(operands[0]) @ operands[1]
    else:
        result = of_numpy(ufunc, *operands) if all(map(is_number, operands)) else elementwise(ufunc, *operands)
    if out is not None and not isinstance(out, Scalar):
        out[...] = result
    return result if out is None else out


def apply_function(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    name = _RENAMED.get(function.__name__, function.__name__)
    if name in OPERATIONS and name not in _UNLIKE_NUMPY:
        if name in ("sort", "argsort"):
            # Every sort here is stable, which suits each of NumPy's kinds.
            keywords = {key: value for key, value in keywords.items() if key not in ("kind", "stable")}
        if name == "take" and len(arguments) == 2 and keywords.get("axis") is None:
            arguments, keywords = (arguments[0].ravel(), arguments[1]), keywords | {"axis": 0}
        return OPERATIONS[name](*arguments, **{_RENAMED.get(key, key): value for key, value in keywords.items()})
    if name in COMPOSITES and _trace.active():
        return COMPOSITES[name](*arguments, **keywords)
    if name in _METHODS and keywords.keys() <= {"axes", "axis", "shape"}:
        return getattr(arguments[0], name)(*arguments[1:], *keywords.values())
    if name in _VIEWS and isinstance(array := arguments[0], Array):
        return array._viewed(array._layout.viewed(lambda phantom: function(phantom, *arguments[1:], **keywords)))
    if name in ("shape", "ndim", "size") and len(arguments) == 1:
        return getattr(arguments[0], name)

    def on_host(value: Any) -> Any:
        if isinstance(value, Array) and not isinstance(value._storage, Stored):
            raise TraceError(f"kernweld has no `{name}` of arrays in a `jit` function. Write it as a kernel")
        if not isinstance(value, Array):
            return value
        # A function that stores to the copy of an array on a GPU has to fail.
        (host := value.numpy()).flags.writeable = value.device.is_host
        return host

    from ._launch import mapped

    return function(*mapped(on_host, arguments), **mapped(on_host, keywords))
