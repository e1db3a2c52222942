"""Variables, which carry values to where paths meet: after a branch, at the head of a loop, and after an early exit.

A variable's *form* has to suit the values of all the paths, so it is known only once they have all been written.
Each path leaves room at its end, and its stores are put there afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from .._dtypes import BOOL, I32, DType, common, is_record
from .._layout import Layout
from .._numbers import key_of
from ..errors import KernelError
from .arithmetic import Type, common_type
from .complexes import Complex, is_complex
from .integers import hull
from .memory import Memory
from .scalars import Scalar, convert, describe, emit, is_number
from .script import Block, current
from .views import MAX_ELEMENTS, View, elements, is_one_number

Names = dict[str, Any]


@dataclass(frozen=True)
class Mixed:
    """The value of a name whose values no variable can hold. Only using it is an error."""

    values: str


@dataclass(frozen=True)
class Items:
    """The form of a tuple, a list, a dict or a dataclass. The last two have keys."""

    type: Any
    keys: tuple[Any, ...] | None
    forms: tuple[Form, ...]

    def make(self, items: list[Any]) -> Any:
        if self.keys is None:
            return getattr(self.type, "_make", self.type)(items)
        if issubclass(self.type, dict):
            return self.type(zip(self.keys, items, strict=True))
        made = object.__new__(self.type)
        for name, item in zip(self.keys, items, strict=True):
            object.__setattr__(made, name, item)
        return made


@dataclass(frozen=True)
class Fixed:
    """The form of an item that is no number and is the same on all paths, such as `None` or a function."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self.value is other.value


@dataclass(frozen=True)
class Moving:
    """The form of views of one array that differ in their picks. The layout's own have no indices."""

    memory: Memory
    layout: Layout


@dataclass(frozen=True)
class Copied:
    """The form of other small arrays."""

    shape: tuple[int, ...]
    dtype: DType
    is_own: bool


Form = Type | Items | Fixed | Moving | Copied | Mixed


def _keys(value: Any) -> tuple[Any, ...] | None:
    if is_complex(value):
        return "real", "imag"
    if is_dataclass(value) and type(value).__module__.partition(".")[0] != "kernweld" and not isinstance(value, type):
        return tuple(it.name for it in fields(value))
    return tuple(value) if isinstance(value, dict) else None


def items_of(value: Any) -> list[Any] | None:
    """The items of what has the form `Items`."""
    if isinstance(value, tuple | list | StoredList):
        return list(value)
    if (keys := _keys(value)) is None:
        return None
    return list(value.values()) if isinstance(value, dict) else [getattr(value, name) for name in keys]


def form_of(values: list[Any], follows_memory: bool = True) -> Form:
    values = [Scalar(0, it.dtype) if is_one_number(it) else it for it in values]
    if any(map(is_complex, values)):
        values = [Complex.of(it) if is_complex(it) or is_number(it) else it for it in values]
    first = values[0]
    if all(map(is_number, values)):
        return common_type(values)
    rows = [items for it in values if (items := items_of(it)) is not None]
    if len(rows) == len(values) and len({(len(row), _keys(it)) for row, it in zip(rows, values, strict=True)}) == 1:
        forms = tuple(form_of(list(column), follows_memory) for column in zip(*rows, strict=True))
        own = Items(list if isinstance(first, StoredList) else type(first), _keys(first), forms)
        return next((form for form in forms if isinstance(form, Mixed)), own)
    if all(isinstance(it, View | np.ndarray) and it.shape == first.shape for it in values):
        moving = {_moving(it) if isinstance(it, View) else None for it in values}
        if len(moving) == 1 and (only := moving.pop()) and (follows_memory or only.memory.space != "Private"):
            return only
        if first.size <= MAX_ELEMENTS and not any(is_record(it.dtype) for it in values):
            return Copied(first.shape, common(*(it.dtype for it in values)), all(map(_is_own, values)))
    if all(it is first for it in values):
        return first if isinstance(first, Mixed) else Fixed(first)
    return Mixed(" or ".join(dict.fromkeys(it.values if isinstance(it, Mixed) else describe(it) for it in values)))


def _moving(view: View) -> Moving:
    picks = tuple(replace(pick, index=None) for pick in view.layout.picks)
    return Moving(view.memory, replace(view.layout, picks=picks))


def _is_own(array: Any) -> bool:
    """Whether an array is a whole one of the thread's, so that a copy can take its place."""
    if not isinstance(array, View) or array.memory.space != "Private" or array.memory.refusal:
        return False
    return array.size * array.dtype.itemsize == array.memory.bytes


def widened(form: Form, later: Form) -> Form:
    """The form at the head of a loop, once an iteration is known to end with another."""
    match form, later:
        case Type(), Type():
            return form.widened(later)
        case Items(), Items() if len(form.forms) == len(later.forms):
            return Items(form.type, form.keys, tuple(map(widened, form.forms, later.forms)))
        case Copied(), Copied() if form.shape == later.shape:
            return Copied(form.shape, common(form.dtype, later.dtype), form.is_own and later.is_own)
    return form if isinstance(form, Mixed) else later


class Variable:
    def __init__(self, form: Form) -> None:
        self.form = form
        self.cells = [(dtype, (current().memory(dtype, "Variable"), 0, ())) for dtype in _types(form)]

    def parts(self, value: Any) -> list[Scalar]:
        """The numbers that `store` takes. Those of all variables are read before any is stored to."""
        return list(_parts(self.form, value))

    def store(self, parts: list[Scalar]) -> None:
        for (_, cell), part in zip(self.cells, parts, strict=True):
            emit(BOOL, "Store", cell, part)

    def load(self) -> Any:
        return _whole(self.form, iter([emit(dtype, "Load", cell) for dtype, cell in self.cells]))


