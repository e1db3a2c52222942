"""Reductions of arrays, with NumPy's axes and types."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import _trace
from ._array import Array, adopted, dtype_or
from ._dtypes import BOOL, F32, F64, I64, U32, U64, is_float
from ._elementwise import apply, operation
from ._layout import inverse, shared_order
from ._operations import astype, ones
from .errors import InputError, TraceError


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """The axes that an `axis` argument names, counted from the first."""
    named = range(ndim) if axis is None else axis if isinstance(axis, tuple | list) else (axis,)
    return normalize_axis_tuple([operator.index(it) for it in named], ndim)


def _reduce(reduction: str, array: Array, axis: Any, keepdims: bool) -> Array:
    """With the axes in their order in memory, so that a transposed array needs no copy."""
    axes = _axes(axis, array.ndim)
    # A position among several axes counts in C's order.
    is_free = len(axes) == 1 or not reduction.startswith("Arg")
    order = shared_order([array._layout] * is_free, array.ndim)
    result = _reduce_runs(reduction, array.transpose(order), sorted(map(order.index, axes))).transpose(inverse(order))
    return result if keepdims else result.reshape([extent for at, extent in enumerate(result.shape) if at not in axes])


def _reduce_runs(reduction: str, array: Array, axes: list[int]) -> Array:
    """Over each run of neighbouring axes in turn. Each of them keeps one element."""
    kept = [1 if at in axes else extent for at, extent in enumerate(array.shape)]
    shape, result = list(array.shape), array
    while True:
        end = start = axes.pop() + 1 if axes else 0
        start -= end > 0
        while axes and axes[-1] == start - 1:
            start = axes.pop()
        sides = [math.prod(shape[:start]), math.prod(shape[start:end]), math.prod(shape[end:])]
        if sides[1] == 0 and reduction != "Sum":
            raise InputError(f"no elements have a `{reduction.lower()}`")
        shape[start:end] = []
        source = result.reshape(sides if sides[2] != 1 else sides[:2] if sides[0] != 1 else sides[1])
        result = Array._new(tuple(shape), U32 if reduction.startswith("Arg") else array.dtype, reduction.lower())
        _trace.current().add("Reduce", reduction, source._part(), result._part(True), 1 if source.ndim > 1 else None)
        if not axes:
            return result.reshape(kept)


def summed_as(array: Array, dtype: Any) -> Array:
    """NumPy adds integers up in 64 bits."""
    own = dtype_or(dtype, array.dtype if is_float(array.dtype) else U64 if array.dtype.kind == "u" else I64)
    return array if own == array.dtype else astype(array, own)


@operation
def sum(array: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum of all elements, or along some axes. Floats are added in a fixed tree."""
    return _reduce("Sum", summed_as(adopted(array), dtype), axis, bool(keepdims))


@operation
def prod(array: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product of all elements, or along some axes. The library has none, so each launch halves an axis."""
    result = summed_as(adopted(array), dtype).copy()
    axes = _axes(axis, result.ndim)
    for own in axes:
        lines = result.swapaxes(own, 0)
        lines = lines if len(lines) else ones((1, *lines.shape[1:]), lines.dtype)
        while half := len(lines) // 2:
            lines[:half] *= lines[-half:]
            lines = lines[:-half]
        result = lines.swapaxes(own, 0)
    return result if keepdims else result.reshape([extent for at, extent in enumerate(result.shape) if at not in axes])


@operation
def mean(array: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The mean of all elements, or along some axes."""
    array = adopted(array)
    own = dtype_or(dtype, array.dtype if is_float(array.dtype) else F64)
    total = sum(array, axis, F32 if own.itemsize < 4 else own, keepdims=keepdims)
    result = total / (array.size // builtins.max(total.size, 1))
    return result if result.dtype == own else astype(result, own)


@operation
def var(array: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    """The variance, from the differences to the mean."""
    array = adopted(array)
    deviation = array - mean(array, axis, keepdims=True)
    total = sum(deviation * deviation, axis, keepdims=keepdims)
    return total / (array.size // builtins.max(total.size, 1) - ddof)


@operation
def std(array: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    """The root of the variance."""
    return apply(np.sqrt, (var(array, axis, ddof=ddof, keepdims=keepdims),), None)


@operation
def norm(array: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """The root of the sum of squares. For vectors, `ord` may also be 1 or infinity."""
    array = adopted(array)
    array = array if is_float(array.dtype) else astype(array, F64)
    is_of_vectors = array.ndim == 1 if axis is None else not isinstance(axis, tuple | list)
    if ord is None or ord == (2 if is_of_vectors else "fro"):
        return apply(np.sqrt, (sum(array * array, axis, keepdims=keepdims),), None)
    if not is_of_vectors or ord not in (1, math.inf):
        raise TraceError("`norm` has the orders 1, 2 and infinity for vectors, and only Frobenius's for matrices")
    return sum(abs(array), axis, keepdims=keepdims) if ord == 1 else max(abs(array), axis, keepdims=keepdims)


@operation
def min(array: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The least of all elements, or along some axes. A NaN makes it NaN."""
    return _reduce("Min", adopted(array), axis, bool(keepdims))


@operation
def max(array: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The greatest of all elements, or along some axes. A NaN makes it NaN."""
    return _reduce("Max", adopted(array), axis, bool(keepdims))


@operation
def argmin(array: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, or else of the first least element."""
    return astype(_reduce("ArgMin", adopted(array), axis, bool(keepdims)), I64)


@operation
def argmax(array: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, or else of the first greatest element."""
    return astype(_reduce("ArgMax", adopted(array), axis, bool(keepdims)), I64)


@operation
def any(array: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    return astype(sum(astype(array, BOOL), axis, U32, keepdims=keepdims), BOOL)


@operation
def all(array: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return ~any(~astype(array, BOOL), axis, keepdims=keepdims)
