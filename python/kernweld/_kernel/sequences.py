"""What a `for` goes through, where it need not be unrolled."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numbers import is_constant
from ..errors import KernelError
from .arithmetic import choose, extreme
from .scalars import NeedsConstant, Scalar, bounds, describe, is_integer, is_number, settled, truth, weak_integer
from .views import MAX_ELEMENTS, View


@dataclass
class Walk:
    """`for position in range(start, stop, step): item(position)`, where the step's sign is known."""

    start: Any
    stop: Any
    step: Any
    item: Callable[[Any], Any] = lambda position: position

    @staticmethod
    def of_range(*ends: Any) -> Any:
        if all(map(is_constant, ends)):
            return range(*ends)
        for end in ends:
            if not is_number(end) or not is_integer(end):
                raise TypeError(f"`range` takes integers, and not {describe(end)}")
        integers: list[Any] = [
            operator.index(end) if is_constant(end) else weak_integer(end) for end in map(settled, ends)
        ]
        start, stop, step = (0, *integers, 1) if len(ends) == 1 else (*integers, 1)[:3]
        if bounds(step)[0] > 0 or bounds(step)[1] < 0:
            return Walk(start, stop, step)
        # A step of 0 gives no items.
        return Walk(0, -((start - stop) // step), 1, lambda position: start + position * step)

    @staticmethod
    def of(value: Any) -> Walk | None:
        if isinstance(value, range):
            return Walk(value.start, value.stop, value.step)
        if isinstance(value, View):
            return Walk(0, len(value), 1, value.__getitem__)
        return value if isinstance(value, Walk) else None

    @property
    def is_fixed(self) -> bool:
        return all(map(is_constant, (self.start, self.stop, self.step)))

    @property
    def count(self) -> Any:
        count = -((self.start - self.stop) // self.step)
        return max(count, 0) if is_constant(count) else extreme(np.maximum, count, 0)

    def nth(self, number: Any) -> Any:
        return self.item(self.start + number * self.step)

    def __iter__(self) -> Iterator[Any]:
        return one_by_one(self)


@dataclass
class Together:
    """`zip` or `enumerate` of sequences that are unrolled. It reads each item only when it gets there."""

    sequences: tuple[Any, ...]
    item: Callable[..., Any]

    def __iter__(self) -> Iterator[Any]:
        columns = zip(*map(one_by_one, self.sequences), strict=False)
        return (self.item(number, *items) for number, items in enumerate(columns))


def one_by_one(value: Any) -> Iterator[Any]:
    """The items of a sequence of a fixed length. A loop's body may store to those that are still to come."""
    if isinstance(value, Walk) and not value.is_fixed:
        raise NeedsConstant("only the run knows how many items this has. Write a `for` statement")
    if (walk := Walk.of(value)) is None:
        items: Iterator[Any] = iter(value)
        return items
    if walk.count > MAX_ELEMENTS:
        raise KernelError(
            f"this needs all {walk.count} items at once, and the limit is {MAX_ELEMENTS}. Write a `for` statement"
        )
    return map(walk.nth, range(walk.count))


def unrolled(value: Any) -> list[Any]:
    return list(one_by_one(value))


def _together(sequences: tuple[Any, ...], item: Callable[..., Any]) -> Any:
    """`item(number, *items)` for as long as all have any."""
    walks = [walk for sequence in sequences if (walk := Walk.of(sequence))]
    if len(walks) < len(sequences):
        return Together(sequences, item)
    count = walks[0].count
    for other in (walk.count for walk in walks[1:]):
        count = min(count, other) if is_constant(count) and is_constant(other) else extreme(np.minimum, count, other)
    return Walk(0, count, 1, lambda number: item(number, *(walk.nth(number) for walk in walks)))


def enumerated(sequence: Any, start: Any = 0) -> Any:
    return _together((sequence,), lambda number, own: (start + number, own))


def zipped(*sequences: Any, strict: bool = False) -> Any:
    return _together(sequences, lambda _, *items: items)


def backwards(sequence: Any) -> Any:
    if isinstance(sequence, range) or (walk := Walk.of(sequence)) is None:
        return sequence[::-1]
    last = walk.stop - 1 if is_constant(walk.step) and walk.step == 1 else walk.start + (walk.count - 1) * walk.step
    is_up = bounds(walk.step)[0] > 0
    return Walk(last, walk.start - 1 if is_up else walk.start + 1, -walk.step, walk.item)


def selected(test: Any, then: Any, otherwise: Any) -> Any:
    """One of two numbers that have both been computed."""
    holds = truth(test)
    return choose(holds, then, otherwise) if isinstance(holds, Scalar) else then if holds else otherwise
