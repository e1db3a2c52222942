"""The graph that is being recorded. `describe/trace.rs` reads it."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._device import Device
from ._dtypes import F32, F64, I64, DType, bits_of, is_float, scalar_name
from ._numbers import Evaluator, Number, is_constant
from ._places import Place, Places, here
from .errors import TraceError

if TYPE_CHECKING:
    from ._array import Array

_current: ContextVar[Trace | None] = ContextVar("trace", default=None)

#: The operators that the device has for the integers of a graph. Each with whether its operands change places.
_FORMULAS: dict[Any, tuple[str, bool]] = {
    **{getattr(operator, name.lower()): (name, False) for name in ("Add", "Sub", "Mul", "Lt", "Le", "Eq", "Ne")},
    operator.floordiv: ("Div", False),
    operator.mod: ("Rem", False),
    operator.lshift: ("Shl", False),
    operator.rshift: ("Shr", False),
    operator.gt: ("Lt", True),
    operator.ge: ("Le", True),
    min: ("Min", False),
    max: ("Max", False),
}


@dataclass(eq=False)
class Buffer:
    """`use` is `Argument`, `Result` or `Temporary`."""

    trace: Trace
    name: str
    dtype: DType
    shape: tuple[int, ...]
    use: str
    place: Place

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(eq=False)
class Part:
    """A node's use of a dense array in a buffer."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    is_written: bool


class NotAFormula(Exception):
    """Only a kernel can compute this number."""


class Trace:
    def __init__(self, name: str, device: Device, capture: Callable[[Any], Array | None]) -> None:
        self.name, self.device = name, device
        #: Gives the array for one that is no argument, and `None` for what is no array.
        self.capture = capture
        self.places = Places()
        #: The names of the kernels and operations that each line adds.
        self.lines: dict[Place, dict[str, None]] = {}
        self.buffers: list[Buffer] = []
        self.parts: list[Part] = []
        #: The arrays that its nodes may store to, and the buffers that kernels have taken from their enclosing scopes.
        self.stored: list[Array] = []
        self.by_reference: set[Buffer] = set()
        self.params: dict[Any, Number] = {}
        #: What Python has asked of numbers, with the answers. The graph is for calls that give the same.
        self.pins: list[tuple[Evaluator, str]] = []
        #: Whether Python has had a float's value, so that the constants from here on may follow from it.
        self.lifts_floats = False
        self.wants_f64 = self.prints = False
        self.kernels: list[Any] = []
        #: The kernels so far, by what they were written for.
        self.written: dict[Any, Any] = {}
        self.nodes: list[Any] = []
        #: The loops and branches that are open, and the last branch of this block if it has just ended.
        self.open: list[Any] = []
        self.last_branch: Any = None
        self.serial = 0
        #: Whether the nodes that are added now will be differentiated, and the keys of the numbers that they are by.
        self.is_differentiated = False
        self.variables: frozenset[Any] = frozenset()

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @property
    def default_float(self) -> DType:
        return F64 if self.wants_f64 else F32

    def fresh(self) -> int:
        self.serial += 1
        return self.serial

    def buffer(self, name: str, dtype: DType, shape: tuple[int, ...], use: str = "Temporary") -> Buffer:
        self.buffers.append(buffer := Buffer(self, name, dtype, shape, use, here()))
        return buffer

    def part(self, buffer: Buffer, offset: int, shape: tuple[int, ...], is_written: bool) -> Part:
        self.parts.append(part := Part(buffer, offset, shape or (1,), is_written))
        return part

    def node(self, name: str, /, *operands: Any, **members: Any) -> Any:
        return self.places.number(here()), {name: members or operands}

    def add(self, name: str, /, *operands: Any, **members: Any) -> None:
        self.nodes.append(self.node(name, *operands, **members))
        if name not in ("Repeat", "When"):
            title = self.kernels[operands[0]]["name"] if name == "Launch" else members.get("entry", name.lower())
            self.lines.setdefault(here(), {})[operands[0].lower() if name == "Reduce" else title] = None

    def lifted(self, value: Any) -> Any:
        """A float that may follow from an argument becomes a param, so that other values give the same graph."""
        if not self.lifts_floats or not isinstance(value, float | np.floating):
            return value
        return Number(self, ("lifted", self.fresh()), value, lambda _: value, (0, 0))

    def formula(self, value: Any) -> Any:
        if is_constant(value):
            return {"Literal": literal(value)}
        if not isinstance(value, Number):
            raise NotAFormula
        if value.trace is not self:
            raise TraceError("this number is of another call, and is of no use after that. Return it instead")
        if value.evaluate:
            kind = value.kind
            number = value if kind in (int, float) else value.converted(F64 if is_float(np.dtype(kind)) else I64)
            self.params.setdefault(number.key, number)
            return {"Param": list(self.params).index(number.key)}
        if value.source is None:
            return {"Counter": value.key[1]}
        function, operands = value.source
        if (
            function not in _FORMULAS
            or len(operands) != 2
            or value.kind is float
            or isinstance(value.value, np.floating)
        ):
            raise NotAFormula
        name, is_reversed = _FORMULAS[function]
        return {"Apply": [name, *map(self.formula, operands[::-1] if is_reversed else operands)]}

    def described(self, given: list[Buffer]) -> tuple[Any, str]:
        """What is equal for traces that can share a program, and the JSON. The buffers that each call gives come first.

        Only the JSON has this call's values of the integer params, so that its loops are planned for those counts.
        """
        order = {buffer: None for buffer in [*given, *(part.buffer for part in self.parts)]}
        numbers = {buffer: number for number, buffer in enumerate(order)}
        names: set[str] = set()

        def declared(buffer: Buffer) -> Any:
            name = buffer.name if buffer.name not in names else f"{buffer.name}#{numbers[buffer]}"
            names.add(name)
            return name, scalar_name(buffer.dtype), buffer.shape or (1,), buffer.use, self.places.number(buffer.place)

        trace = {
            "name": self.name,
            "buffers": [declared(buffer) for buffer in order],
            "kernels": self.kernels,
            "nodes": self.nodes,
        }
        text = json.dumps(trace | self.places.tables(), default=lambda it: (numbers[it.buffer], it.offset, it.shape))
        params = [
            (f"number {at}", literal(number.value if number.kind is int else 1.0))
            for at, number in enumerate(self.params.values(), 1)
        ]
        identity = text, tuple(number.kind is int for number in self.params.values())
        return identity, f'{{"params": {json.dumps(params)}, {text[1:]}'


def literal(number: Any) -> Any:
    return {"Float": bits_of(number, F64)} if isinstance(number, float | np.floating) else {"Int": int(number)}


active = _current.get


def current() -> Trace:
    if (trace := _current.get()) is None:
        raise TraceError("this works only inside a function that has `@kw.jit`")
    return trace
