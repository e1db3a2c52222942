"""`grad`, `value_and_grad` and `vjp`, which make `jit` functions of others."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, cast

import numpy as np

from . import _trace
from ._adjoints import differentiate, has_floats, is_leaf
from ._array import Array
from ._dtypes import is_record
from ._jit import DERIVED, Function, _Bound
from ._kernel.scalars import is_number
from ._kernels import Launchable
from ._surroundings import Surroundings, stale, without_draws
from ._trees import Static, taken_apart, unflatten
from .errors import InputError

#: The keyword that brings the weights. It is no identifier, so that no function has it for a parameter.
WEIGHTS = "the weights"

Positions = int | tuple[int, ...]


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False, memory: int | None = None
) -> Function:
    """Makes a `jit` function that gives the derivative of this one's result, which is one float.

    It is by the positional argument `argnums`, or is a tuple if that is one. An argument may be a float, an array of
    floats, or a tuple, list, dict or dataclass of those, and its derivative is alike. No array is changed. With
    `has_aux` the function returns a pair, and the result is `(derivative, second of the pair)`. `memory` is the bytes
    that each loop may keep for the way back.
    """
    return _made(_gradient, function, _positions(argnums), has_aux, _bytes(memory), False)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False, memory: int | None = None
) -> Function:
    """As `grad`, but it gives `(what the function returns, derivative)` from one run."""
    return _made(_gradient, function, _positions(argnums), has_aux, _bytes(memory), True)


def vjp(function: Callable[..., Any], /, *arguments: Any, memory: int | None = None) -> tuple[Any, Pullback]:
    """What a function returns for these arguments, and its *pullback*. No array is changed.

    The pullback takes weights in the form of the results, and gives a tuple with the derivative of their weighted sum
    by each argument. That is `None` for what has no floats. It runs the function again, on copies that it keeps.
    """
    forward = _made(_forward, function, ())
    results = forward(*arguments)
    structure, leaves = taken_apart(arguments, is_leaf)
    copies = unflatten(structure, map(kept, leaves))
    return results, Pullback(
        _made(_backward, function, (), _bytes(memory)), copies, Surroundings(forward, arguments, {})
    )


class Pullback:
    """The second result of `kernweld.vjp`. It has the reports of a `jit` function."""

    def __init__(self, function: Function, arguments: tuple[Any, ...], watched: Surroundings) -> None:
        self._function, self._arguments, self._watched = function, arguments, watched
        trace = _trace.active()
        self._first_part, self._blocks = (len(trace.parts), list(trace.open)) if trace else (0, [])

    def _apply(self, method: Callable[..., Any], weights: Any) -> Any:
        self._watched.require_unchanged()
        if (trace := _trace.active()) is None:
            return method(*self._arguments, **{WEIGHTS: weights})
        start = len(trace.parts)
        structure, leaves = taken_apart(weights, is_leaf)
        own = [kept(it) for it in leaves]
        first, earlier = len(trace.parts), set(trace.buffers)
        found = method(*self._arguments, **{WEIGHTS: unflatten(structure, iter(own))})
        # These are the copies, and the arrays that the function finds in its enclosing scopes.
        used = {part.buffer for part in trace.parts[first:] if part.buffer in earlier or part.buffer.use == "Argument"}

        def check() -> None:
            since = trace.parts[self._first_part : start] + trace.parts[first:]
            if any(part.is_written and part.buffer in used for part in since):
                raise stale("an array")

        check()
        # In a loop, a store further down comes before the next iteration.
        for block in trace.open:
            if block.is_loop and not any(block is it for it in self._blocks):
                block.checks.append(check)
        return found

    def __call__(self, weights: Any) -> Any:
        return self._apply(self._function, weights)

    def explain(self, weights: Any) -> Any:
        """As for a `jit` function."""
        return self._apply(self._function.explain, weights)

    def profile(self, weights: Any) -> Any:
        """As for a `jit` function."""
        return self._apply(self._function.profile, weights)

    def check(self, weights: Any) -> Any:
        """As for a `jit` function."""
        return self._apply(self._function.check, weights)


def kept(leaf: Any) -> Any:
    """A copy in the same library and the same order in memory, which the caller's later stores do not reach."""
    if is_number(leaf):
        return leaf
    if isinstance(leaf, np.ndarray | Array):
        return leaf.astype(leaf.dtype)
    return leaf.clone() if hasattr(leaf, "clone") else leaf.copy()


def _positions(argnums: int | Sequence[int]) -> Positions:
    return tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)


def _bytes(memory: int | None) -> int | None:
    if memory is not None and not 0 <= memory < 1 << 64:
        raise InputError(f"`memory` is a number of bytes, and not {memory}")
    return None if memory is None else int(memory)


