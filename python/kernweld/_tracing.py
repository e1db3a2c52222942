"""Traces a function for one call, and finds out what each call has to give its graph."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np

from . import _libraries
from ._array import Array, in_cells
from ._control import LEFT_EARLY
from ._device import Device
from ._device import device as open_device
from ._dtypes import F64, U8, is_record, stored_as
from ._layout import Layout
from ._libraries import NUMPY, OWN, Capsule, Kind, Library
from ._numbers import Number, is_constant
from ._objects import Objects
from ._trace import Buffer, Trace
from ._trees import flatten, statics, unflatten
from .errors import InputError, TraceError


@dataclass
class Group:
    """Arrays that overlap, and so are one buffer."""

    buffer: Buffer
    #: The position, the name and the kind of each.
    members: list[tuple[int, str, Kind]] = field(default_factory=list)


class _Overlaps(Exception):
    """An array of an enclosing scope overlaps one that the trace has already used."""


class Traced:
    """A function's trace. Its leaves are the call's, and then the arrays that it found in enclosing scopes."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        structure: Any,
        leaves: tuple[Any, ...],
        names: list[str],
        device: Device | None,
        objects: Objects,
        lifts_floats: bool,
    ) -> None:
        self.given, self.leaves, self.names = len(leaves), list(leaves), list(names)
        self._objects, self._positions = objects, {key: at for at, key in enumerate(objects.arrays, self.given)}
        for title, array in objects.arrays.values():
            self.leaves.append(_libraries.as_leaf(array))
            self.names.append(title)
        #: The leaves from this one on come from enclosing scopes.
        self.held = len(self.leaves)
        self.device, self.library = self._place(device)
        while True:
            self.trace = Trace(name, self.device, self._capture)
            self.trace.lifts_floats = lifts_floats
            self._contents: dict[int, bytes] = {}
            self.groups: list[Group] = []
            self.arrays: dict[int, Array] = {}
            try:
                with self.trace.recording():
                    self._run(function, structure)
                return
            except _Overlaps:
                self.device, self.library = self._place(device)

    def _kinds(self) -> list[Kind]:
        return [_libraries.inspect(leaf)[0] for leaf in self.leaves if not is_constant(leaf)]

    def _place(self, chosen: Device | None) -> tuple[Device, Library]:
        """The device that it runs on, and the library of its results."""
        kinds = self._kinds()
        first = next((kind for kind in kinds if kind.device), None)
        device = chosen or open_device(first.device if first and first.device else "cpu")
        for kind in kinds:
            if kind.device and open_device(kind.device) is not device and not (open_device(kind.device).is_host):
                raise InputError(f"an array is on {kind.device}, and this runs on {device}. Bring them to one device")
        others = [kind.library for kind in kinds if kind.library is not NUMPY]
        return device, first.library if first else others[0] if others else NUMPY if kinds or device.is_host else OWN

    def _run(self, function: Callable[..., Any], structure: Any) -> None:
        trace = self.trace
        self._declare()
        trace.wants_f64 = any(kind.dtype == F64 for kind in self._kinds())
        values = [
            self.arrays[at] if at in self.arrays else Number.argument(trace, at, leaf)
            for at, leaf in enumerate(self.leaves[: self.given])
        ]
        stand_in = self._objects.stand_ins(self._held)
        arguments, keywords = unflatten(structure, iter(values), stand_in)
        if isinstance(function, MethodType):
            function = MethodType(function.__func__, stand_in(function.__self__))
        returned = stand_in(function)(*arguments, **keywords)
        if trace.open:
            raise TraceError(LEFT_EARLY)
        self._objects.require_unchanged()
        for at in self._contents:
            self._require_unchanged(at)
        after: list[Any] = []
        now = flatten((arguments, keywords), lambda _, it: _keep(after, it), static=self._objects.original)
        if now != structure or not all(map(operator.is_, after, values)):
            raise TraceError(
                "this function puts something new in a list, a dict or a dataclass that it is given, which its "
                "caller would not see. Return it, or store to the array that is there, as in `state.u[...] = new`"
            )
        outputs: list[Any] = []
        self.structure = flatten(
            returned, lambda _, it: _keep(outputs, self._as_output(it)), static=self._objects.original
        )
        for name, array in Objects(list(statics(self.structure)), None).arrays.values():
            if isinstance(array, Array) and isinstance(array._storage, Buffer):
                raise TraceError(f"the result `{name}` is in an object. Return a tuple, a list, a dict or a dataclass")
        self.results: list[Array] = []
        # An array that it returns twice is one result, even if that has to be a copy.
        distinct = {id(output): output for output in outputs}
        found = {key: it if isinstance(it, Number) else self._result(it) for key, it in distinct.items()}
        #: For each leaf of what it returns: a `Number`, or a position among the call's leaves and then the results.
        self.outputs = [found[id(output)] for output in outputs]
        self.result_buffers = [result._buffer for result in self.results]

    def _as_output(self, value: Any) -> Any:
        """An array that Python has made is copied, since a caller may change one call's result before the next."""
        return self._capture(value) if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" else value

    def _held(self, array: Any) -> Array:
        return self.arrays[self._positions[id(array)]]

    def _require_unchanged(self, at: int) -> None:
        """The graph reads an array of NumPy's when it runs, and so would see only what Python left in it last."""
        now = leaf.tobytes() if isinstance(leaf := self.leaves[at], np.ndarray) else b""
        if self._contents.setdefault(at, now) != now:
            raise TraceError("this function changes a NumPy array that it has given to its graph. Make a new one")

    def _result(self, array: Array) -> int:
        if not isinstance(array._storage, Buffer):
            array = self._capture(array) or array
        for at, own in [*self.arrays.items(), *enumerate(self.results, self.given)]:
            if (own._storage, own._layout) == (array._storage, array._layout) and (
                at < self.given or own._buffer.use == "Result"
            ):
                return at
        buffer = array._buffer
        is_whole = array._is_dense and array.size * array.dtype.itemsize == buffer.bytes
        array = array if buffer.use == "Temporary" and is_whole else array.copy()
        array._buffer.use = "Result"
        self.results.append(array)
        return self.given + len(self.results) - 1

    def _declare(self) -> None:
        """Makes the arrays for the groups that are new."""
        arguments = _libraries.arguments(tuple(self.leaves))
        for number, (start, end) in list(enumerate(arguments.spans))[len(self.groups) :]:
            members = [
                (at, offset, *_libraries.inspect(self.leaves[at]))
                for at, own, offset in arguments.members
                if own == number
            ]
            layouts = [Layout(kind.dtype, shape, strides, offset) for _, offset, kind, shape, strides in members]
            name = " and ".join(self.names[at] for at, *_ in members)
            group = Group(self.trace.buffer(name, *_buffer_for(layouts, end - start), "Argument"))
            for (at, _, kind, *_), layout in zip(members, layouts, strict=True):
                group.members.append((at, self.names[at], kind))
                self.arrays[at] = Array(group.buffer, layout)
            self.groups.append(group)

    def _capture(self, value: Any) -> Array | None:
        if (leaf := _libraries.as_leaf(value)) is None:
            return None
        for at in range(self.given, len(self.leaves)):
            # A view is another object each time that it is taken.
            pair = _libraries.arguments((self.leaves[at], leaf))
            is_alike = _libraries.inspect(leaf) == _libraries.inspect(self.leaves[at])
            if is_alike and pair.members[0][1:] == pair.members[1][1:]:
                self._require_unchanged(at)
                return self.arrays[at]
        self.leaves.append(leaf)
        self.names.append(f"an array from outside #{len(self.leaves) - self.held}")
        kind = _libraries.inspect(leaf)[0]
        is_apart = len(_libraries.arguments(tuple(self.leaves)).spans) == len(self.groups) + 1
        if not is_apart or kind.device and open_device(kind.device) is not self.device:
            raise _Overlaps
        self._declare()
        self._require_unchanged(len(self.leaves) - 1)
        return self.arrays[len(self.leaves) - 1]


def _keep(found: list[Any], value: Any) -> bool:
    if isinstance(value, Array | Number):
        found.append(value)
    return isinstance(value, Array | Number)


def _buffer_for(layouts: list[Layout], bytes: int) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type and the shape of the buffer that some arrays are views of. It has bytes if no one type suits them."""
    dtypes = {stored_as(layout.dtype) for layout in layouts}
    dtype = dtypes.pop() if len(dtypes) == 1 else U8
    steps = [
        step
        for it in layouts
        for step in (it.offset, *(own for own, n in zip(it.strides, it.shape, strict=True) if n > 1))
    ]
    dtype = U8 if any(step % dtype.itemsize for step in (bytes, *steps)) else dtype
    for layout in layouts:
        ordered = layout.transposed(sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis]))
        is_whole = ordered.is_contiguous and layout.size * layout.dtype.itemsize == bytes
        if is_whole and stored_as(layout.dtype) == dtype and (layout.dtype.isnative or is_record(layout.dtype)):
            return dtype, in_cells((layout if layout.is_contiguous else ordered).shape, layout.dtype)
    return dtype, (bytes // dtype.itemsize,)


def original(leaf: Any) -> Any:
    return leaf.array if isinstance(leaf, Capsule) else leaf
