"""Kernels in WGSL, and the arguments that they and graph files take by name."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from . import _trace
from ._array import Array, adopted
from ._control import count_formula
from ._kernel.scalars import is_integer, is_number
from ._kernels import Launchable, _Alone
from ._launch import extents_of, threads
from ._numbers import Number
from ._places import here
from ._trace import NotAFormula, Trace
from .errors import InputError, TraceError

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_OVERRIDE = re.compile(r"\boverride\s+(\w+)")
_READ_ONLY = re.compile(r"\bvar\s*<\s*(?:uniform|storage(?:\s*,\s*read)?)\s*>\s*(\w+)")


@contextmanager
def by_name(trace: Trace, values: dict[str, Any], read_only: Collection[str]) -> Iterator[list[Any]]:
    """The arguments of the node that is added meanwhile.

    An array goes through a copy if it is not dense, or if it is only read and overlaps one that may be written.
    """
    values = dict(_flat(values))
    arrays = {
        name: adopted(it) for name, it in values.items() if not is_number(it) and not isinstance(it, tuple | list)
    }
    written = {name: array for name, array in arrays.items() if name not in read_only}

    def is_apart(array: Array) -> bool:
        return not any(it._buffer is array._buffer and it._layout.overlaps(array._layout) for it in written.values())

    def argument(name: str) -> Any:
        return {"Part": arrays[name]._part(name in written)} if name in arrays else _numbers(trace, values[name])

    for name, array in arrays.items():
        if not array._is_dense or name not in written and not is_apart(array):
            arrays[name] = array.copy()
    yield [(name, argument(name)) for name in values]
    for name, array in written.items():
        array[...] = arrays[name]


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _numbers(trace: Trace, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return {"List": [_numbers(trace, item) for item in value]}
    if not is_number(value):
        return {"Part": adopted(value)._part()}
    try:
        return {"Formula": trace.formula(trace.lifted(value))}
    except NotAFormula:
        if is_integer(value):
            return {"Formula": count_formula(trace, value)}
        raise TraceError("WGSL takes only integers that follow a loop's counter. Compute this in the kernel") from None


class WgslKernel(Launchable):
    """One entry point of some WGSL."""

    def __init__(self, name: str, text: str, entry: str) -> None:
        self._source = {"name": name, "text": text, "entry": entry}
        code = _COMMENT.sub(" ", text)
        self._overrides, self._read_only = set(_OVERRIDE.findall(code)), set(_READ_ONLY.findall(code))
        self._alone = _Alone(self, entry, None)

    def _add(self, grid: Any, /, *arguments: Any, **keywords: Any) -> None:
        if arguments:
            raise InputError("WGSL takes its arguments by the names of its bindings, as in `main[n](src=a, dst=b)`")
        trace = _trace.current()
        for name in self._overrides & keywords.keys():
            if isinstance(keywords[name], Number):
                keywords[name] = keywords[name].pinned(lambda it: it)
        counts = threads(trace, extents_of(grid))
        with by_name(trace, keywords, self._read_only) as values:
            trace.add("Wgsl", **self._source, threads=counts, arguments=values)


class Wgsl:
    """A module of WGSL. Each attribute is the entry point of that name. `kernweld.wgsl` makes one."""

    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name

    def __getattr__(self, entry: str) -> WgslKernel:
        if entry.startswith("_"):
            raise AttributeError(entry)
        setattr(self, entry, found := WgslKernel(self._name, self._text, entry))
        return found


def wgsl(text: str, name: str | None = None) -> Wgsl:
    """WGSL, to launch as `kw.wgsl(text).main[grid](src=a, dst=b)`. It fuses with kernels in Python.

    The grid counts threads in NumPy's order, so its last axis is WGSL's x. A struct's members are a dict. Messages call
    it `name`.
    """
    return _module(text, name or f"WGSL at {here().file}:{here().line}")


@functools.lru_cache(maxsize=256)
def _module(text: str, name: str) -> Wgsl:
    return Wgsl(text, name)
