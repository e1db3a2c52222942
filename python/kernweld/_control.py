"""Loops and branches that stay in the graph.

Python runs the body of each once, while the function is traced. A name that the body binds to a new array would therefore lose
all iterations but one. So the names of the function are compared before and after, and such an array gets a buffer that
carries it round.
"""

from __future__ import annotations

import dis
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from . import _operations, _trace
from ._array import Array, adopted
from ._dtypes import BOOL, U32
from ._guards import is_library, same
from ._kernel.scalars import bounds, is_integer, is_number
from ._numbers import SMALL, Number
from ._places import users_frame
from ._trace import Buffer, NotAFormula, Trace
from .errors import InputError, TraceError

#: How deep in lists, dicts and objects a function's arrays are looked for.
_DEPTH = 3


def count_formula(trace: Trace, count: Any) -> Any:
    """For an integer: a constant, a number, or an array of one element that the device reads."""
    if not (is_integer(count) if is_number(count) else adopted(count).dtype.kind in "iub" and count.size == 1):
        raise InputError(f"an integer is needed here, and not {count!r}")
    try:
        return trace.formula(count)
    except NotAFormula:
        is_word = isinstance(count, Array) and count.dtype == U32
        word = count if is_word else _operations.mapped("count", lambda own: own * (own > 0), U32, count)
        return {"Word": word._part()}


def _flag(condition: Any) -> Array:
    if not is_number(condition) and adopted(condition).size != 1:
        raise InputError(
            f"a condition is one value, and this has the shape {condition.shape}. Use its `any()` or `all()`"
        )
    return _operations.mapped("condition", lambda own: own != 0, U32, condition)


@dataclass
class _Block:
    """The body of a loop or a branch, while it is traced."""

    trace: Trace
    frame: FrameType
    is_loop: bool
    ends: list[Array] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)

    def __enter__(self) -> _Block:
        trace = self.trace
        self.outer, self.first_part, self.first_buffer = trace.nodes, len(trace.parts), len(trace.buffers)
        self.start, self.before = self.frame.f_lasti, _values(self.frame)
        trace.nodes = self.nodes
        trace.open.append(self)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # After a `break` the block stays open, which the end of the trace reports.
        if failure is None:
            if self.trace.open.pop() is not self:
                raise TraceError(LEFT_EARLY)
            self.trace.nodes = self.outer

    def carry(self) -> None:
        """Gives each array that the body has rebound a buffer that has the old one first, and then each new one."""
        trace, after, parts = self.trace, _values(self.frame), self.trace.parts[self.first_part :]
        moves = []
        for name, old in self.before.items():
            new = after.get(name, old)
            if new is old or same(new, old) or self.is_loop and not self._reads_first(name):
                continue
            if not isinstance(old, Array) or not isinstance(new, Array):
                raise TraceError(
                    f"`{name}` changes in a body that Python runs only once. Compute it from the loop's counter, "
                    "or keep it in an array, as `kw.zeros(())`"
                )
            if (new.shape, new.dtype) != (old.shape, old.dtype):
                raise TraceError(f"`{name}` is {old} before this body and {new} after it. Keep its shape and its type")
            moves.append((name, old, new))

        carried = []
        for name, old, new in moves:
            own = [part for part in parts if part.buffer is old._buffer]
            aliases = [
                it for it, value in self.before.items() if isinstance(value, Array) and value._storage is old._storage
            ]
            is_new = new._buffer in trace.buffers[self.first_buffer :] and new._is_dense
            is_lone = sum(isinstance(it, Array) and it._storage is new._storage for it in after.values()) == 1
            is_used = self.is_loop and own
            if not is_new or not is_lone or is_used and (len(aliases) > 1 or any(part.is_written for part in own)):
                raise TraceError(
                    f"`{name}` is bound to another array in a body that Python runs only once, and it shares memory with "
                    f"another name or is also changed in place. Write `{name}[...] = ` or `kw.swap`, or start from a `copy()`"
                )
            # The body has been written for the old array's layout, so its buffer is carried whole.
            whole = old._buffer
            buffer = trace.buffer(name, whole.dtype, whole.shape)
            trace.nodes = self.outer
            trace.add("Copy", trace.part(whole, 0, whole.shape, False), trace.part(buffer, 0, whole.shape, True))
            trace.nodes = self.nodes
            for part in own if is_used else ():
                part.buffer = buffer
            carried.append((new, Array(buffer, old._layout)))
        for new, home in carried:
            _operations.assign(home, new)
            new._storage, new._layout = home._storage, home._layout

    def _reads_first(self, name: str) -> bool:
        """Whether a loop's body reads a variable before it sets it. An item or an attribute counts as read."""
        if not name.isidentifier():
            return True
        for instruction in dis.get_instructions(self.frame.f_code):
            names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            if (
                instruction.offset > self.start
                and name in names
                and ("FAST" in instruction.opname or "DEREF" in instruction.opname)
            ):
                # Python 3.13 has one instruction that stores to one name and loads another.
                return (
                    not instruction.opname.startswith("STORE")
                    or instruction.opname.endswith("LOAD_FAST")
                    and names[0] != name
                )
        return True


