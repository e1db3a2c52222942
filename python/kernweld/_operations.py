"""Operations on whole arrays. In a `jit` function each adds launches that fuse, and outside one it runs at once."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _trace
from ._array import Array, adopted, dtype_or
from ._dtypes import BOOL, F32, F64, I32, I64, U32, U64, DType, common, dtype_of, is_float, is_record, resolve
from ._kernel import script
from ._kernel.arithmetic import of_numpy
from ._kernel.scalars import checked, convert, is_number, kind
from ._kernel.sequences import selected
from ._kernel.views import View
from ._layout import shape_of
from ._numbers import is_constant
from ._places import here
from ._threads import coordinates
from .errors import InputError, TraceError

P = ParamSpec("P")
R = TypeVar("R")

#: The names of those that NumPy has too, with the same meaning.
LIKE_NUMPY: set[str] = set()


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Has a function of traced arrays work outside a trace too, and in a kernel if NumPy's of that name does."""
    compiled: list[Any] = []
    name = function.__name__
    LIKE_NUMPY.update([name] if hasattr(np, name) else [])

    @functools.wraps(function)
    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        if script.active():
            from ._kernel.library import call_of_kernweld

            return call_of_kernweld(name, list(arguments), keywords)
        if _trace.active():
            return function(*arguments, **keywords)
        from ._jit import Function

        compiled[:] = compiled or [Function(function)]
        return compiled[0](*arguments, **keywords)

    return dispatch


def each(name: str, body: Callable[..., None], shape: tuple[int, ...], *operands: Any, key: Any = None) -> None:
    """Launches `body(coordinates, *operands)` for each place in a shape."""
    from ._launch import Work, launch

    work = Work(
        name, here(), lambda _, values: body(coordinates()[: len(shape)], *values), (name, key), is_elementwise=True
    )
    launch(work, shape or (1,), list(operands))


def mapped(
    name: str, function: Callable[..., Any], dtype: DType, *operands: Any, out: Array | None = None, key: Any = None
) -> Array:
    """`function` of the elements of operands that broadcast."""
    values = [it if is_number(it) else adopted(it) for it in operands]
    shape = out.shape if out is not None else np.broadcast_shapes(*(it.shape for it in values if isinstance(it, Array)))
    result = Array._new(shape, dtype, name) if out is None else out
    if (
        0 in (stride for extent, stride in zip(shape, result._layout.strides, strict=True) if extent > 1)
        and result.size
    ):
        raise InputError("this array repeats its elements, so it cannot be written as a whole")

    def body(at: tuple[Any, ...], to: View, *sources: Any) -> None:
        to[at] = function(*(source[at] if isinstance(source, View) else source for source in sources))

    views = [it._viewed(it._layout.broadcast(shape)) if isinstance(it, Array) else it for it in values]
    each(name, body, shape, result, *views, key=key)
    return result


def _kind(operand: Any) -> Any:
    return kind(operand) if is_number(operand) else operand.dtype


def _operands(*values: Any) -> list[Any]:
    return [value if is_number(value) else adopted(value) for value in values]


@operation
def apply(ufunc: np.ufunc, operands: tuple[Any, ...], out: Any) -> Array:
    values = _operands(*operands)
    dtype = resolve(ufunc, *map(_kind, values))[-1]
    if out is not None:
        out = adopted(out)
        if not np.can_cast(F32 if is_float(dtype) else dtype, F32 if is_float(out.dtype) else out.dtype, "same_kind"):
            raise TypeError(f"the {dtype} of `{ufunc.__name__}` cannot be stored to an array of {out.dtype}")
    return mapped(ufunc.__name__, functools.partial(of_numpy, ufunc), dtype, *values, out=out)


@operation
def assign(to: Array, value: Any) -> None:
    to, trace = adopted(to), _trace.current()
    value = (
        trace.lifted(value) if is_number(value) or is_record(to.dtype) and isinstance(value, tuple) else adopted(value)
    )
    if isinstance(value, Array) and value._buffer is to._buffer and value._layout == to._layout:
        return
    if is_constant(value) and to._is_dense and (value == 0 and math.copysign(1, value) > 0):
        trace.add("Fill", to._part(True), _trace.literal(0))
    elif (
        isinstance(value, Array)
        and (value.shape, value.dtype) == (to.shape, to.dtype)
        and to._is_dense
        and value._is_dense
    ):
        trace.add("Copy", value._part(), to._part(True))
    elif isinstance(value, tuple):
        for name, part in zip(to.dtype.names or (), value, strict=True):
            assign(to[name], part)
    else:
        mapped("copy" if isinstance(value, Array) else "fill", lambda element: element, to.dtype, value, out=to)


