"""Adds a launch to a trace: writes its kernel for these arguments, and binds them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import _trace
from ._array import Array, adopted
from ._dtypes import F64, U8, is_record, stored_as
from ._guards import MAX_CONSTANT_ELEMENTS, Snapshot
from ._kernel.frames import Context, Fields, Retry
from ._kernel.indices import from_start
from ._kernel.memory import Memory
from ._kernel.script import Lessons, Script
from ._kernel.views import View
from ._libraries import is_array
from ._numbers import Number, is_constant, key_of
from ._places import Place
from ._trace import Trace
from .errors import InputError, KernelError, UnsupportedError

#: Each attempt widens a type or unrolls a loop, so only a fault of ours could take so many.
_MAX_ATTEMPTS = 200
_MAX_EXTENT = (1 << 31) - 1


@dataclass
class Work:
    """What each thread of a launch does."""

    name: str
    place: Place
    run: Callable[[Context, list[Any]], None]
    #: Equal for two that do the same, and the function whose scopes it reads, if any.
    key: Any
    function: Any = None
    workgroup: tuple[int, ...] | None = None
    #: Whether each thread touches only its own element of each array.
    is_elementwise: bool = False


@dataclass
class _Written:
    number: int
    script: Script
    #: The arrays of enclosing scopes, which follow the arguments'.
    captured: list[Array]
    snapshot: Snapshot


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Applies a function to the leaves of nested tuples, lists and dicts."""
    if isinstance(value, dict):
        return (Fields if isinstance(value, Fields) else dict)(
            {key: mapped(change, item) for key, item in value.items()}
        )
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([mapped(change, item) for item in value])
    return change(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def extents_of(grid: Any) -> tuple[Any, ...]:
    extents = grid if isinstance(grid, tuple | list) else (grid,)
    extents = tuple(it if isinstance(it, Number | Array) else operator.index(it) for it in extents)
    if any(isinstance(it, int) and not 0 <= it <= _MAX_EXTENT for it in extents):
        raise InputError(f"the grid {extents} has an extent that is negative, or more than {_MAX_EXTENT}")
    return extents or (1,)


def threads(trace: Trace, grid: tuple[Any, ...]) -> list[Any]:
    """Along x, y and z. The axes before the last two share z."""
    from ._control import count_formula

    leading = grid[:-2] if len(grid) <= 3 else (math.prod(map(operator.index, grid[:-2])),)
    return [count_formula(trace, extent) for extent in (*grid[:-3:-1], *leading, 1, 1)[:3]]


def launch(work: Work, grid: tuple[Any, ...], arguments: list[Any]) -> None:
    trace = _trace.current()
    arguments = mapped(lambda value: trace.lifted(_as_argument(trace, value)), arguments)
    arrays = [it for it in _leaves(arguments) if isinstance(it, Array)]
    buffers = [array._buffer for array in arrays]
    key = work.key, _key(grid), _key(arguments), tuple(map(buffers.index, buffers)), trace.is_differentiated
    known: _Written | None = trace.written.get(key)
    if known is None or not known.snapshot.holds():
        known = trace.written[key] = _write(trace, work, grid, arguments)
    script, count = known.script, len(arrays)
    arrays += known.captured

    stale = [position for position in range(count) if _needs_copy(script, arrays, position, work.is_elementwise)]
    if stale:
        positions = iter(range(count))
        apart = mapped(lambda it: it.copy() if isinstance(it, Array) and next(positions) in stale else it, arguments)
        return launch(work, grid, apart)
    if 0 in (extent for extent in grid if isinstance(extent, int)):
        return
    stored = {position for position, stores, _ in script.accesses if stores}

    def bound(binding: Any) -> Any:
        if isinstance(binding, tuple):
            return {"Formula": trace.formula(binding[0])}
        buffer = arrays[binding]._buffer
        trace.stored += [arrays[binding]] * (binding in stored)
        return {"Part": trace.part(buffer, 0, buffer.shape, binding in stored)}

    trace.prints |= script.prints
    trace.add("Launch", known.number, threads(trace, grid), [bound(binding) for binding in script.bindings])


def _as_argument(trace: Trace, value: Any) -> Any:
    if is_array(value):
        return adopted(value)
    if getattr(value, "__dataclass_fields__", None) and not isinstance(value, type):
        own = {name: getattr(value, name) for name in value.__dataclass_fields__}
        return Fields(mapped(lambda it: _as_argument(trace, it), own), __class__=type(value))
    return value


def _key(value: Any) -> Any:
    if isinstance(value, Array):
        return value._buffer.dtype, value._buffer.bytes, value._layout
    if isinstance(value, tuple | list | dict):
        return type(value), tuple(map(_key, value.items() if isinstance(value, dict) else value))
    if isinstance(value, Number | str) or is_constant(value):
        return key_of(value)
    return _Identity(value)


@dataclass(eq=False)
class _Identity:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def _needs_copy(script: Script, arrays: list[Array], position: int, is_elementwise: bool) -> bool:
    """Whether an array that a kernel only reads overlaps one that it writes, and so has to be read before the launch.

    That is NumPy's rule. It does not hold where a thread may load after it has stored, and so may mean to see that.
    """
    own = arrays[position]
    if any(stores for at, stores, _ in script.accesses if at == position):
        return False
    aliases = {
        at
        for at in {at for at, stores, _ in script.accesses if stores}
        if arrays[at]._buffer is own._buffer
        and not (is_elementwise and arrays[at]._layout == own._layout)
        and arrays[at]._layout.overlaps(own._layout)
    }
    loads = [(order, loop) for order, (at, _, loop) in enumerate(script.accesses) if at == position]
    stores = [(order, loop) for order, (at, stores, loop) in enumerate(script.accesses) if stores and at in aliases]
    if not loads or not stores:
        return False
    return loads[-1][0] < stores[0][0] and (stores[0][1] is None or stores[0][1] != loads[-1][1])


def _write(trace: Trace, work: Work, grid: tuple[Any, ...], arguments: list[Any]) -> _Written:
    lessons = Lessons()
    for _ in range(_MAX_ATTEMPTS):
        lessons.are_new = False
        script = Script(work.name, work.place, grid, lessons, trace.device.info["limits"]["f64"])
        script.workgroup, script.is_differentiated = work.workgroup, trace.is_differentiated
        script.has_f64_functions = trace.device.info["limits"]["f64_functions"]
        try:
            captured = _attempt(script, work, arguments)
        except Retry:
            continue
        except Exception as error:
            if lessons.are_new:
                continue
            if not hasattr(error, "places"):
                raise
            cause = (
                str(error) if isinstance(error, KernelError | UnsupportedError) else f"{type(error).__name__}: {error}"
            )
            lines = "\n".join(map(str, error.places))
            raise KernelError(f"in the kernel `{work.name}`:\n{lines}\n{cause}") from None
        if not lessons.are_new:
            trace.kernels.append(script.described(trace.places))
            objects = [it for it in _leaves(arguments) if not isinstance(it, Array | Number)]
            return _Written(len(trace.kernels) - 1, script, captured, Snapshot([work.function, *objects]))
    raise KernelError(f"the types of the variables of `{work.name}` do not settle")


def _attempt(script: Script, work: Work, arguments: list[Any]) -> list[Array]:
    """Writes the kernel once, and gives the arrays that it has captured."""
    arrays: list[Array] = []
    captured: dict[int, tuple[Any, View]] = {}

    def view(array: Array) -> View:
        buffer, layout = array._buffer, array._layout
        if (
            max(layout.shape, default=0) > _MAX_EXTENT
            or buffer.bytes // (layout.dtype.alignment if buffer.dtype == U8 else buffer.dtype.itemsize) >> 32
        ):
            raise UnsupportedError(f"`{buffer.name}` has 2^32 elements or more, or an axis of 2^31. Launch it in parts")
        script.has_aliases |= any(other._buffer is buffer for other in arrays)
        arrays.append(array)
        script.wants_f64 |= script.has_f64 and (
            layout.dtype == F64 or is_record(layout.dtype) and stored_as(layout.dtype) == F64
        )
        layout = replace(layout, picks=tuple(map(from_start, layout.picks)))
        return View(Memory("Buffer", buffer.dtype, buffer.bytes, buffer.name, len(arrays) - 1), layout)

    def capture(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.size <= MAX_CONSTANT_ELEMENTS:
            return value[()] if not value.shape else value
        if not is_array(value):
            return value
        if id(value) not in captured:
            with script.at(script.prologue):
                captured[id(value)] = value, view(adopted(value))
            _trace.current().by_reference.add(arrays[-1]._buffer)
        return captured[id(value)][1]

    with script.writing():
        with script.at(script.prologue):
            values = mapped(lambda value: view(value) if isinstance(value, Array) else value, arguments)
        count = len(arrays)
        work.run(Context(capture), values)
    return arrays[count:]
