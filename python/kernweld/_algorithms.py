"""The library's scans, sorts and products."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _trace
from ._array import Array, adopted
from ._dtypes import BOOL, I32, I64, U32, common, is_float, resolve
from ._elementwise import each, mapped, operation
from ._kernel.loops import counting
from ._kernel.scalars import convert
from ._kernel.sequences import selected
from ._kernel.views import View
from ._operations import arange, astype, copy, empty, empty_like, take, zeros_like
from ._reductions import sum, summed_as
from .errors import InputError, TraceError


def _lines(array: Array, axis: Any) -> tuple[Array, int]:
    """It with an axis last, or flat if none is given; and the axis to swap back."""
    if axis is None:
        return array.ravel(), 0
    axis = normalize_axis_index(operator.index(axis), array.ndim)
    return array.swapaxes(axis, -1), axis


def _is_one(lines: Array) -> bool:
    """The library scans and sorts one line."""
    return lines.size == lines.shape[-1]


def _order(lines: Array) -> Array:
    """The flat positions that sort each line. Both sorts are stable, so the second keeps the order within a line."""
    order = sort_by_key(lines.ravel(), arange(lines.size, dtype=I32))[1]
    return (order if _is_one(lines) else sort_by_key(order // lines.shape[-1], order)[1]).reshape(lines.shape)


@operation
def cumsum(array: Array, axis: int | None = None, dtype: Any = None, *, exclusive: bool = False) -> Array:
    """Running sums. With `exclusive`, each leaves its own element out."""
    source, axis = _lines(summed_as(adopted(array), dtype), axis)
    result, exclusive = empty_like(source.swapaxes(axis, -1)), bool(exclusive)

    def along_a_line(at: tuple[Any, ...], to: View, line: View) -> None:
        total = View.of(0, to.dtype)
        with counting(line.shape[-1]) as position:
            before = total.load()
            total.store(after := before + line[(*at, position)])
            to[(*at, position)] = before if exclusive else after

    if _is_one(source):
        _trace.current().add("Scan", source._part(), result._part(True), exclusive)
    else:
        each("cumsum", along_a_line, source.shape[:-1], result.swapaxes(axis, -1), source, key=exclusive)
    return result


@operation
def sort(array: Array, axis: int | None = -1) -> Array:
    """A sorted copy, with NaNs last."""
    lines, axis = _lines(adopted(array), axis)
    if not _is_one(lines):
        return take(lines.ravel(), _order(lines)).swapaxes(axis, -1)
    result = copy(lines.swapaxes(axis, -1))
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
    lines, axis = _lines(adopted(array), axis)
    order = _order(lines) if _is_one(lines) else _order(lines) % lines.shape[-1]
    return astype(order.swapaxes(axis, -1), I64)


@operation
def top_k(array: Array, k: int) -> tuple[Array, Array]:
    """The `k` greatest elements along the last axis in descending order, and their positions."""
    array = adopted(array)
    values, positions = (empty((*array.shape[:-1], k), dtype) for dtype in (array.dtype, U32))
    _trace.current().add("TopK", array._part(), values._part(True), positions._part(True))
    return values, astype(positions, I64)


@operation
def compact(array: Array, keep: Array) -> tuple[Array, Array]:
    """The rows that `keep` holds for, with zeros after them up to the same shape; and how many they are."""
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


@operation
def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, with NumPy's shapes. A transposed view is not copied."""
    a, b = adopted(a), adopted(b)
    dtype = resolve(np.matmul, a.dtype, b.dtype)[-1]
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise InputError(f"arrays of the shapes {a.shape} and {b.shape} have no matrix product")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[max(b.ndim - 1, 1) :])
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
def outer(a: Array, b: Array) -> Array:
    """The product of each element of `a` with each of `b`."""
    return adopted(a).reshape(-1, 1) * adopted(b).ravel()
