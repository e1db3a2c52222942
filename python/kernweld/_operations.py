"""Operations that make arrays, or move their elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _trace, atomic
from ._array import Array, adopted, dtype_or
from ._dtypes import BOOL, I64, DType, common, dtype_of
from ._elementwise import apply, assign, assign_where, broadcast, each, kind_of, mapped, operands_of, operation
from ._kernel.scalars import checked, is_integer, is_number
from ._kernel.sequences import selected
from ._kernel.views import View
from ._layout import shape_of, shared_order
from ._numbers import is_constant
from ._places import assigned_name
from .errors import InputError, TraceError


def _is_whole(index: Any) -> bool:
    return isinstance(index, slice) and index.start is None and index.stop is None and index.step is None


def _picked(array: Array, indices: Any, axis: int) -> tuple[tuple[int, ...], int, list[Any]]:
    """The shape of `array[indices]`, the first axis that they index, and the indices, broadcast."""
    picks = indices if isinstance(indices, tuple) else (indices,)
    axis = normalize_axis_index(operator.index(axis), array.ndim)
    if picks[0] is Ellipsis:
        axis, picks = array.ndim - len(picks) + 1, picks[1:]
    while _is_whole(picks[0]):
        axis, picks = axis + 1, picks[1:]
    while picks[-1] is Ellipsis or _is_whole(picks[-1]):
        picks = picks[:-1]
    if axis < 0 or axis + len(picks) > array.ndim:
        raise IndexError(f"this array has {array.ndim} axes, and is given more indices")
    if any(isinstance(pick, slice) or pick is None or pick is Ellipsis for pick in picks):
        raise TraceError("an index with arrays can have only whole axes around them. Take the slices first")
    values = operands_of(*picks)
    if any(kind_of(value) == BOOL for value in values):
        raise TraceError("the shape of `array[mask]` would follow the data. Use `kw.where`, or `kw.compact`")
    if any(np.dtype(kind_of(value)).kind not in "iu" for value in values):
        raise IndexError("an array that is an index has integers")
    inner = np.broadcast_shapes(*(value.shape for value in values if isinstance(value, Array)))
    return (*array.shape[:axis], *inner, *array.shape[axis + len(values) :]), axis, broadcast(values, inner)


def _place(at: tuple[Any, ...], axis: int, picks: Sequence[Any]) -> tuple[Any, ...]:
    """Where the element `at` of `array[indices]` is in the array."""
    end = axis + max((it.ndim for it in picks if isinstance(it, View)), default=0)
    return (*at[:axis], *(it[at[axis:end]] if isinstance(it, View) else it for it in picks), *at[end:])


@operation
def take(array: Array, indices: Any, axis: int = 0) -> Array:
    """`array[indices]` for arrays of integers, from `axis` on. An index that is out of range gives 0."""
    shape, axis, picks = _picked(array := adopted(array), indices, axis)

    def body(at: tuple[Any, ...], to: View, source: View, *all: Any) -> None:
        to[at] = source[_place(at, axis, all)]

    each("take", body, shape, result := Array._new(shape, array.dtype, "take"), array, *picks, key=axis)
    return result


@operation
def scatter(array: Array, indices: Any, values: Any, adds: bool = False) -> None:
    """`array[indices] = values`, or `np.add.at`. An index that is out of range is dropped."""
    array, (values,) = adopted(array), operands_of(values)
    if not adds and not isinstance(indices, tuple) and (indices := adopted(indices)).dtype == BOOL:
        return assign_where(array, indices, values)
    shape, axis, picks = _picked(array, indices, 0)
    (values,) = broadcast([values], shape)
    # A thread stores to other elements than it loads, so even an operand of the same layout has to be read first.
    operands = [it.copy() if isinstance(it, Array) and it._buffer is array._buffer else it for it in (values, *picks)]

    def body(at: tuple[Any, ...], to: View, source: Any, *all: Any) -> None:
        store = atomic.add if adds else View.__setitem__
        store(to, _place(at, axis, all), source[at] if isinstance(source, View) else source)

    each("scatter", body, shape, array, *operands, key=(axis, bool(adds)))


@operation
def empty(shape: Any, dtype: Any = None) -> Array:
    """A new array. Its type is `float32` unless it is given, or an argument of the function has `float64`."""
    return Array._new(shape_of(shape), dtype_or(dtype, _trace.current().default_float), assigned_name() or "empty")


@operation
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    """A new array with one value."""
    own = kind_of(*operands_of(fill_value))
    result = empty(shape, dtype_or(dtype, _trace.current().default_float if own is float else np.dtype(own)))
    result._buffer.name = assigned_name() or ("zeros" if is_constant(fill_value) and fill_value == 0 else "full")
    # A temporary starts each run as zero, but not each iteration of a loop.
    if _trace.current().open or not (
        is_constant(fill_value) and repr(abs(fill_value)) == repr(fill_value) and fill_value == 0
    ):
        assign(result, fill_value)
    return result


@operation
def zeros(shape: Any, dtype: Any = None) -> Array:
    """A new array of zeros, of `empty`'s type."""
    return full(shape, 0, dtype_or(dtype, _trace.current().default_float))


