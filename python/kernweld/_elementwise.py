"""What all operations on whole arrays are made of: launches with a thread for each element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import _trace
from ._array import Array, adopted
from ._dtypes import F32, DType, is_float, is_record, resolve
from ._kernel import script
from ._kernel.arithmetic import of_numpy
from ._kernel.scalars import checked, is_number, kind
from ._kernel.sequences import selected
from ._kernel.views import View
from ._layout import shared_order
from ._numbers import Number, is_constant
from ._places import here
from ._threads import coordinates
from .errors import InputError, TraceError

P = ParamSpec("P")
R = TypeVar("R")

#: All operations, by their names.
OPERATIONS: dict[str, Callable[..., Any]] = {}


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Has a function of traced arrays work outside a trace too, and in a kernel if NumPy's of that name does."""
    compiled: list[Any] = []
    name = function.__name__

    @functools.wraps(function)
    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        if script.active():
            from ._kernel.library import call_of_kernweld

            return call_of_kernweld(name, list(arguments), keywords)
        if _trace.active():
            return function(*arguments, **keywords)
        from ._jit import Function

        compiled[:] = compiled or [Function(function)]
        return compiled[0](*arguments, **keywords)

    OPERATIONS[name] = dispatch
    return dispatch


def each(name: str, body: Callable[..., None], shape: tuple[int, ...], *operands: Any, key: Any = None) -> None:
    """Launches `body(coordinates, *operands)` for each place in a shape."""
    from ._launch import Work, launch

    work = Work(
        name, here(), lambda _, values: body(coordinates()[: len(shape)], *values), (name, key), is_elementwise=True
    )
    launch(work, shape or (1,), list(operands))


def mapped(
    name: str, function: Callable[..., Any], dtype: DType, *operands: Any, out: Array | None = None, key: Any = None
) -> Array:
    """`function` of the elements of operands that broadcast.

    The threads follow the order of the arrays in memory, and so does a new result, as in NumPy. Otherwise each access
    to a transposed array would touch another cache line.
    """
    values = operands_of(*operands)
    shape = out.shape if out is not None else np.broadcast_shapes(*(it.shape for it in values if isinstance(it, Array)))
    values = broadcast(values, shape)
    order = shared_order((it._layout for it in (values if out is None else [out]) if isinstance(it, Array)), len(shape))
    result = Array._new(shape, dtype, name, order) if out is None else out
    if (
        0 in (stride for extent, stride in zip(shape, result._layout.strides, strict=True) if extent > 1)
        and result.size
    ):
        raise InputError("this array repeats its elements, so it cannot be written as a whole")

    def body(at: tuple[Any, ...], to: View, *sources: Any) -> None:
        to[at] = function(*(source[at] if isinstance(source, View) else source for source in sources))

    ordered = [it.transpose(order) if isinstance(it, Array) else it for it in (result, *values)]
    each(name, body, ordered[0].shape, *ordered, key=key)
    return result


def kind_of(operand: Any) -> Any:
    return kind(operand) if is_number(operand) else operand.dtype


def operands_of(*values: Any) -> list[Any]:
    return [value if is_number(value) else adopted(value) for value in values]


def broadcast(operands: list[Any], shape: tuple[int, ...]) -> list[Any]:
    """Each array becomes a view of that shape, and each number stays as it is."""
    return [it._viewed(it._layout.broadcast(shape)) if isinstance(it, Array) else it for it in operands]


@operation
def apply(ufunc: np.ufunc, operands: tuple[Any, ...], out: Any) -> Array:
    values = operands_of(*operands)
    dtype = resolve(ufunc, *map(kind_of, values))[-1]
    for value in values:
        if isinstance(value, Number):
            value.require_fit(dtype)
    if out is not None:
        out = adopted(out)
        if not np.can_cast(F32 if is_float(dtype) else dtype, F32 if is_float(out.dtype) else out.dtype, "same_kind"):
            raise TypeError(f"the {dtype} of `{ufunc.__name__}` cannot be stored to an array of {out.dtype}")
    return mapped(ufunc.__name__, functools.partial(of_numpy, ufunc), dtype, *values, out=out)


@operation
def assign(to: Array, value: Any) -> None:
    to, trace = adopted(to), _trace.current()
    value = (
        trace.lifted(value) if is_number(value) or is_record(to.dtype) and isinstance(value, tuple) else adopted(value)
    )
    if isinstance(value, Number):
        value.require_fit(to.dtype)
    if isinstance(value, Array) and value._buffer is to._buffer and value._layout == to._layout:
        return
    if (order := to._layout.order) and order != tuple(range(to.ndim)):
        # In that order they may be dense, and the optimizer knows more of a copy or a fill than of a kernel.
        value = broadcast([value], to.shape)[0].transpose(order) if isinstance(value, Array) else value
        to = to.transpose(order)
    if is_constant(value) and to._is_dense and (value == 0 and math.copysign(1, value) > 0):
        trace.add("Fill", to._part(True), _trace.literal(0))
    elif (
        isinstance(value, Array)
        and (value.shape, value.dtype) == (to.shape, to.dtype)
        and to._is_dense
        and value._is_dense
    ):
        trace.add("Copy", value._part(), to._part(True))
    elif isinstance(value, tuple):
        for name, part in zip(to.dtype.names or (), value, strict=True):
            assign(to[name], part)
    else:
        mapped("copy" if isinstance(value, Array) else "fill", lambda element: element, to.dtype, value, out=to)


def assign_where(to: Array, mask: Array, value: Any) -> None:
    if not is_number(value) and value.shape:
        raise TraceError("under a mask, kernweld assigns only one number. Use `kw.where`")
    if mask.shape != to.shape[: mask.ndim]:
        raise IndexError(f"a mask of the shape {mask.shape} does not fit an array of {to.shape}")
    mask = mask[(..., *[None] * (to.ndim - mask.ndim))]
    mapped(
        "assign", lambda test, new, old: selected(test, checked(new, old.dtype), old), to.dtype, mask, value, to, out=to
    )