def _types(form: Form) -> list[DType]:
    match form:
        case Type():
            return list(form.cells)
        case Items():
            return [dtype for item in form.forms for dtype in _types(item)]
        case Moving():
            return [I32] * len(form.layout.picks)
        case Copied():
            return [form.dtype] * Layout.dense(form.dtype, form.shape).size
    return []


def _parts(form: Form, value: Any) -> Iterator[Scalar]:
    match form:
        case Type():
            yield from form.parts(value.load() if is_one_number(value) else value)
        case Items():
            value = Complex.of(value) if form.type is Complex else value
            for item, part in zip(form.forms, items_of(value) or (), strict=True):
                yield from _parts(item, part)
        case Moving():
            yield from (pick.index for pick in value.layout.picks)
        case Copied():
            yield from (convert(element, form.dtype) for element in _elements_on_arrival(value).flat)


def _elements_on_arrival(array: Any) -> np.ndarray[Any, Any]:
    """A path's stores are written last, when code that comes after it may have made the array stale."""
    if not isinstance(array, View):
        return elements(array)
    was_stale, array.memory.is_stale = array.memory.is_stale, False
    found = array.elements()
    array.memory.is_stale = was_stale
    return found


def note_copies(joined: Any, value: Any) -> None:
    """Notes which of the thread's arrays in a variable stand for those that a path has brought."""
    if isinstance(joined, View) and isinstance(value, View):
        if joined.memory is not value.memory and value.memory.space == "Private":
            joined.memory.stands_for(value.memory)
    elif not isinstance(value, StoredList):
        for pair in zip(items_of(joined) or (), items_of(value) or (), strict=False):
            note_copies(*pair)


def _whole(form: Form, parts: Iterator[Scalar]) -> Any:
    match form:
        case Type():
            return form.whole([next(parts) for _ in form.cells])
        case Items():
            return form.make([_whole(item, parts) for item in form.forms])
        case Fixed():
            return form.value
        case Moving():
            picks = tuple(replace(pick, index=next(parts)) for pick in form.layout.picks)
            return View(form.memory, replace(form.layout, picks=picks))
        case Copied():
            made = View.new("Private", form.shape, form.dtype)
            for _, element in made.each():
                element.store(next(parts))
            if not form.is_own:
                made.memory.refusal = (
                    "which array this is depends on the path that led here, so it is a copy and cannot be stored to. "
                    "Choose an index instead, or take its `copy()`"
                )
            return made
    return form


class Join:
    """A place where paths meet. It is made before any of them starts."""

    def __init__(self) -> None:
        self.start = current().count
        self.paths: list[tuple[Block, Names]] = []

    def arrive(self, names: Names) -> None:
        self.paths.append((current().slot(), dict(names)))

    def names(self) -> Names:
        """What each name holds here. One that some paths lack is unspecified if they were taken."""
        merged, stores = {}, []
        for name in dict.fromkeys(name for _, names in self.paths for name in names):
            values = [names[name] for _, names in self.paths if name in names]
            merged[name] = self._same(values)
            if merged[name] is _DIFFERENT:
                stores.append((name, variable := Variable(form_of(values))))
                merged[name] = variable.load()
                for value in values:
                    note_copies(merged[name], value)
        for slot, names in self.paths:
            with current().at(slot):
                store_all([(variable, names[name]) for name, variable in stores if name in names])
        return merged

    def _same(self, values: list[Any]) -> Any:
        first = values[0]
        if not self._is_visible(first):
            return _DIFFERENT
        if all(value is first for value in values):
            return first
        if not isinstance(first, Scalar):
            is_same = all(is_number(it) and not isinstance(it, Scalar) and key_of(it) == key_of(first) for it in values)
            return first if is_same else _DIFFERENT
        if all(isinstance(it, Scalar) and (it.id, it.is_weak) == (first.id, first.is_weak) for it in values):
            same = Scalar(first.id, first.dtype, first.is_weak, hull(*(it.bounds for it in values)))
            same.low, same.sign = first.low, first.sign
            return same
        return _DIFFERENT

    def _is_visible(self, value: Any) -> bool:
        if isinstance(value, Scalar):
            return max(value.id, value.low) <= self.start
        if isinstance(value, View):
            return all(self._is_visible(pick.index) for pick in value.layout.picks)
        return isinstance(value, StoredList) or all(map(self._is_visible, items_of(value) or ()))


_DIFFERENT = object()


def store_all(assignments: list[tuple[Variable, Any]]) -> None:
    for variable, parts in [(variable, variable.parts(value)) for variable, value in assignments]:
        variable.store(parts)


class StoredList(Sequence[Any]):
    """A list of numbers that is stored to in a loop or a branch, or by an index that only the run knows."""

    def __init__(self, site: Any, items: list[Any]) -> None:
        lessons = current().lessons
        self.site = site
        self.type: Type = lessons.types[site]
        self.arrays = [View.new("Private", len(items), dtype) for dtype in self.type.cells]
        for position, item in enumerate(items):
            self[position] = item

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __add__(self, other: Any) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Any) -> list[Any]:
        return [*other, *self]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(list, name):
            raise KernelError(f"a list that changes in a loop or a branch has no `{name}`. Use `kw.local`")
        raise AttributeError(name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return self.type.whole([array[index] for array in self.arrays])

    def __setitem__(self, index: Any, value: Any) -> None:
        if not is_number(value) or isinstance(index, slice):
            raise KernelError("a list that changes in a loop or a branch takes one number at a time. Use `kw.local`")
        current().lessons.learn(self.site, current().lessons.types[self.site].widened(common_type([value])))
        for array, part in zip(self.arrays, self.type.parts(value), strict=True):
            array[index] = part