@operation
def ones(shape: Any, dtype: Any = None) -> Array:
    """A new array of ones, of `empty`'s type."""
    return full(shape, 1, dtype_or(dtype, _trace.current().default_float))


@operation
def empty_like(array: Array, dtype: Any = None) -> Array:
    """A new array of another's shape and type."""
    return empty(array.shape, dtype_or(dtype, dtype_of(array.dtype)))


@operation
def full_like(array: Array, fill_value: Any, dtype: Any = None) -> Array:
    """As `empty_like`, with one value."""
    return full(array.shape, fill_value, dtype_or(dtype, dtype_of(array.dtype)))


@operation
def zeros_like(array: Array, dtype: Any = None) -> Array:
    """As `empty_like`, with zeros."""
    return full_like(array, 0, dtype)


@operation
def ones_like(array: Array, dtype: Any = None) -> Array:
    """As `empty_like`, with ones."""
    return full_like(array, 1, dtype)


@operation
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    """As NumPy's."""
    start, stop = (0, start) if stop is None else (start, stop)
    is_whole = all(map(is_integer, (start, stop, step)))
    count = max(operator.index(math.ceil((stop - start) / step)), 0)
    result = empty(count, dtype_or(dtype, I64 if is_whole else _trace.current().default_float))
    each(
        "arange", lambda at, to, first, gap: to.__setitem__(at, first + at[0] * gap), result.shape, result, start, step
    )
    return result


@operation
def copy(array: Array) -> Array:
    """A new, dense array with the same contents."""
    array = adopted(array)
    return _copied(array, array.dtype, None)


@operation
def astype(array: Array, dtype: Any, *, copy: bool = True) -> Array:
    """A copy in another type. A float that an integer cannot hold goes to the nearest that it can."""
    array = adopted(array)
    if not copy and array.dtype == dtype_of(dtype):
        return array
    return _copied(array, dtype_of(dtype), array._layout.order)


def _copied(array: Array, dtype: DType, order: Sequence[int] | None) -> Array:
    assign(result := Array._new(array.shape, dtype, f"a copy of {array._buffer.name}", order), array)
    return result


