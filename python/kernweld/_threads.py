"""What only a kernel has: its place in the grid, and arrays of its own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._dtypes import U32, dtype_of
from ._kernel import script
from ._kernel.scalars import Scalar, bounds, emit, is_number, once, weak
from ._kernel.views import View, default_float, zeros

#: An index along an axis whose extent only the run knows is taken to be below this.
_MAX_INDEX = (1 << 31) - 1


def builtin(name: Any, most: int) -> Scalar:
    made: Scalar = once(repr(name), lambda: weak(emit(U32, "Builtin", name), (0, most)))
    return made


def coordinates() -> tuple[Any, ...]:
    own = script.current()
    grid, sizes = own.grid, own.workgroup or ()
    extents = [bounds(extent)[1] if is_number(extent) else _MAX_INDEX for extent in grid]
    counts = (*extents[:-3:-1], *([math.prod(extents[:-2])] if len(grid) > 2 else []))
    sizes = (*sizes[::-1], 1, 1, 1)
    ids: list[Any] = [
        builtin({"GlobalId": axis}, min(max(-(-count // sizes[axis]) * sizes[axis] - 1, 0), _MAX_INDEX))
        for axis, count in enumerate(counts)
    ]
    for extent in grid[-3:0:-1]:
        ids[-1:] = divmod(ids[-1], max(int(extent), 1))[::-1]
    return tuple(ids[::-1])


def index() -> Any:
    """The thread's place in its grid: a number for each axis in NumPy's order, or for one axis that number alone."""
    at = coordinates()
    return at if len(at) > 1 else at[0]


def local(shape: Any, dtype: Any = None) -> Any:
    """An array of zeros that is the thread's own. Its type is `float32`, or `float64` if an argument has that."""
    return zeros(shape, default_float() if dtype is None else dtype_of(dtype))


def vec(*items: Any, dtype: Any = None) -> Any:
    """A vector, with NumPy's arithmetic and in a kernel `x`, `y`, `z` and `w`. Python's floats take `local`'s type."""
    own = None if dtype is None else dtype_of(dtype)
    values = items[0] if len(items) == 1 and not is_number(items[0]) else items
    if script.active():
        return View.of(values, own, default_float())
    array = np.array(values, own)
    return array.astype(np.float32) if own is None and array.dtype == float else array


def mat(*rows: Any, dtype: Any = None) -> Any:
    """A matrix, from its rows. It has `@` and `T`, and NumPy's `linalg.det` and `linalg.inv` take it."""
    return vec(rows if len(rows) > 1 else rows[0], dtype=dtype)
