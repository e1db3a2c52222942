"""Loops and branches that stay in the graph.

Python runs the body of each once, while the function is traced. A name that the body binds to a new array would
therefore lose all iterations but one. So the names of the function are compared before and after, and such an array
gets a buffer that carries it round.
"""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from types import FrameType, FunctionType, MethodType
from typing import Any

from . import _trace
from ._array import Array, adopted
from ._dtypes import BOOL, U32
from ._elementwise import assign, mapped
from ._guards import attributes, contents, same
from ._kernel.scalars import bounds, is_integer, is_number
from ._libraries import is_array
from ._numbers import SMALL, Number, is_constant
from ._places import users_frame
from ._trace import Buffer, NotAFormula, Trace
from .errors import InputError, TraceError

#: How deep in lists, dicts and objects a function's arrays are looked for.
_DEPTH = 5


def count_formula(trace: Trace, count: Any) -> Any:
    """For an integer: a constant, a number, or an array of one element that the device reads."""
    if not (is_integer(count) if is_number(count) else adopted(count).dtype.kind in "iub" and count.size == 1):
        raise InputError(f"an integer is needed here, and not {count!r}")
    try:
        return trace.formula(count)
    except NotAFormula:
        is_word = isinstance(count, Array) and count.dtype == U32
        word = count if is_word else mapped("count", lambda own: own * (own > 0), U32, count)
        return {"Word": word._part()}


def _flag(condition: Any) -> Array:
    if not is_number(condition) and adopted(condition).size != 1:
        raise InputError(
            f"a condition is one value, and this has the shape {condition.shape}. Use its `any()` or `all()`"
        )
    return mapped("condition", lambda own: own != 0, U32, condition)


