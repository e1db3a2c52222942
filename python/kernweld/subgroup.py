"""The threads of a workgroup that run together, as a warp does. Each operation is among those that get to it."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import workgroup
from ._dtypes import BOOL, U32
from ._kernel.arithmetic import Type
from ._kernel.expressions import loaded
from ._kernel.scalars import convert, emit, settled
from ._kernel.views import View
from ._threads import builtin

__all__ = [
    "all",
    "any",
    "ballot",
    "count",
    "exclusive_sum",
    "first",
    "id",
    "inclusive_sum",
    "lane",
    "max",
    "min",
    "prod",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "size",
    "sum",
]

_MAX_LANES, _MAX_THREADS = 128, 1024


def _number(name: str, most: int) -> Any:
    workgroup.shape()
    return builtin(name, most)


def _across(collective: Any, value: Any) -> Any:
    workgroup.shape()
    value = settled(loaded(value))
    dtype = np.dtype(np.int32) if Type.of(value).dtype == BOOL else Type.of(value).dtype
    return emit(dtype, "Subgroup", collective, convert(value, dtype))


def lane() -> Any:
    """The thread's number in its subgroup."""
    return _number("SubgroupLane", _MAX_LANES - 1)


def size() -> Any:
    """How many lanes a subgroup has. It differs between devices."""
    return _number("SubgroupSize", _MAX_LANES)


def id() -> Any:
    """The subgroup's number in its workgroup."""
    return _number("SubgroupId", _MAX_THREADS - 1)


def count() -> Any:
    """How many subgroups a workgroup has."""
    return _number("SubgroupCount", _MAX_THREADS)


def sum(value: Any) -> Any:
    """The sum of all lanes' values."""
    return _across({"Reduce": "Add"}, value)


def prod(value: Any) -> Any:
    """The product of all lanes' values."""
    return _across({"Reduce": "Mul"}, value)


def min(value: Any) -> Any:
    """The least of all lanes' values."""
    return _across({"Reduce": "Min"}, value)


def max(value: Any) -> Any:
    """The greatest of all lanes' values."""
    return _across({"Reduce": "Max"}, value)


def all(condition: Any) -> Any:
    """Whether it holds in every lane."""
    workgroup.shape()
    return emit(BOOL, "Subgroup", {"Reduce": "And"}, convert(condition, BOOL))


def any(condition: Any) -> Any:
    """Whether it holds in some lane."""
    workgroup.shape()
    return emit(BOOL, "Subgroup", {"Reduce": "Or"}, convert(condition, BOOL))


def ballot(condition: Any) -> Any:
    """Four `uint32`s, with a bit for each lane in which it holds."""
    workgroup.shape()
    return View.of([emit(U32, "Subgroup", {"Ballot": word}, convert(condition, BOOL)) for word in range(4)])


def inclusive_sum(value: Any) -> Any:
    """The sum over the lanes up to this one."""
    return _across("InclusiveSum", value)


def exclusive_sum(value: Any) -> Any:
    """The sum over the lanes before this one."""
    return _across("ExclusiveSum", value)


def first(value: Any) -> Any:
    """The value of the first lane."""
    return _across("First", value)


def shuffle(value: Any, lane: Any) -> Any:
    """The value of another lane. It is unspecified if that does not get here."""
    return _across({"Shuffle": convert(lane, U32).id}, value)


def shuffle_xor(value: Any, mask: Any) -> Any:
    """The value of the lane `lane() ^ mask`."""
    return shuffle(value, lane() ^ mask)


def shuffle_up(value: Any, distance: Any) -> Any:
    """The value of the lane `lane() - distance`."""
    return shuffle(value, lane() - distance)


def shuffle_down(value: Any, distance: Any) -> Any:
    """The value of the lane `lane() + distance`."""
    return shuffle(value, lane() + distance)
