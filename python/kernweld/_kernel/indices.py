"""What an index in a kernel makes of a layout, where only the run may know it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._dtypes import BOOL, I32, limits
from .._layout import Layout, Pick
from .._numbers import Number
from . import integers
from .arithmetic import extreme
from .scalars import NeedsConstant, Scalar, bounds, convert, describe, distance, is_integer, kind, settled, weak_integer


def is_late(index: Any) -> bool:
    return isinstance(index, Scalar | Number)


def indexed(whole: Layout, key: Any) -> Layout:
    """NumPy's basic indexing. The index of each new pick is a coordinate."""
    keys = key if isinstance(key, tuple) else (key,)
    if any(isinstance(end, Scalar) for it in keys if isinstance(it, slice) for end in (it.start, it.stop, it.step)):
        return _window(whole, keys)
    try:
        layout = whole.index(key, is_late)
    except IndexError:
        if not all(is_late(it) or isinstance(it, int) for it in keys) or len(keys) > len(whole.shape):
            raise
        # The line may be one that no thread gets to with this shape.
        layout = whole.index(tuple(it if is_late(it) else weak_integer(it) for it in keys), is_late)
    known = len(whole.picks)
    return replace(layout, picks=layout.picks[:known] + tuple(map(from_start, layout.picks[known:])))


def _window(whole: Layout, keys: tuple[Any, ...]) -> Layout:
    """Indexes by slices such as `y - 1 : y + 2`. Each becomes a pick of its start, and a slice from 0."""
    layout, axis, rest = whole, 0, []
    for key in keys:
        if isinstance(key, slice) and any(isinstance(end, Scalar) for end in (key.start, key.stop, key.step)):
            length = None if isinstance(key.step, Scalar) else distance(key.start, key.stop)
            if length is None or length <= 0 or (key.step or 1) < 0 or axis >= len(whole.shape):
                raise NeedsConstant(
                    "the ends of a slice have to be constants, or one index plus constants as in `i - 1 : i + 2`. "
                    "Write `for k in range(start, stop)`"
                )
            if bounds(key.start)[0] < 0 or bounds(key.stop)[1] > whole.shape[axis]:
                raise NeedsConstant(
                    "this slice may pass an end of its axis, where Python would shorten it. Keep the index inside "
                    "with an `if` or a smaller grid, or write `for k in range(start, stop)`"
                )
            pick = from_start(Pick(key.start, whole.shape[axis] - length + 1, layout.strides[axis]))
            layout, key = replace(layout, picks=(*layout.picks, pick)), slice(0, length, key.step)
        rest.append(key)
        if key is Ellipsis:
            axis += len(whole.shape) - sum(it is not None and it is not Ellipsis for it in keys)
        elif key is not None:
            axis += 1
    return indexed(layout, tuple(rest))


def from_start(pick: Pick) -> Pick:
    """The same with an `int32` that counts from the axis's start, and that is outside the axis if the index is."""
    index = settled(pick.index)
    if not is_integer(index) or kind(index) == BOOL:
        raise IndexError(f"an index is an integer, and not {describe(index)}. Write `int(x)`, or divide with `//`")
    lowest, highest = bounds(index)
    # A `uint32` that is too large wraps to a negative coordinate, which is outside too.
    if kind(index) is not int and highest > limits(I32)[1] and (lowest < 0 or highest >> 32):
        index = extreme(np.minimum, weak_integer(index), limits(I32)[1])
        index = extreme(np.maximum, index, limits(I32)[0]) if lowest < 0 else index
    coordinate = convert(index, I32)
    if lowest < 0:
        from_end = integers.binary("Add", coordinate, pick.extent)
        coordinate = integers.select(integers.compare("Lt", coordinate, 0), from_end, coordinate)
    return replace(pick, index=coordinate)
