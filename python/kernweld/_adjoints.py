"""Adds a function's nodes to a trace, and a `Gradient` step for those alone."""

from __future__ import annotations

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _trace
from ._array import Array, adopted
from ._control import LEFT_EARLY
from ._dtypes import F32, F64, DType, is_float, is_record
from ._elementwise import mapped
from ._kernel.scalars import is_integer, is_number, kind
from ._kernel.sequences import selected
from ._libraries import is_array
from ._numbers import Number, is_constant
from ._operations import full, zeros
from ._slopes import slope
from ._trace import Buffer, Part, Trace
from ._trees import taken_apart, unflatten
from .errors import InputError, TraceError

STORES_TO_ALIAS = (
    "this function stores to an argument that overlaps another or itself, and a gradient takes each element for an "
    "input of its own. Give a `copy()`"
)

#: From what a function returns: each result that is differentiated, with its weights unless it is one float.
Seeds = Callable[[Any], list[tuple[Any, Any]]]


def is_leaf(value: Any) -> bool:
    return is_number(value) or is_array(value)


def has_floats(leaf: Any) -> bool:
    """Whether a number or an array of a trace is all floats of one type."""
    if is_number(leaf):
        return not is_integer(leaf)
    cells = _cells(adopted(leaf).dtype)
    return len(cells) == 1 and is_float(cells.pop())


def _cells(dtype: DType) -> set[DType]:
    if not is_record(dtype):
        return {dtype}
    return {cell for name in dtype.names or () for cell in _cells(dtype[name].base)}


def differentiate(
    function: Callable[..., Any], given: Any, chosen: Collection[int], seeds: Seeds | None, memory: int | None
) -> tuple[Any, list[Any]]:
    """What a function returns for `(arguments, keywords)`, and the derivatives by the chosen leaves of those.

    It changes no array that was there before it. Without `seeds`, that is all that differs from a call.
    """
    trace = _trace.current()
    structure, leaves = taken_apart(given, is_leaf)
    originals = [it if is_number(it) else adopted(it) for it in leaves]
    variables = {at: _variable(trace, originals[at]) for at in chosen}
    arguments, keywords = unflatten(structure, (variables.get(at, it) for at, it in enumerate(originals)))

    first_part, first_stored, earlier = len(trace.parts), len(trace.stored), set(trace.buffers)
    earlier -= {it._buffer for it in variables.values() if isinstance(it, Array)}
    outer = trace.nodes, trace.open, trace.is_differentiated, trace.variables
    body: list[Any] = []
    # A `kw.until` in the function must not end a loop around it.
    blocks = [SimpleNamespace(is_loop=False)] * bool(trace.open)
    trace.nodes, trace.open = body, list(blocks)
    trace.is_differentiated |= seeds is not None
    trace.variables |= {it.key for it in variables.values() if isinstance(it, Number)}
    try:
        form, outputs = taken_apart(function(*arguments, **keywords), is_leaf)
        if len(trace.open) != len(blocks):
            raise TraceError(LEFT_EARLY)
        # A result may be a view, or an array whose stores are about to be redirected.
        returned = unflatten(form, (it if is_number(it) else adopted(it).copy() for it in outputs))
        results = [(_as_array(trace, result), weights) for result, weights in (seeds(returned) if seeds else ())]
    finally:
        trace.nodes, trace.open, trace.is_differentiated, trace.variables = outer

    _require_apart(originals, variables, trace.stored[first_stored:])
    written = dict.fromkeys(part.buffer for part in trace.parts[first_part:] if part.is_written)
    _redirect(trace, [it for it in written if it in earlier or it.use == "Argument"], first_part, first_stored)
    if seeds is None:
        trace.nodes += body
        return returned, []
    return returned, _add_gradient(trace, body, results, list(variables.values()), memory)


def _variable(trace: Trace, leaf: Any) -> Array | Number:
    """One that nothing else is, so that other uses of the same memory or the same number count as constants."""
    if isinstance(leaf, Array):
        return leaf.astype(leaf.dtype)
    if isinstance(leaf, Number) and leaf.evaluate is None:
        return full((), leaf)
    key = "variable", trace.fresh()
    if is_constant(leaf):
        made = Number(trace, key, leaf, lambda _: leaf, (0, 0))
    else:
        made = Number(trace, key, leaf.value, leaf.evaluate, leaf.bounds)
        made.source, made.variables = (np.positive, (leaf,)), leaf.variables
    made.variables |= {key}
    return made


