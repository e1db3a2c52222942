"""Updates of an element that threads may make at once. Each takes an array and an index, and gives what it held.

The array has integers or floats of 32 or 64 bits. Floats lack `and_`, `or_`, `xor` and `compare_exchange`. Their `min`
and `max` give nothing, and take several steps, so the element is right only once all threads have finished them.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ._dtypes import is_float
from ._kernel.arithmetic import Type
from ._kernel.expressions import loaded
from ._kernel.joins import Variable
from ._kernel.scalars import Scalar, checked, describe, emit
from ._kernel.script import current
from ._kernel.views import View, elements, elementwise
from ._numbers import with_operators
from .errors import KernelError

__all__ = ["add", "and_", "compare_exchange", "exchange", "load", "max", "min", "or_", "store", "sub", "xor"]


def _element(array: Any, index: Any) -> View:
    current()
    if not isinstance(array, View) or array.memory.space == "Private":
        raise KernelError(
            f"an atomic takes an argument or workgroup memory and then an index, and not {describe(array)}. "
            "Write `kw.atomic.add(a, i, value)`"
        )
    element = array.part(index)
    if element.dtype.kind not in "iuf" or element.dtype.itemsize < 4 or not element.is_plain:
        raise KernelError(f"an atomic takes aligned numbers of 32 or 64 bits, and this array has {element.dtype}")
    return element


def _update(op: str, array: Any, index: Any, value: Any) -> Any:
    element = _element(array, index)
    if is_float(element.dtype) and op in ("And", "Or", "Xor"):
        raise KernelError(f"only integers have this atomic, and this array has {element.dtype}")
    if is_float(element.dtype) and op in ("Min", "Max"):
        for (_, part), own in zip(element.each(), np.broadcast_to(elements(value), element.shape).flat, strict=True):
            _keep_extreme(np.less if op == "Min" else np.greater, part, checked(own, element.dtype))
        return _NoValue()
    if element.shape:
        places = np.empty(element.shape, object)
        for at, part in element.each():
            places[at] = part
        return elementwise(lambda part, own: _update(op, part, (), own), places, value)
    number = checked(loaded(value), element.dtype)
    return emit(element.dtype, "Atomic", op if op == "Exchange" else {"Apply": op}, element.cell(True), number)


@with_operators
class _NoValue:
    """What `min` and `max` of floats give."""

    def _operate(self, *_: Any) -> NoReturn:
        raise KernelError("an atomic `min` or `max` of floats gives no old value. Take a `kw.atomic.load` before it")

    __bool__ = __float__ = _operate


def _keep_extreme(beats: np.ufunc, element: View, number: Scalar) -> None:
    """Devices have this only for integers. So a thread exchanges, and puts back any better value that it took out."""
    script, held = current(), Variable(Type(number.dtype, False))
    held.store([number])
    with script.region("Loop") as label:
        own, seen = held.load(), emit(number.dtype, "AtomicLoad", element.cell(False))
        is_better = beats(own, seen) | np.isnan(seen) & ~np.isnan(own)
        with script.region("If", (~is_better).id):
            script.emit("Exit", label)
        held.store([emit(own.dtype, "Atomic", "Exchange", element.cell(True), own)])


def add(array: Any, index: Any, value: Any) -> Any:
    """Adds. The order of a sum of floats is not fixed. An index that leaves an axis updates each element along it."""
    return _update("Add", array, index, value)


def sub(array: Any, index: Any, value: Any) -> Any:
    """Subtracts."""
    return _update("Sub", array, index, value)


def min(array: Any, index: Any, value: Any) -> Any:
    """Keeps the lesser. Any number beats a NaN, as in `numpy.fmin`."""
    return _update("Min", array, index, value)


def max(array: Any, index: Any, value: Any) -> Any:
    """Keeps the greater. Any number beats a NaN."""
    return _update("Max", array, index, value)


def and_(array: Any, index: Any, value: Any) -> Any:
    """Keeps the bits that both have."""
    return _update("And", array, index, value)


def or_(array: Any, index: Any, value: Any) -> Any:
    """Sets bits."""
    return _update("Or", array, index, value)


def xor(array: Any, index: Any, value: Any) -> Any:
    """Flips bits."""
    return _update("Xor", array, index, value)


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
