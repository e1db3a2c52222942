"""Updates of one element that several threads may make at once. Each takes an array and an index, and gives the old value.

The array has integers or floats of 32 or 64 bits. Floats have `add`, `sub`, `exchange`, `load` and `store`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ._dtypes import is_float
from ._kernel.expressions import loaded
from ._kernel.scalars import checked, describe, emit
from ._kernel.script import current
from ._kernel.views import View, elementwise
from .errors import KernelError

__all__ = ["add", "and_", "compare_exchange", "exchange", "load", "max", "min", "or_", "store", "sub", "xor"]


def _element(array: Any, index: Any) -> View:
    current()
    if not isinstance(array, View) or array.memory.space == "Private":
        raise KernelError(
            f"an atomic takes an argument or workgroup memory and then an index, and not {describe(array)}"
        )
    element = array.part(index)
    if element.dtype.kind not in "iuf" or element.dtype.itemsize < 4 or not element.is_plain:
        raise KernelError(f"an atomic takes aligned numbers of 32 or 64 bits, and this array has {element.dtype}")
    return element


def _update(op: Any, array: Any, index: Any, value: Any) -> Any:
    element = _element(array, index)
    if is_float(element.dtype) and op not in ("Exchange", {"Apply": "Add"}, {"Apply": "Sub"}):
        raise KernelError("only integers have this atomic. Use `kw.min` or `kw.max` on an array of the values")
    if element.shape:
        places = np.empty(element.shape, object)
        for at, part in element.each():
            places[at] = part
        return elementwise(lambda part, own: _update(op, part, (), own), places, value)
    return emit(element.dtype, "Atomic", op, element.cell(True), checked(loaded(value), element.dtype))


def add(array: Any, index: Any, value: Any) -> Any:
    """Adds. The order of a sum of floats is not fixed. An index that leaves an axis updates each element along it."""
    return _update({"Apply": "Add"}, array, index, value)


def sub(array: Any, index: Any, value: Any) -> Any:
    """Subtracts."""
    return _update({"Apply": "Sub"}, array, index, value)


def min(array: Any, index: Any, value: Any) -> Any:
    """Keeps the lesser."""
    return _update({"Apply": "Min"}, array, index, value)


def max(array: Any, index: Any, value: Any) -> Any:
    """Keeps the greater."""
    return _update({"Apply": "Max"}, array, index, value)


def and_(array: Any, index: Any, value: Any) -> Any:
    """Keeps the bits that both have."""
    return _update({"Apply": "And"}, array, index, value)


def or_(array: Any, index: Any, value: Any) -> Any:
    """Sets bits."""
    return _update({"Apply": "Or"}, array, index, value)


def xor(array: Any, index: Any, value: Any) -> Any:
    """Flips bits."""
    return _update({"Apply": "Xor"}, array, index, value)


def exchange(array: Any, index: Any, value: Any) -> Any:
    """Stores."""
    return _update("Exchange", array, index, value)


def store(array: Any, index: Any, value: Any) -> None:
    """Stores, and gives nothing."""
    exchange(array, index, value)


def load(array: Any, index: Any) -> Any:
    """Loads what another thread may be storing."""
    element = _one(array, index)
    return emit(element.dtype, "AtomicLoad", element.cell(False))


def compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Stores if the element is `expected`."""
    element = _one(array, index)
    if is_float(element.dtype):
        raise KernelError("only integers have `compare_exchange`")
    return emit(
        element.dtype, "CompareExchange", element.cell(True), *(checked(it, element.dtype) for it in (expected, value))
    )


def _one(array: Any, index: Any) -> View:
    if (element := _element(array, index)).shape:
        raise KernelError("this atomic takes an index for each axis")
    return element