def _widest(trace: Trace) -> DType:
    return F64 if trace.device.info["limits"]["f64"] else F32


def _as_array(trace: Trace, result: Any) -> Array:
    return full((), result, _widest(trace) if kind(result) is float else None) if is_number(result) else result


def _require_apart(originals: list[Any], variables: dict[int, Any], stored: list[Array]) -> None:
    arrays = {at: it for at, it in enumerate(originals) if isinstance(it, Array)}
    for at, array in arrays.items():
        is_shared = array._layout.order is None or any(array._overlaps(it) for own, it in arrays.items() if own != at)
        if is_shared and any(variables.get(at, array)._overlaps(it) for it in stored):
            raise InputError(STORES_TO_ALIAS)


def _whole(trace: Trace, buffer: Buffer, is_written: bool) -> Part:
    return trace.part(buffer, 0, buffer.shape, is_written)


def _redirect(trace: Trace, buffers: list[Buffer], first_part: int, first_stored: int) -> None:
    """Gives the function's nodes copies of these buffers."""
    parts = trace.parts[first_part:]
    copies = {it: trace.buffer(f"a copy of {it.name}", it.dtype, it.shape) for it in buffers}
    for buffer, copy in copies.items():
        trace.add("Copy", _whole(trace, buffer, False), _whole(trace, copy, True))
    for part in parts:
        part.buffer = copies.get(part.buffer, part.buffer)
    trace.stored[first_stored:] = [it for it in trace.stored[first_stored:] if it._storage not in copies]


def _add_gradient(
    trace: Trace, body: list[Any], results: list[tuple[Array, Any]], variables: list[Any], memory: int | None
) -> list[Any]:
    of = [
        (result._part(), None if weights is None else _weights(result, weights)._part())
        for result, weights in results
        if result.size
    ]
    is_wide = trace.wants_f64 or any(result.dtype == F64 for result, _ in results)
    wide = F64 if is_wide else F32
    by: list[tuple[Any, Part]] = []

    def adjoint(variable: Any, of_it: Array) -> Array:
        if of and of_it.size:
            by.append((variable, _whole(trace, of_it._buffer, True)))
        else:
            trace.add("Fill", _whole(trace, of_it._buffer, True), _trace.literal(0))
        return of_it

    params = {
        at: (param, adjoint({"Formula": {"Param": at}}, Array._new((), wide, "the gradient by a number")))
        for at, param in enumerate(trace.params.values())
        if any(isinstance(it, Number) and it.key in param.variables for it in variables)
    }
    arrays = {}
    for it in filter(lambda it: isinstance(it, Array), variables):
        buffer = trace.buffer(f"the gradient by {it._buffer.name}", it._buffer.dtype, it._buffer.shape)
        arrays[id(it)] = adjoint({"Part": _whole(trace, it._buffer, False)}, Array(buffer, it._layout))
    if by:
        body.append(trace.node("Gradient", of=of, by=by, memory=memory))
    trace.add("When", trace.formula(1), body)
    return [arrays[id(it)] if isinstance(it, Array) else _chained(it, params.values(), wide) for it in variables]


def _weights(result: Array, weights: Any) -> Array:
    if not is_number(weights) and (shape := adopted(weights).shape) != result.shape:
        raise InputError(f"a result has the shape {result.shape}, and its weights have {shape}")
    (made := Array._new(result.shape, result.dtype, "weights"))[...] = weights
    return made


def _chained(variable: Number, params: Collection[tuple[Number, Array]], wide: DType) -> Array:
    """The derivative by a number, from those by the params that follow from it."""

    def add(total: Any, adjoint: Any, factor: Any) -> Any:
        # A param that only an untaken branch uses may have no slope.
        return total + selected((adjoint == 0) & ~np.isfinite(factor), 0, adjoint * factor)

    total = zeros((), wide)
    known: dict[int, Any] = {}
    for param, adjoint in params:
        if variable.key in param.variables:
            total = mapped("chain rule", add, wide, total, adjoint, slope(param, variable, known))
    return total if variable.kind is float else total.astype(variable.kind)