@dataclass
class _Block:
    """The body of a loop or a branch, while it is traced."""

    trace: Trace
    frame: FrameType
    is_loop: bool
    may_be_skipped: bool = True
    ends: list[Array] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)
    #: What has to be checked once the whole body is known.
    checks: list[Callable[[], None]] = field(default_factory=list)

    def __enter__(self) -> _Block:  # noqa: PYI034 (Python 3.10 has no `Self`.)
        trace, code = self.trace, self.frame.f_code
        if code.co_flags & inspect.CO_GENERATOR or code.co_name.endswith("comp>"):
            raise TraceError(
                "Python runs the body of a `kw.repeat` or a `kw.when` only once, so a generator or a comprehension "
                "cannot pass it on. Write a plain `for` or `with`"
            )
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
            for check in self.checks:
                check()

    def latest(self, array: Any) -> Any:
        """What the body has bound to the name that an array had before it."""
        after = _values(self.frame)
        return next((after.get(name, array) for name, old in self.before.items() if old is array), array)

    def carry(self) -> None:
        """Gives each array that the body has rebound a buffer that has the old one first, and then each new one."""
        trace, after, parts = self.trace, _values(self.frame), self.trace.parts[self.first_part :]
        moves = []
        for name, old in self.before.items():
            new = after.get(name, _GONE)
            if same(new, old) or isinstance(old, Number) and isinstance(new, Number) and old.key == new.key:
                continue
            if not self._is_live(name, old, new):
                continue
            if _is_traced(new) and is_array(old) and not _is_traced(old):
                raise TraceError(
                    f"`{name}` is a constant of the graph before this body, which Python runs only once, and is bound "
                    f"to another array in it. Start from `kw.asarray({name})`, or from `kw.zeros`"
                )
            if not _is_traced(old) or not _is_traced(new):
                raise TraceError(
                    f"`{name}` changes in a body that Python runs only once. Compute it from the loop's counter, "
                    "or keep it in an array, as `kw.zeros(())`"
                )
            if (new.shape, new.dtype) != (old.shape, old.dtype):
                raise TraceError(f"`{name}` is {old} before this body and {new} after it. Keep its shape and its type")
            moves.append((name, old, new))

        carried = []
        for name, old, new in moves:
            if other := next((it for it, before, now in moves if before is new and now is old), None):
                raise TraceError(
                    f"`{name}` and `{other}` exchange their arrays in a body that Python runs only once. Write "
                    f"`kw.swap({name}, {other})`"
                )
            own = [part for part in parts if part.buffer is old._buffer]
            aliases = _sharing(self.before, old)
            is_new = new._buffer in trace.buffers[self.first_buffer :]
            # A name that the body sets before it reads, such as `previous = u`, does no harm unless it is read later.
            others = [it for it in _sharing(after, new) if it != name and self._is_read(it, self._end)]
            is_used = self.is_loop and bool(own)
            if is_used:
                others += [it for it in aliases if it != name and self._reads_first(it)]
                others += [
                    it
                    for it in _sharing(after, old)
                    if (it not in aliases or self._sets(it)) and self._is_read(it, self._end)
                ]
            if not is_new or others or is_used and any(part.is_written for part in own):
                sharer = f"`{others[0]}`" if others else "another array, or is also changed in place"
                raise TraceError(
                    f"`{name}` is bound to another array in a body that Python runs only once, and it shares memory "
                    f"with {sharer}. Write `{name}[...] = ` or `kw.swap`, or take a `copy()`"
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
            assign(home, new)
            new._storage, new._layout = home._storage, home._layout

    def _is_live(self, name: str, old: Any, new: Any) -> bool:
        """Whether anything can see that a name keeps its old value until the body has set it."""
        if isinstance(new, Number) and new.source is None and new.evaluate is None:
            # It is a loop's counter.
            return False
        if self.is_loop and self._reads_first(name):
            return True
        # The first store in the code may be in a branch that Python did not take.
        is_only_name = self.is_loop and _is_traced(old) and len(_sharing(self.before, old)) == 1
        if is_only_name and any(part.buffer is old._storage for part in self.trace.parts[self.first_part :]):
            return True
        return self.may_be_skipped and self._is_read(name, self._end)

    @cached_property
    def _instructions(self) -> list[dis.Instruction]:
        return list(dis.get_instructions(self.frame.f_code))

    @cached_property
    def _loop(self) -> dis.Instruction | None:
        found = (it for it in self._instructions if it.opname == "FOR_ITER" and it.offset >= self.start - 2)
        return next(found, None) if self.is_loop else None

    @cached_property
    def _end(self) -> int | None:
        """Where the code goes on after the body, unless that is not known or a loop around it goes back."""
        jumps = (it for it in self._instructions if it.opcode in (*dis.hasjrel, *dis.hasjabs))
        if self._loop is None or any(it.argval < self.start - 2 < it.offset for it in jumps):
            return None
        return int(self._loop.argval)

    def _reads_first(self, name: str) -> bool:
        return self._is_read(name, self.start, self._loop.argval if self._loop else None)

    def _sets(self, name: str) -> bool:
        return any(False in _uses(it, name) for it in self._instructions if it.offset in self._body)

    @property
    def _body(self) -> range:
        """The offsets of a loop's instructions."""
        return range(self.start, self._loop.argval if self._loop else self.start)

    def _is_read(self, name: str, start: int | None, end: int | None = None) -> bool:
        """Whether a stretch of the code may read a variable before it sets it.

        An item, an attribute and a variable that another function can see always count as read.
        """
        code = self.frame.f_code
        if not name.isidentifier() or name in code.co_cellvars + code.co_freevars:
            return True
        uses = [(it.offset, is_load) for it in self._instructions for is_load in _uses(it, name)]
        if start is None:
            return any(is_load for offset, is_load in uses if offset not in self._body)
        return next((is_load for offset, is_load in uses if start <= offset < (end or offset + 1)), False)


def _uses(instruction: dis.Instruction, name: str) -> list[bool]:
    """Whether each use of a local variable is a load. From Python 3.13 on, an instruction may have two."""
    if instruction.opcode not in dis.haslocal:
        return []
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    verbs = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE", "DELETE")]
    return [verb == "LOAD" for verb, own in zip(verbs, names, strict=False) if own == name]


def _is_traced(value: Any) -> bool:
    return isinstance(value, Array) and isinstance(value._storage, Buffer)


def _sharing(values: dict[str, Any], array: Array) -> list[str]:
    return [name for name, value in values.items() if isinstance(value, Array) and value._storage is array._storage]


_GONE = object()
LEFT_EARLY = (
    "`break` and `return` cannot leave a `kw.repeat`, which Python runs only once. End it with `kw.until(condition)`"
)


def _values(frame: FrameType) -> dict[str, Any]:
    """The arrays, numbers and other plain values that a function has, each by how it is written."""
    found: dict[str, Any] = {}
    seen: set[int] = set()
    shared = {*frame.f_code.co_cellvars, *frame.f_code.co_freevars}

    def visit(name: str, value: Any, depth: int) -> None:
        if value is None or isinstance(value, str) or is_number(value) or is_array(value):
            found[name] = value
        elif depth and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, list | dict | set):
                found[f"len({name})"] = len(value)
            for suffix, item in _inside(value):
                # A closure's view of one of this function's own variables is no second name.
                if suffix[1:] not in shared or not isinstance(value, FunctionType):
                    visit(name + suffix, item, depth - 1)

    for name, value in frame.f_locals.items():
        visit(name, value, _DEPTH)
    return found


