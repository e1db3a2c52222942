"""Tuples, lists and constant arrays that a kernel indexes by a number that only the run knows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._dtypes import BOOL, I64
from .._layout import Pick
from .._numbers import is_constant
from .arithmetic import Type, common_type
from .indices import from_start
from .scalars import NeedsConstant, convert, emit, is_number, kind, weak_integer
from .views import View


def lookup(items: Sequence[Any] | np.ndarray[Any, Any], index: Any) -> Any:
    """`items[index]` of a tuple, a list or a constant array, where only the run knows the index."""
    if not isinstance(items, np.ndarray) and kind(index) == BOOL:
        index = weak_integer(index)
    items = list(items)
    if items and all(map(is_number, items)):
        own, at = common_type(items), from_start(Pick(index, len(items), 0)).index
        if own.dtype == I64 and not own.is_weak and all(map(is_constant, items)):
            # NumPy's integers have 64 bits unless they are asked for less, and most tables of them are offsets.
            return convert(lookup([int(item) for item in items], index), I64)
        own = own.joined(Type.of(0)) if own.is_weak_integer else own
        columns = zip(*map(own.parts, items), strict=True)
        return own.whole([emit(column[0].dtype, "Lookup", [it.id for it in column], at) for column in columns])
    if items and all(isinstance(item, tuple | list | np.ndarray) and len(item) == len(items[0]) for item in items):
        row = tuple(lookup(column, index) for column in zip(*items, strict=True))
        if isinstance(items[0], np.ndarray):
            return View.of(row, items[0].dtype)
        return getattr(items[0], "_make", tuple)(row)
    raise NeedsConstant("only the run knows this index, so the items have to be numbers, or tuples that are alike")
