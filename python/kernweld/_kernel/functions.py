"""Calls. A user's function is inlined, and any other is replaced by the library's or is called by Python."""

from __future__ import annotations

import ast
import functools
import inspect
from types import MethodType
from typing import Any

import numpy as np

from .._guards import is_library
from ..errors import KernelError
from . import library, source
from .expressions import class_of, is_users, loaded
from .frames import RESULT, Closure, Context, Exit, Frame, Retry
from .joins import Mixed, Names
from .scalars import NeedsConstant, describe
from .script import current
from .statements import block, scope

_Parameter = inspect.Parameter
#: Calls nest no deeper, which ends a recursion that only the run could.
MAX_DEPTH = 24
#: The methods that leave a list, a dict or a set as it is.
_READING = ("index", "count", "get", "copy", "keys", "values", "items")


def call(context: Context, function: Any, arguments: list[Any], keywords: dict[str, Any], node: ast.AST) -> Any:
    if isinstance(function, functools.partial):
        return call(context, function.func, [*function.args, *arguments], function.keywords | keywords, node)
    if isinstance(function, MethodType) and not is_library(function.__func__):
        return call(context, function.__func__, [function.__self__, *arguments], keywords, node)
    if isinstance(function, Closure):
        frame = Frame(context, function.node, function.frame.function, function.frame, {})
        return _inline(frame, function.defaults, function.keyword_defaults, arguments, keywords, node)
    if is_users(function) and (
        source.find(function.__code__, function.__globals__) or not library.are_constant(arguments, keywords)
    ):
        frame = Frame(context, source.require(function.__code__, function.__globals__), function, None, {})
        defaults = [context.capture(default) for default in function.__defaults__ or ()]
        return _inline(frame, defaults, function.__kwdefaults__ or {}, arguments, keywords, node)
    if is_users(method := class_of(function).__call__):
        return call(context, method, [function, *arguments], keywords, node)
    if not callable(function):
        raise KernelError(f"{describe(function)} cannot be called")
    owner = getattr(function, "__self__", None)
    if isinstance(owner, list | dict | set) and function.__name__ not in _READING:
        if id(owner) not in context.lists:
            raise KernelError("a kernel cannot change what it did not make")
        if not context.may_change(owner):
            raise NeedsConstant(
                "a list cannot change its length or order in a loop or a branch. Use `kw.local`, and count its items"
            )
    if isinstance(owner, list) and function.__name__ == "sort":
        owner[:] = library.call(sorted, [owner, *arguments], keywords)
        return None
    if isinstance(owner, tuple | list | dict | set):
        return function(*map(loaded, arguments), **keywords)
    if isinstance(owner, np.ndarray) and function.__name__ in ("fill", "sort", "put", "resize", "partition"):
        raise KernelError("a kernel cannot change what it did not make")
    return library.call(function, arguments, keywords)


def _inline(
    frame: Frame,
    defaults: list[Any],
    keyword_defaults: dict[str, Any],
    arguments: list[Any],
    keywords: dict[str, Any],
    node: ast.AST,
) -> Any:
    context, script, definition = frame.context, current(), frame.node
    path, caller = context.path, script.place
    if sum(isinstance(step, ast.expr | ast.AugAssign) for step in path) > MAX_DEPTH:
        raise KernelError("a kernel's calls are inlined, so it cannot recurse. Write a loop")
    frame.names = _bind(definition.args, defaults, keyword_defaults, arguments, keywords)
    body: list[Any] = (
        definition.body
        if isinstance(definition, ast.FunctionDef)
        else [ast.copy_location(ast.Return(definition.body), definition)]
    )

    def run(returns: Exit) -> Names | None:
        frame.returns = returns
        return {RESULT: None} if block(frame, body) else None

    context.path = (*path, node)
    try:
        names = scope(frame, run)
    except Retry:
        raise
    except Exception as error:
        error.places = [script.place, *getattr(error, "places", ())]  # type: ignore[attr-defined]
        script.place = caller
        raise
    context.path, script.place = path, caller
    if isinstance(result := (names or {}).get(RESULT), Mixed):
        raise KernelError(
            f"this function returns {result.values}, by the path that it takes. Give each `return` one shape"
        )
    return result


def _bind(
    declared: ast.arguments,
    defaults: list[Any],
    keyword_defaults: dict[str, Any],
    arguments: list[Any],
    keywords: dict[str, Any],
) -> Names:
    kinds = [(it.arg, _Parameter.POSITIONAL_ONLY) for it in declared.posonlyargs]
    kinds += [(it.arg, _Parameter.POSITIONAL_OR_KEYWORD) for it in declared.args]  # type: ignore[misc]
    padded = [_Parameter.empty] * (len(kinds) - len(defaults)) + defaults
    parameters = [_Parameter(name, kind, default=own) for (name, kind), own in zip(kinds, padded, strict=True)]
    parameters += [_Parameter(declared.vararg.arg, _Parameter.VAR_POSITIONAL)] if declared.vararg else []
    for name in (it.arg for it in declared.kwonlyargs):
        parameters.append(
            _Parameter(name, _Parameter.KEYWORD_ONLY, default=keyword_defaults.get(name, _Parameter.empty))
        )
    parameters += [_Parameter(declared.kwarg.arg, _Parameter.VAR_KEYWORD)] if declared.kwarg else []
    bound = inspect.Signature(parameters).bind(*arguments, **keywords)
    bound.apply_defaults()
    return dict(bound.arguments)