def _call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def _made(body: Callable[..., Any], function: Any, argnums: Positions, *options: Any) -> Function:
    """A method's object becomes an argument, so that its arrays are found as `jit` finds them."""
    if isinstance(function, Launchable) or not callable(function):
        raise InputError("a gradient is of a function that returns its results. Launch a kernel inside one")
    if isinstance(function, FunctionType | Function):
        return wrapped(body, function, 0, argnums, *options)
    if isinstance(function, MethodType | _Bound):
        inner, owner = function.func if isinstance(function, _Bound) else function.__func__, function.__self__
    else:
        inner, owner = _call, function
    return cast(Function, _Bound(wrapped(body, inner, 1, argnums, *options), owner))


class _Derived(dict[Any, Function]):
    def __reduce__(self) -> Any:
        """Some libraries pickle a function with its attributes, and graphs cannot be pickled."""
        return _Derived, ()


def wrapped(body: Callable[..., Any], function: Any, *options: Any) -> Function:
    """`body(function, arguments, keywords, *options)` as a `jit` function with that one's device and options.

    The function keeps it, so that `kw.grad(f)(x)` in a loop traces once.
    """
    # `functools.wraps` gives another function the same dict, so the key has the function too.
    known, key = vars(function).setdefault(DERIVED, _Derived()), (body, function, options)
    if key not in known:

        @functools.wraps(function, updated=())
        def run(*arguments: Any, **keywords: Any) -> Any:
            return body(function, arguments, keywords, *options)

        settings = (function._device, *function._options) if isinstance(function, Function) else ()
        known[key] = Function(run, *settings)
    made: Function = known[key]
    return made


def _spans(arguments: tuple[Any, ...]) -> list[tuple[Any, dict[int, Any]]]:
    """Each argument's structure, and its leaves by their positions among those of all."""
    spans, count = [], 0
    for structure, leaves in (taken_apart(it, is_leaf) for it in arguments):
        spans.append((structure, dict(enumerate(leaves, count))))
        count += len(leaves)
    return spans


def _gradient(
    function: Any,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    bound: int,
    argnums: Positions,
    has_aux: bool,
    memory: int | None,
    has_value: bool,
) -> Any:
    spans, wanted = _spans(arguments)[bound:], []
    for position in argnums if isinstance(argnums, tuple) else (argnums,):
        if not -len(spans) <= position < len(spans):
            raise InputError(f"`argnums` has {position}, and this call has {len(spans)} positional arguments")
        wanted.append(spans[position])
        structure, leaves = spans[position]
        if isinstance(structure, Static) or not all(map(has_floats, leaves.values())):
            raise InputError(
                f"a gradient is by floats and arrays of floats, or by tuples, lists, dicts and dataclasses of those. "
                f"The argument at {position} has something else"
            )

    def seeds(returned: Any) -> list[tuple[Any, Any]]:
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise InputError("with `has_aux` a function returns a pair, whose first is differentiated")
        result = returned[0] if has_aux else returned
        is_one = is_number(result) or isinstance(result, Array) and result.size == 1 and not is_record(result.dtype)
        if not is_one or not has_floats(result):
            raise InputError(f"a gradient is of one float, and this function returns {result}. Sum it, or use `kw.vjp`")
        return [(result, None)]

    chosen = list(dict.fromkeys(at for _, leaves in wanted for at in leaves))
    returned, found = differentiate(function, (arguments, keywords), chosen, seeds, memory)
    by_leaf = dict(zip(chosen, found, strict=True))
    # Other values, such as strings, have no derivative.
    each = tuple(unflatten(form, (by_leaf[at] for at in leaves), lambda _: None) for form, leaves in wanted)
    derivative = each if isinstance(argnums, tuple) else each[0]
    return (returned, derivative) if has_value else (derivative, returned[1]) if has_aux else derivative


def _forward(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], *_: Any) -> Any:
    return differentiate(function, (arguments, keywords), (), None, None)[0]


def _backward(
    function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], bound: int, _: Positions, memory: int | None
) -> tuple[Any, ...]:
    weights, spans = keywords.pop(WEIGHTS), _spans(arguments)[bound:]
    chosen = [at for _, leaves in spans for at, leaf in leaves.items() if has_floats(leaf)]
    given = arguments, keywords
    with without_draws(function, given):
        found = differentiate(function, given, chosen, lambda returned: _paired(returned, weights), memory)[1]
    by_leaf = dict(zip(chosen, found, strict=True))
    return tuple(unflatten(form, map(by_leaf.get, leaves), lambda _: None) for form, leaves in spans)


def _paired(results: Any, weights: Any) -> list[tuple[Any, Any]]:
    """Each result of floats with its weights. `None` stands for zeros."""
    if weights is None:
        return []
    if is_leaf(results) and is_leaf(weights):
        return [(results, weights)] if has_floats(results) else []
    ours, theirs = _items(results), _items(weights)
    if not ours or ours.keys() != theirs.keys():
        raise InputError("the weights of a pullback have the form of the function's results, with `None` for zeros")
    return [pair for key in ours for pair in _paired(ours[key], theirs[key])]


def _items(value: Any) -> dict[Any, Any]:
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    fields = getattr(type(value), "__dataclass_fields__", ())
    return value if isinstance(value, dict) else {name: getattr(value, name) for name in fields}