@operation
def swap(a: Array, b: Array) -> None:
    """Exchanges the contents of two arrays of one shape and type. In a loop that mostly moves no data."""
    a, b = adopted(a), adopted(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        raise InputError(f"`swap` takes two arrays that are alike, and not {a} and {b}")
    order = shared_order([a._layout, b._layout], a.ndim)
    a, b = a.transpose(order), b.transpose(order)
    if a._is_dense and b._is_dense and not (a._buffer is b._buffer and a._layout.overlaps(b._layout)):
        _trace.current().add("Swap", a._part(True), b._part(True))
    else:
        old = a.copy()
        assign(a, b)
        assign(b, old)


@operation
def where(condition: Any, x: Any, y: Any) -> Array:
    """`x` where the condition holds, and `y` elsewhere."""
    values = operands_of(condition, x, y)
    kinds = [kind_of(value) for value in values[1:]]
    dtype = _trace.current().default_float if set(kinds) in ({float}, {int, float}) else common(*kinds)
    return mapped("where", lambda test, a, b: selected(test, checked(a, dtype), checked(b, dtype)), dtype, *values)


@operation
def clip(array: Array, min: Any = None, max: Any = None) -> Array:
    """Each element, kept between two bounds."""
    raised = astype(array, adopted(array).dtype) if min is None else apply(np.maximum, (array, min), None)
    return raised if max is None else apply(np.minimum, (raised, max), None)


@operation
def roll(array: Array, shift: Any, axis: Any = None) -> Array:
    """As NumPy's."""
    array = adopted(array)
    if axis is None:
        return roll(array.ravel(), shift, 0).reshape(array.shape)
    if isinstance(shift, tuple | list) and not isinstance(axis, tuple | list):
        axis = [axis] * len(shift)
    axes = [
        normalize_axis_index(operator.index(it), array.ndim)
        for it in (axis if isinstance(axis, tuple | list) else [axis])
    ]
    shifts = shift if isinstance(shift, tuple | list) else [shift] * len(axes)
    total = [sum(by for by, it in zip(shifts, axes, strict=True) if it == own) for own in range(array.ndim)]

    def body(at: tuple[Any, ...], to: View, source: View, by: list[Any]) -> None:
        to[at] = source[tuple((own - moved) % extent for own, moved, extent in zip(at, by, to.shape, strict=True))]

    order = shared_order([array._layout], array.ndim)
    result = Array._new(array.shape, array.dtype, assigned_name() or "roll", order)
    to, source = result.transpose(order), array.transpose(order)
    each("roll", body, to.shape, to, source, [total[axis] for axis in order])
    return result


@operation
def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    """As NumPy's."""
    parts = [adopted(array) for array in arrays]
    axis = normalize_axis_index(operator.index(axis), parts[0].ndim)
    if len({(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise InputError(f"arrays of the shapes {[part.shape for part in parts]} cannot be joined along axis {axis}")
    shape = (*parts[0].shape[:axis], sum(part.shape[axis] for part in parts), *parts[0].shape[axis + 1 :])
    result, start = empty(shape, common(*(part.dtype for part in parts))), 0
    for part in parts:
        result[(*[slice(None)] * axis, slice(start, start := start + part.shape[axis]))] = part
    return result


@operation
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    """As NumPy's."""
    parts = [adopted(array) for array in arrays]
    axis = normalize_axis_index(operator.index(axis), parts[0].ndim + 1)
    return concatenate([part[(*[slice(None)] * axis, None)] for part in parts], axis)


@operation
def diff(array: Array, n: int = 1, axis: int = -1) -> Array:
    """As NumPy's."""
    lines = adopted(array).swapaxes(axis, 0)
    for _ in range(n):
        lines = lines[1:] != lines[:-1] if lines.dtype == BOOL else lines[1:] - lines[:-1]
    return lines.swapaxes(axis, 0)


@operation
def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """As NumPy's, with the modes `constant`, `edge` and `wrap`."""
    array = adopted(array)
    if mode not in ("constant", "edge", "wrap") or not is_number(constant_values):
        raise TraceError("`pad` has the modes `edge` and `wrap`, and `constant` with one value")
    widths = [shape_of(list(pair)) for pair in np.broadcast_to(np.array(pad_width, object), (array.ndim, 2))]
    starts, extents = tuple(pair[0] for pair in widths), array.shape
    shape = tuple(extent + before + after for extent, (before, after) in zip(extents, widths, strict=True))
    if mode == "constant":
        result = full(shape, constant_values, array.dtype)
        result[tuple(slice(start, start + extent) for start, extent in zip(starts, extents, strict=True))] = array
        return result

    def inside(at: Any, start: int, extent: int) -> Any:
        return (at - start) % extent if mode == "wrap" else np.minimum(np.maximum(at - start, 0), extent - 1)

    def body(at: tuple[Any, ...], to: View, source: View) -> None:
        to[at] = source[tuple(map(inside, at, starts, extents))]

    each("pad", body, shape, result := empty(shape, array.dtype), array, key=(mode, starts))
    return result


@operation
def draw(shape: Any, seed: Any, dtype: Any, is_normal: bool) -> Array:
    from ._control import count_formula

    result, trace = empty(shape, dtype), _trace.current()
    trace.add("Random", result._part(True), count_formula(trace, seed), bool(is_normal))
    return result
