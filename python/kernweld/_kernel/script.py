"""The kernel that is being written. `front/script.rs` reads it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._dtypes import DType, scalar_name
from .._places import Place, Places
from ..errors import KernelError

#: Instructions, each with its number and its place, and inner lists that may still grow.
Block = list[Any]

MAX_INSTRUCTIONS = 200_000

_current: ContextVar[Script | None] = ContextVar("script", default=None)


@dataclass
class Lessons:
    """What one attempt at a kernel has found out for the next. The keys are sites in its code."""

    #: The type of each variable at the head of a loop, and of the items of each list that has to be in memory.
    types: dict[Any, Any] = field(default_factory=dict)
    unrolled: set[Any] = field(default_factory=set)
    #: The calls such as `sum(... for ...)` that have to be loops.
    folded: set[Any] = field(default_factory=set)
    are_new: bool = False

    def learn(self, site: Any, form: Any) -> None:
        self.are_new |= self.types.get(site) != form
        self.types[site] = form


class Script:
    def __init__(self, name: str, place: Place, grid: tuple[Any, ...], lessons: Lessons, has_f64: bool) -> None:
        self.name, self.start, self.grid, self.lessons = name, place, grid, lessons
        #: Where the instructions that are added now come from.
        self.place = place
        self.workgroup: tuple[int, ...] | None = None
        self.has_f64 = has_f64
        #: Whether it also has `exp`, `sin` and the like of those, which graphics drivers lack.
        self.has_f64_functions = has_f64
        #: Whether an argument has 64-bit floats, so that `math` has to keep them all.
        self.wants_f64 = False
        self.prints = False
        #: Whether a gradient is taken of it, so that some functions have to bring their own derivatives.
        self.is_differentiated = False
        #: Whether two of its arguments are of one buffer.
        self.has_aliases = False
        self.memories: list[tuple[str, Any]] = []
        #: For each memory that is a binding, the position of its argument or its `Number`.
        self.bindings: list[Any] = []
        #: For each access to an argument: its position, whether it stores, and the outermost loop that it is in.
        self.accesses: list[tuple[int, bool, int | None]] = []
        self.loops: list[int] = []
        #: The room for each barrier, whose kind follows from the whole kernel.
        self.barriers: list[Block] = []
        #: What is computed once, at the start, and so is visible everywhere.
        self.known: dict[Any, Any] = {}
        self.prologue: Block = []
        self.block: Block = []
        self.body: Block = [self.prologue, self.block]
        self.count = 0

    @contextmanager
    def writing(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def emit(self, name: str, *operands: Any) -> int:
        self.count += 1
        if self.count > MAX_INSTRUCTIONS:
            raise KernelError(f"this kernel has more than {MAX_INSTRUCTIONS} operations, which is the limit")
        instruction = name if not operands else {name: operands[0] if len(operands) == 1 else operands}
        self.block.append((self.count, self.place, instruction))
        return self.count

    def memory(self, dtype: DType, declaration: Any) -> int:
        self.memories.append((scalar_name(dtype), declaration))
        return len(self.memories) - 1

    def slot(self) -> Block:
        """Leaves room here for instructions that are not yet known."""
        self.block.append(room := [])  # type: ignore[var-annotated]
        return room

    @contextmanager
    def at(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    @contextmanager
    def region(self, name: str, *operands: Any) -> Iterator[int]:
        """An `If`, a `Scope` or a `Loop`. Its values are not visible after it."""
        label = self.emit(name, *operands)
        self.loops += [label] * (name == "Loop")
        with self.at(self.slot()):
            yield label
        del self.loops[len(self.loops) - (name == "Loop") :]
        self.emit("End")

    def described(self, places: Places) -> dict[str, Any]:
        # A barrier has to cover buffers only if some thread may load what another has stored to one.
        loaded, stored = ({at for at, own, _ in self.accesses if own == stores} for stores in (False, True))
        for room in self.barriers:
            with self.at(room):
                self.place = room.pop()
                self.emit("Barrier", "Storage" if loaded & stored or self.has_aliases else "Workgroup")

        def flat(block: Block) -> Iterator[Any]:
            for item in block:
                yield from flat(item) if isinstance(item, list) else [(item[0], places.number(item[1]), item[2])]

        return {
            "name": self.name,
            "place": places.number(self.start),
            "workgroup": self.workgroup and (*self.workgroup[::-1], 1, 1)[:3],
            "memories": self.memories,
            "body": list(flat(self.body)),
        }


def active() -> Script | None:
    return _current.get()


def current() -> Script:
    if (script := _current.get()) is None:
        raise KernelError("this works only inside a kernel. Launch one as `kernel[grid](arguments)`")
    return script
