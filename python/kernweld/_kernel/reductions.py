"""The reductions and products of arrays in a kernel. Each is the method of `View` that has its name."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BOOL, I64, DType, is_float, is_record
from .arithmetic import choose, of_numpy
from .loops import MAX_UNROLLED, counting
from .scalars import Scalar, convert
from .views import View, elementwise, operands_of, packed


def matmul(array: View, other: Any) -> Any:
    if _is_long(array) and isinstance(other, View) and other.shape == array.shape:
        return _folded(operator.add, array.size, lambda at: array[at] * other[at])
    return packed(np.matmul(*operands_of(array, other)))


def dot(array: View, other: Any) -> Any:
    is_product = _is_long(array) and isinstance(other, View) and other.ndim == 1
    return array @ other if is_product else packed(np.dot(*operands_of(array, other)))


def trace(array: View) -> Any:
    return View.of(np.diagonal(array.elements()), array.dtype).sum(-1)


def _sum_type(array: View) -> DType:
    return array.dtype if is_float(array.dtype) else np.zeros(0, array.dtype).sum().dtype


def cumsum(array: View, axis: int | None = None) -> Any:
    return packed(np.cumsum(array.astype(_sum_type(array)).elements(), axis))


def _is_long(array: View) -> bool:
    """Whether it is a line that a loop goes through, since an operation for each element would be too much code."""
    return array.ndim == 1 and array.size > MAX_UNROLLED and not is_record(array.dtype)


def _reduce(array: View, combine: Callable[[Any, Any], Any], axis: int | None, dtype: DType | None = None) -> Any:
    if _is_long(array) and axis in (None, 0, -1):
        return _folded(combine, array.size, lambda at: convert(array[at], array.dtype if dtype is None else dtype))
    items = (array if dtype is None or dtype == array.dtype else array.astype(dtype)).elements()
    return packed(np.frompyfunc(combine, 2, 1).reduce(items.ravel() if axis is None else items, axis or 0))


def sum(array: View, axis: int | None = None) -> Any:
    return _reduce(array, operator.add, axis, _sum_type(array))


def prod(array: View, axis: int | None = None) -> Any:
    return _reduce(array, operator.mul, axis, _sum_type(array))


def mean(array: View, axis: int | None = None) -> Any:
    return array.sum(axis) / (array.size if axis is None else array.shape[axis])


def var(array: View) -> Any:
    return elementwise(np.square, elementwise(np.subtract, array, array.mean())).mean()


def std(array: View) -> Any:
    return np.sqrt(array.var())


def min(array: View, axis: int | None = None) -> Any:
    return _reduce(array, functools.partial(of_numpy, np.minimum), axis)


def max(array: View, axis: int | None = None) -> Any:
    return _reduce(array, functools.partial(of_numpy, np.maximum), axis)


def _position_of(array: View, beats: np.ufunc) -> Any:
    """That of the first element that no other beats, or of the first NaN."""
    best, *rest = array.elements().flat
    position: Any = 0
    for at, own in enumerate(rest, 1):
        wins = (beats(own, best) | np.isnan(own)) & ~np.isnan(best)
        best, position = choose(wins, own, best), choose(wins, at, position)
    return convert(position, I64)


def argmin(array: View) -> Any:
    return _position_of(array, np.less)


def argmax(array: View) -> Any:
    return _position_of(array, np.greater)


def any(array: View, axis: int | None = None) -> Any:
    return _reduce(array, operator.or_, axis, BOOL)


def all(array: View, axis: int | None = None) -> Any:
    return _reduce(array, operator.and_, axis, BOOL)


def _folded(combine: Callable[[Any, Any], Any], count: int, item: Callable[[Any], Scalar]) -> Scalar:
    """`functools.reduce` of some items of one type, as a loop."""
    total = View.of(item(0))
    with counting(count, 1) as position:
        total.store(combine(total.load(), item(position)))
    return total.load()
