"""The memories of a kernel, and the loads and stores of one element."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._dtypes import BOOL, U8, DType, native, scalar_name
from .._layout import Layout
from . import integers
from .scalars import NeedsConstant, Scalar, checked, convert, emit, once
from .script import current


@dataclass(eq=False)
class Memory:
    """`space` is `Buffer`, `Workgroup` or `Private`."""

    space: str
    dtype: DType
    bytes: int
    name: str = ""
    #: The position of its argument, if it is a buffer.
    argument: int | None = None
    #: Why it cannot be stored to, if so.
    refusal: str | None = None
    #: A variable that may be one of several arrays is a copy. These are those arrays, and the copies of it.
    origins: set[Memory] = field(default_factory=set)
    copies: set[Memory] = field(default_factory=set)
    #: Whether one of those has been stored to, so that Python might see other elements here.
    is_stale: bool = False

    def stands_for(self, other: Memory) -> None:
        for origin in {other, *other.origins}:
            self.origins.add(origin)
            origin.copies.add(self)

    def number(self, cell: DType) -> int:
        """Its memory in the script, as a list of such cells."""

        def declare() -> int:
            script, count = current(), self.bytes // cell.itemsize
            script.bindings += [] if self.argument is None else [self.argument]
            return script.memory(cell, {self.space: (self.name, count) if self.space == "Buffer" else count})

        return int(once((self, cell), declare))


class Located:
    """Some elements of a memory. It can be loaded and stored if it has no axis."""

    memory: Memory
    layout: Layout

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.__dict__.update(memory=memory, layout=layout)

    @property
    def dtype(self) -> DType:
        return native(self.layout.dtype)

    def cell(self, stores: bool, byte: int | None = None) -> Any:
        """The script's name for this one element, or for one of its bytes."""
        memory, layout, script = self.memory, self.layout, current()
        if stores and memory.refusal:
            raise NeedsConstant(memory.refusal)
        if memory.is_stale and not stores:
            raise NeedsConstant(
                "a branch or a loop has given this array a second name on only some paths, and that has been "
                "stored to. Give each name its own `copy()`, or choose an index into one array"
            )
        for other in memory.origins | memory.copies if stores else ():
            other.is_stale = True
        if memory.argument is not None:
            script.accesses.append((memory.argument, stores, next(iter(script.loops), None)))
        cell = U8 if byte is not None or self.dtype == BOOL and memory.space == "Buffer" else self.dtype
        axes = [(pick.index.id, pick.extent, pick.stride // cell.itemsize) for pick in layout.picks]
        return memory.number(cell), (layout.offset + (byte or 0)) // cell.itemsize, axes

    @property
    def is_plain(self) -> bool:
        """Whether one access moves an element. One that is misaligned or in another byte order moves by bytes."""
        steps = (self.layout.offset, *(pick.stride for pick in self.layout.picks))
        return self.layout.dtype.isnative and all(step % self.dtype.itemsize == 0 for step in steps)

    def _bytes(self) -> Iterator[tuple[int, int]]:
        """Each byte of an element, with the shift that takes it to its place."""
        order = range(self.dtype.itemsize)
        return zip(order if self.layout.dtype.isnative else reversed(order), range(0, 64, 8), strict=False)

    def load(self) -> Scalar:
        dtype = self.dtype
        if self.is_plain:
            is_byte = dtype == BOOL and self.memory.space == "Buffer"
            return convert(emit(U8 if is_byte else dtype, "Load", self.cell(False)), dtype)
        word = np.dtype(f"u{dtype.itemsize}")
        parts = (
            integers.binary("Shl", convert(emit(U8, "Load", self.cell(False, at)), word), by)
            for at, by in self._bytes()
        )
        return emit(
            dtype, "Bitcast", scalar_name(dtype), functools.reduce(functools.partial(integers.binary, "Or"), parts)
        )

    def store(self, value: Any) -> None:
        number = checked(value, self.dtype)
        if self.is_plain:
            is_byte = self.dtype == BOOL and self.memory.space == "Buffer"
            emit(BOOL, "Store", self.cell(True), convert(number, U8) if is_byte else number)
            return
        word = np.dtype(f"u{self.dtype.itemsize}")
        bits = emit(word, "Bitcast", scalar_name(word), number)
        for at, by in self._bytes():
            emit(BOOL, "Store", self.cell(True, at), convert(integers.binary("Shr", bits, by), U8))