LEFT_EARLY = (
    "`break` and `return` cannot leave a `kw.repeat`, which Python runs only once. End it with `kw.until(condition)`"
)


def _values(frame: FrameType) -> dict[str, Any]:
    """The arrays and numbers that a function has, each by how it is written."""
    found: dict[str, Any] = {}
    seen: set[int] = set()

    def visit(name: str, value: Any, depth: int) -> None:
        if isinstance(value, Array) and isinstance(value._storage, Buffer) or is_number(value):
            found[name] = value
        elif depth and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, list | tuple | dict):
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    visit(f"{name}[{key!r}]", item, depth - 1)
            elif not is_library(type(value)) or type(value).__name__ == "SimpleNamespace":
                for key, item in getattr(value, "__dict__", {}).items():
                    visit(f"{name}.{key}", item, depth - 1)

    for name, value in frame.f_locals.items():
        visit(name, value, _DEPTH)
    return found


def repeat(count: Any, until: Any = None) -> Iterator[Any]:
    """A loop of the graph: `for step in kw.repeat(count):`. Its body is traced once, however large `count` is.

    `step` counts from 0, and can be given to a kernel or used as an index. The loop also ends after an iteration that leaves the
    one element of the array `until` true.
    """
    trace = _trace.current()
    is_negative = is_number(count) and is_integer(count) and bounds(count)[0] < 0
    formula = count_formula(trace, count)
    formula = {"Apply": ["Max", formula, trace.formula(0)]} if is_negative else formula
    most = min(bounds(count)[1] if is_number(count) else SMALL[1], (1 << 31) - 1)
    counter = Number(trace, ("counter", trace.fresh()), 0, None, (0, max(most - 1, 0)))
    with _Block(trace, users_frame(), is_loop=True) as block:
        yield counter
        ends = block.ends + ([] if until is None else [_flag(until)])
        for other in ends[1:]:
            ends[0] = ends[0] | other
        block.carry()
    done = ends[0]._part() if ends else None
    trace.add("Repeat", count=formula, until=done, counter=counter.key[1], body=block.nodes)


def until(condition: Any) -> None:
    """Ends the innermost `kw.repeat` after this iteration, if the condition holds now. It is an array of one element."""
    trace = _trace.current()
    if not trace.open or not trace.open[-1].is_loop:
        raise TraceError("`kw.until` stands in the body of a `kw.repeat`, and outside any `kw.when` in that")
    trace.open[-1].ends.append(_flag(condition))


@contextmanager
def _branch(trace: Trace, formula: Any) -> Iterator[None]:
    with _Block(trace, users_frame(), is_loop=False) as block:
        yield
        block.carry()
    trace.add("When", formula, block.nodes)
    trace.last_branch = trace.nodes[-1], formula


def when(condition: Any) -> Any:
    """A branch of the graph: `with kw.when(condition):`. The condition is a number, or an array of one element."""
    trace = _trace.current()
    try:
        formula = trace.formula(
            condition.converted(BOOL) if isinstance(condition, Number) and condition.evaluate else condition
        )
    except NotAFormula:
        formula = {"Word": _flag(condition)._part()}
    return _branch(trace, formula)


def otherwise() -> Any:
    """The other side of the `kw.when` just before it: `with kw.otherwise():`."""
    trace = _trace.current()
    if not trace.last_branch or not trace.nodes or trace.nodes[-1] is not trace.last_branch[0]:
        raise TraceError("`kw.otherwise` comes right after a `kw.when`")
    return _branch(trace, {"Apply": ["Eq", trace.last_branch[1], trace.formula(0)]})