def _inside(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list | tuple | dict):
        return [(f"[{key!r}]", item) for key, item in (value.items() if isinstance(value, dict) else enumerate(value))]
    if isinstance(value, FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return [(f".{name}", contents(cell)) for name, cell in cells] + [(".__defaults__", value.__defaults__)]
    if isinstance(value, partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if isinstance(value, MethodType):
        return [(".__self__", value.__self__)]
    return [(f".{name}", item) for name, item in attributes(value).items()]


def repeat(count: Any, until: Any = None) -> Iterator[Any]:
    """A loop of the graph: `for step in kw.repeat(count):`. Its body is traced once, however large `count` is.

    `step` counts from 0, and can be given to a kernel or used as an index. The loop also ends after an iteration that
    leaves the one element of the array `until` true.
    """
    trace = _trace.current()
    is_negative = is_number(count) and is_integer(count) and bounds(count)[0] < 0
    formula = count_formula(trace, count)
    formula = {"Apply": ["Max", formula, trace.formula(0)]} if is_negative else formula
    most = min(bounds(count)[1] if is_number(count) else SMALL[1], (1 << 31) - 1)
    counter = Number(trace, ("counter", trace.fresh()), 0, None, (0, max(most - 1, 0)))
    may_be_skipped = not is_number(count) or bounds(count)[0] < 1
    with _Block(trace, users_frame(), is_loop=True, may_be_skipped=may_be_skipped) as block:
        yield counter
        ends = block.ends + ([] if until is None else [_flag(block.latest(until))])
        for other in ends[1:]:
            ends[0] = ends[0] | other
        block.carry()
    done = ends[0]._part() if ends else None
    trace.add("Repeat", count=formula, until=done, counter=counter.key[1], body=block.nodes)


def until(condition: Any) -> None:
    """Ends the innermost `kw.repeat` after this iteration, if this array of one element is true now."""
    trace = _trace.current()
    if not trace.open or not trace.open[-1].is_loop:
        raise TraceError("`kw.until` stands in the body of a `kw.repeat`, and outside any `kw.when` in that")
    trace.open[-1].ends.append(_flag(condition))


@lru_cache(maxsize=16)
def _lines_of_withs_that_jump(source: str) -> frozenset[int]:
    """The first lines of each `with` whose body may be left by `return`, `break` or `continue`."""

    def jumps(node: ast.AST, is_in_loop: bool) -> bool:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            return isinstance(node, ast.Return) or not is_in_loop
        inside = () if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else ast.iter_child_nodes(node)
        return any(jumps(it, is_in_loop or isinstance(node, ast.For | ast.While) and it in node.body) for it in inside)

    try:
        withs = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.With) and jumps(node, False)]
    except SyntaxError:
        return frozenset()
    return frozenset(line for it in withs for line in range(it.lineno, max(it.body[0].lineno, it.lineno + 1)))


@contextmanager
def _branch(trace: Trace, formula: Any) -> Iterator[None]:
    frame = users_frame()
    # Python would take such a jump whatever the condition is, and to a `with` it looks like the body's end.
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    if frame.f_lineno in _lines_of_withs_that_jump(source):
        raise TraceError(
            "`return`, `break` and `continue` cannot leave a `kw.when`, which Python always runs. Put the rest in "
            "`with kw.otherwise():`, or end a loop with `kw.until(condition)`"
        )
    with _Block(trace, frame, is_loop=False) as block:
        yield
        block.carry()
    trace.add("When", formula, block.nodes)
    trace.last_branch = trace.nodes[-1], formula


def when(condition: Any) -> Any:
    """A branch of the graph: `with kw.when(condition):`. The condition is a number, or an array of one element."""
    trace, condition = _trace.current(), bool(condition) if is_constant(condition) else condition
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