@operation
def assign_where(to: Array, mask: Any, value: Any) -> None:
    if (
        isinstance(mask, tuple)
        or (mask := adopted(mask)).dtype != BOOL
        or not is_number(value)
        and adopted(value).shape
    ):
        raise TraceError("by an array, kernweld assigns only one number under a mask. Write a kernel that scatters")
    mask = mask[(..., *[None] * (to.ndim - mask.ndim))]
    mapped(
        "assign", lambda test, new, old: selected(test, checked(new, old.dtype), old), to.dtype, mask, value, to, out=to
    )


@operation
def take(array: Array, indices: Any, axis: int = 0) -> Array:
    """`array[indices]` for arrays of integers, from `axis` on. An index that is out of range gives 0."""
    array, picks = adopted(array), indices if isinstance(indices, tuple) else (indices,)
    axis = normalize_axis_index(operator.index(axis), array.ndim)
    while isinstance(picks[0], slice) and picks[0] == slice(None):
        axis, picks = axis + 1, picks[1:]
    if builtins.any(isinstance(pick, slice) or pick is None or pick is Ellipsis for pick in picks):
        raise TraceError("an index with arrays can have only whole axes before them. Take the slices first")
    values = _operands(*picks)
    if builtins.any(_kind(value) == BOOL for value in values):
        raise TraceError("the shape of `array[mask]` would follow the data. Use `kw.where`, or `kw.compact`")
    inner = np.broadcast_shapes(*(value.shape for value in values if isinstance(value, Array)))
    result = Array._new((*array.shape[:axis], *inner, *array.shape[axis + len(values) :]), array.dtype, "take")

    def body(at: tuple[Any, ...], to: View, source: View, *all: Any) -> None:
        within = at[axis : axis + len(inner)]
        to[at] = source[
            (*at[:axis], *(it[within] if isinstance(it, View) else it for it in all), *at[axis + len(inner) :])
        ]

    views = [it._viewed(it._layout.broadcast(inner)) if isinstance(it, Array) else it for it in values]
    each("take", body, result.shape, result, array, *views, key=axis)
    return result


LIKE_NUMPY.discard("take")


@operation
def empty(shape: Any, dtype: Any = None) -> Array:
    """A new array. Its type is `float32` unless it is given, or an argument of the function has `float64`."""
    return Array._new(shape_of(shape), dtype_or(dtype, _trace.current().default_float), "empty")


