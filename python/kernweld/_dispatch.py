"""Takes NumPy's functions to a kernel's numbers and arrays, or to a graph's."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _operations
from ._array import Array
from ._kernel import script
from ._kernel.arithmetic import of_numpy
from ._kernel.scalars import Scalar, is_number
from ._kernel.views import View, elementwise
from ._libraries import Stored
from ._numbers import Number, derived, is_constant
from .errors import TraceError

_REDUCTIONS = {np.add: "sum", np.minimum: "min", np.maximum: "max", np.logical_and: "all", np.logical_or: "any"}
_RENAMED = {"amin": "min", "amax": "max"}
_VIEWS = ("transpose", "swapaxes", "reshape", "ravel", "squeeze")


def apply(ufunc: np.ufunc, method: str, operands: tuple[Any, ...], options: dict[str, Any]) -> Any:
    operands = tuple(it[()] if isinstance(it, np.ndarray) and not it.shape else it for it in operands)
    if method == "reduce" and ufunc in _REDUCTIONS and isinstance(operands[0], Array):
        return getattr(_operations, _REDUCTIONS[ufunc])(operands[0], options.pop("axis", 0), **options)
    (out,) = options.pop("out", (None,))
    if method != "__call__" or options or ufunc.nout != 1:
        raise TraceError(f"kernweld has `{ufunc.__name__}` only as a plain call with one result")
    if all(isinstance(it, Number) or is_constant(it) for it in operands) and out is None:
        return derived(ufunc, *operands)
    if script.active() is None:
        if ufunc is not np.matmul:
            return _operations.apply(ufunc, operands, out)
        result = _operations.matmul(*operands)
    elif ufunc is np.matmul:
        result = View.of(operands[0]) @ operands[1]
    else:
        result = of_numpy(ufunc, *operands) if all(map(is_number, operands)) else elementwise(ufunc, *operands)
    if out is not None and not isinstance(out, Scalar):
        out[...] = result
    return result if out is None else out


def apply_function(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    name = _RENAMED.get(function.__name__, function.__name__)
    if name in _operations.LIKE_NUMPY:
        return getattr(_operations, name)(*arguments, **keywords)
    if name in _VIEWS:
        return getattr(arguments[0], name)(*arguments[1:], *keywords.values())
    if name in ("shape", "ndim", "size") and len(arguments) == 1:
        return getattr(arguments[0], name)

    def on_host(value: Any) -> Any:
        if isinstance(value, Array) and not isinstance(value._storage, Stored):
            raise TraceError(f"kernweld has no `{name}` of arrays in a `jit` function. Write it as a kernel")
        return value.numpy() if isinstance(value, Array) else value

    from ._launch import mapped

    return function(*mapped(on_host, arguments), **mapped(on_host, keywords))