@operation
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    """A new array with one value."""
    own = _kind(*_operands(fill_value))
    result = empty(shape, dtype_or(dtype, _trace.current().default_float if own is float else np.dtype(own)))
    result._buffer.name = "zeros" if is_constant(fill_value) and fill_value == 0 else "full"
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
    is_whole = builtins.all(kind(end) is int for end in (start, stop, step))
    count = builtins.max(int(-((start - stop) // step)), 0)
    result = empty(count, dtype_or(dtype, I64 if is_whole else _trace.current().default_float))
    each(
        "arange", lambda at, to, first, gap: to.__setitem__(at, first + at[0] * gap), result.shape, result, start, step
    )
    return result


@operation
def copy(array: Array) -> Array:
    """A new, dense array with the same contents."""
    return astype(array, adopted(array).dtype)


@operation
def astype(array: Array, dtype: Any) -> Array:
    """A copy in another type. A float that an integer cannot hold goes to the nearest that it can."""
    array = adopted(array)
    assign(result := Array._new(array.shape, dtype_of(dtype), f"a copy of {array._buffer.name}"), array)
    return result


@operation
def swap(a: Array, b: Array) -> None:
    """Exchanges the contents of two arrays of one shape and type. In a loop that mostly moves no data."""
    a, b = adopted(a), adopted(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        raise InputError(f"`swap` takes two arrays that are alike, and not {a} and {b}")
    if a._is_dense and b._is_dense and not (a._buffer is b._buffer and a._layout.overlaps(b._layout)):
        _trace.current().add("Swap", a._part(True), b._part(True))
    else:
        old = a.copy()
        assign(a, b)
        assign(b, old)


@operation
def where(condition: Any, x: Any, y: Any) -> Array:
    """`x` where the condition holds, and `y` elsewhere."""
    values = _operands(condition, x, y)
    kinds = [_kind(value) for value in values[1:]]
    dtype = _trace.current().default_float if set(kinds) in ({float}, {int, float}) else common(*kinds)
    return mapped("where", lambda test, a, b: selected(test, checked(a, dtype), checked(b, dtype)), dtype, *values)


@operation
def clip(array: Array, min: Any = None, max: Any = None) -> Array:
    """Each element, kept between two bounds."""
    raised = copy(array) if min is None else apply(np.maximum, (array, min), None)
    return raised if max is None else apply(np.minimum, (raised, max), None)


@operation
def roll(array: Array, shift: Any, axis: Any = None) -> Array:
    """As NumPy's."""
    array = adopted(array)
    if axis is None:
        return roll(array.ravel(), shift, 0).reshape(array.shape)
    axes = [
        normalize_axis_index(operator.index(it), array.ndim)
        for it in (axis if isinstance(axis, tuple | list) else [axis])
    ]
    shifts = shift if isinstance(shift, tuple | list) else [shift] * len(axes)
    total = [builtins.sum(by for by, it in zip(shifts, axes, strict=True) if it == own) for own in range(array.ndim)]

    def body(at: tuple[Any, ...], to: View, source: View, by: list[Any]) -> None:
        to[at] = source[tuple((own - moved) % extent for own, moved, extent in zip(at, by, to.shape, strict=True))]

    result = empty_like(array)
    each("roll", body, array.shape, result, array, total)
    return result


@operation
def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    """As NumPy's."""
    parts = [adopted(array) for array in arrays]
    axis = normalize_axis_index(operator.index(axis), parts[0].ndim)
    if len({(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise InputError(f"arrays of the shapes {[part.shape for part in parts]} cannot be joined along axis {axis}")
    shape = (*parts[0].shape[:axis], builtins.sum(part.shape[axis] for part in parts), *parts[0].shape[axis + 1 :])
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


def _reduce(reduction: str, array: Array, axis: Any, keepdims: bool) -> Array:
    """Over each run of neighbouring axes in turn."""
    axes = range(array.ndim) if axis is None else axis if isinstance(axis, tuple | list) else (axis,)
    axes = sorted(normalize_axis_tuple([operator.index(it) for it in axes], array.ndim))
    kept = [1 if at in axes else extent for at, extent in enumerate(array.shape) if keepdims or at not in axes]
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


def _summed_as(array: Array, dtype: Any) -> Array:
    """NumPy adds integers up in 64 bits."""
    own = dtype_or(dtype, array.dtype if is_float(array.dtype) else U64 if array.dtype.kind == "u" else I64)
    return array if own == array.dtype else astype(array, own)


@operation
def sum(array: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum of all elements, or along some axes. Floats are added in a fixed tree."""
    return _reduce("Sum", _summed_as(adopted(array), dtype), axis, bool(keepdims))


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
def norm(array: Array, *, axis: Any = None, keepdims: bool = False) -> Array:
    """The root of the sum of squares."""
    array = adopted(array)
    array = array if is_float(array.dtype) else astype(array, F64)
    return apply(np.sqrt, (sum(array * array, axis, keepdims=keepdims),), None)


LIKE_NUMPY.add("norm")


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


def _line(name: str, array: Array, axis: Any) -> Array:
    """The library scans and sorts one line."""
    if axis is not None and array.size != array.shape[normalize_axis_index(operator.index(axis), array.ndim)]:
        raise TraceError(f"`{name}` takes one line, or all elements with `axis=None`. For many lines, write a kernel")
    return array if axis is not None else array.ravel()


@operation
def cumsum(array: Array, axis: int | None = None, dtype: Any = None, *, exclusive: bool = False) -> Array:
    """Running sums. With `exclusive`, each leaves its own element out."""
    source = _line("cumsum", _summed_as(adopted(array), dtype), axis)
    result = empty_like(source)
    _trace.current().add("Scan", source._part(), result._part(True), bool(exclusive))
    return result


@operation
def sort(array: Array, axis: int | None = -1) -> Array:
    """A sorted copy, with NaNs last."""
    result = copy(_line("sort", adopted(array), axis))
    _trace.current().add("Sort", result.ravel()._part(True), None)
    return result


@operation
def sort_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """Copies of both in the order of the keys, which is stable. `values` has an element or a row for each key."""
    keys, values = copy(keys), copy(values)
    _trace.current().add("Sort", keys._part(True), values._part(True))
    return keys, values


@operation
def argsort(array: Array, axis: int | None = -1) -> Array:
    """The positions that sort it, stably."""
    line = _line("argsort", adopted(array), axis)
    return astype(sort_by_key(line.ravel(), arange(line.size, dtype=I32))[1], I64).reshape(line.shape)


@operation
def top_k(array: Array, k: int) -> tuple[Array, Array]:
    """The `k` greatest elements along the last axis in descending order, and their positions."""
    array = adopted(array)
    values, positions = (empty((*array.shape[:-1], k), dtype) for dtype in (array.dtype, U32))
    _trace.current().add("TopK", array._part(), values._part(True), positions._part(True))
    return values, astype(positions, I64)


@operation
def compact(array: Array, keep: Array) -> tuple[Array, Array]:
    """An array of the same shape with the rows that `keep` holds for at its front, then zeros; and how many they are."""
    array, flags = adopted(array), astype(astype(keep, BOOL), U32)
    result, count = zeros_like(array), empty((), U32)
    _trace.current().add("Compact", array._part(), flags._part(), result._part(True), count._part(True))
    return result, count


@operation
def histogram(bins: Array, count: int) -> Array:
    """How often each integer below `count` comes, as `uint32`. Others are ignored."""
    bins, result = adopted(bins), empty(count, U32)
    if bins.dtype.kind not in "iub":
        raise InputError(f"`histogram` takes the numbers of bins, and not {bins.dtype}. Scale them, and use `astype`")
    size = result.size
    inside = mapped(
        "bins", lambda at: selected((0 <= at) & (at < size), convert(at, U32), np.uint32(size)), U32, bins, key=size
    )
    _trace.current().add("Histogram", inside._part(), result._part(True))
    return result


LIKE_NUMPY.discard("histogram")


@operation
def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, with NumPy's shapes. A transposed view is not copied."""
    a, b = adopted(a), adopted(b)
    dtype = resolve(np.matmul, a.dtype, b.dtype)[-1]
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-builtins.min(b.ndim, 2)]:
        raise InputError(f"arrays of the shapes {a.shape} and {b.shape} have no matrix product")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[builtins.max(b.ndim - 1, 1) :])
    own = I32 if dtype == BOOL else dtype
    factors = [it if it.dtype == own or is_float(it.dtype) and is_float(own) else astype(it, own) for it in (a, b)]
    flips = [it.ndim > 1 and not it._is_dense and it.mT._is_dense for it in factors]
    parts = [(it.mT if is_flipped else it)._part() for it, is_flipped in zip(factors, flips, strict=True)]
    result = Array._new(shape, own, "matmul")
    _trace.current().add("Matmul", *parts, result._part(True), flips)
    return result if own == dtype else astype(result, dtype)


@operation
def dot(a: Array, b: Array) -> Array:
    """The product of two vectors, or of matrices and vectors."""
    a, b = adopted(a), adopted(b)
    if b.ndim > 2:
        raise TraceError("`dot` takes vectors and matrices. For batches, write `a @ b`")
    # A sum fuses with the launch before it, and a product does not.
    return sum(a * b, dtype=common(a.dtype, b.dtype)) if a.ndim == b.ndim == 1 and a.shape == b.shape else matmul(a, b)


@operation
def draw(shape: Any, seed: Any, dtype: Any, is_normal: bool) -> Array:
    from ._control import count_formula

    result, trace = empty(shape, dtype), _trace.current()
    trace.add("Random", result._part(True), count_formula(trace, seed), bool(is_normal))
    return result
