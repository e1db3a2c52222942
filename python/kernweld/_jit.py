"""`jit`: finds the graph that suits a call, and traces and compiles one if there is none."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, overload

import numpy as np

from . import _device, _libraries, _native, _trace
from ._arguments import named_leaves, split
from ._array import Array, adopted, dtype_or
from ._call import CONSTANT, Entry, Sources
from ._device import Device
from ._dtypes import native
from ._guards import Snapshot, same
from ._kernel import script
from ._kernel.scalars import is_number
from ._layout import Layout
from ._libraries import RequiresGradient, Stored, describe
from ._numbers import Number, is_constant
from ._objects import Objects
from ._operations import full
from ._reports import Check, Explanation, Profile, Report
from ._tracing import Traced
from ._trees import statics
from .errors import InputError, KernelError, TraceError

#: For each function: the graphs that it keeps, those that keep their temporaries too, and its structures of arguments.
_MAX_GRAPHS, _MAX_WITH_MEMORY, _MAX_STRUCTURES = 256, 4, 64
#: The graphs for one key that differ in the values that Python asked for.
_MAX_PINNED = 32
#: The attribute in which a function keeps those that `grad` and the like have made of it.
DERIVED = "_kernweld_derived"

_functions: weakref.WeakSet[Function] = weakref.WeakSet()
# NumPy's module has a `__getattr__`, so Python looks up its attributes the slow way.
_arguments_of, _ndarray = _native.Arguments.of, np.ndarray


class _Variant:
    """The graphs of a function for one structure of arguments."""

    def __init__(self, structure: Any, arrays: tuple[Any, ...], has_changed: bool) -> None:
        #: It keeps alive the objects that the variant's key knows by their `id`.
        self.structure = structure
        #: The arrays that those objects hold, and the same as leaves. They follow each call's own in its key.
        self.arrays, self.held = arrays, tuple(map(_libraries.as_leaf, arrays))
        self.snapshot, self.has_changed = Snapshot(()), has_changed
        self.entries: dict[Any, list[Entry]] = {}


class Function:
    """A function that runs as one graph. `kernweld.jit` makes one."""

    def __init__(
        self,
        function: Callable[..., Any],
        device: str | Device | None = None,
        optimize: bool = True,
        flush_denormals: bool = False,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        if isinstance(function, _Bound):
            # A trace finds the arrays of a method's object only through a `MethodType`.
            function = MethodType(function.func, function.__self__)
        self._function, self._device, self._options = function, device, (optimize, flush_denormals)
        self._name = getattr(function, "__name__", type(function).__name__)
        self._reset()
        _functions.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._variants: dict[Any, _Variant] = {}
        self._families: dict[Any, _native.Family] = {}
        #: By their traces, so that a trace that is like an earlier one is not planned again.
        self._programs: dict[Any, _native.Program] = {}
        self._recent: list[_native.Program] = []

    def __get__(self, owner: Any, _: Any = None) -> Any:
        return self if owner is None else _Bound(self, owner)

    def __reduce__(self) -> str:
        return str(getattr(self, "__qualname__", self._name))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if _trace.active():
            if script.active():
                raise KernelError(
                    f"`{self._name}` has `@kw.jit`, so a kernel cannot call it. A helper is a plain function"
                )
            return self._function(*arguments, **keywords)
        try:
            entry, given, leaves = self._find(arguments, keywords)
        except RequiresGradient:
            pass
        else:
            return entry.call(given, leaves)
        from ._autograd import call

        return call(self, arguments, keywords)

    def explain(self, /, *arguments: Any, **keywords: Any) -> Explanation:
        """What is fused for these arguments, and why the rest is not. Nothing runs."""
        return _explain(self._find_detached(arguments, keywords)[0])

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """Times each launch, on copies of these arguments."""
        return _profile(*self._find_detached(arguments, keywords))

    def check(self, /, *arguments: Any, **keywords: Any) -> Check:
        """Interprets it on copies, to find races and accesses out of bounds, and compares the device with that."""
        return _check(*self._find_detached(arguments, keywords))

    def statistics(self) -> Report:
        """The runs so far of the graph that it last used."""
        if not self._recent:
            raise InputError(f"`{self._name}` has not been called yet")
        return Report(self._recent[0].statistics())

    def clear(self) -> None:
        """Forgets its graphs, and gives their memory back to the pool."""
        self._reset()
        vars(self).pop(DERIVED, None)

    def _find_detached(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Entry, Any, tuple[Any, ...]]:
        try:
            return self._find(arguments, keywords)
        except RequiresGradient:
            with sys.modules["torch"].no_grad():
                return self._find(arguments, keywords)

    def _find(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], grid: Any = None
    ) -> tuple[Entry, Any, tuple[Any, ...]]:
        # Most calls have only leaves, and their keywords are then all of their structure.
        known_as: Any = None
        leaves = arguments
        if keywords:
            known_as, leaves = tuple(keywords), (*arguments, *keywords.values())
        if (given := _arguments_of(leaves, _ndarray, describe)) is None:
            others, leaves = split(leaves)
            known_as = known_as, others
        variant = self._variants.get(known_as)
        if variant and variant.snapshot.holds():
            if given is None or variant.held:
                leaves += variant.held
                given = _libraries.arguments(leaves)
            for entry in variant.entries.get((grid, given.key), ()):
                if entry.pins and not entry.holds_for(leaves):
                    continue
                whole = _libraries.arguments(leaves + entry.captured) if entry.captured else given
                if whole is given or whole.key == entry.key:
                    if not self._recent or entry.program is not self._recent[0]:
                        self._touch(entry.program)
                    return entry, whole, leaves + entry.captured
        with self._lock:
            entry, leaves = self._add(arguments, keywords, known_as, grid)
        return entry, _libraries.arguments(leaves), leaves

    def _add(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], known_as: Any, grid: Any
    ) -> tuple[Entry, tuple[Any, ...]]:
        structure, leaves, names = named_leaves(arguments, keywords, self._parameters())
        variant = self._variants.get(known_as)
        # What has changed once, such as a time step in `self`, is likely to change again.
        has_changed = variant is not None and (variant.has_changed or not variant.snapshot.holds())
        function = self._function if grid is None else functools.partial(self._function, grid)
        device = None if self._device is None else _device.device(self._device)
        others = list(statics(structure))
        roots = [self._root, *(value for _, value in others)]
        if grid is None and not isinstance(function, FunctionType):
            others.append(("self", getattr(function, "__self__", function)))
        objects = Objects(others, Snapshot(roots).names if any(name for name, _ in others) else ())
        held = tuple(array for _, array in objects.arrays.values())
        if not (variant and variant.snapshot.holds() and same(held, variant.arrays)):
            variant = _Variant(structure, held, has_changed)
        before = Snapshot(roots, held)
        traced = Traced(self._name, function, structure, leaves, names, device, objects, has_changed)
        snapshot = Snapshot(roots, held)
        if any(_is_of(traced, value) for value in snapshot.reached):
            raise TraceError(
                f"`{self._name}` keeps an array or a number of its graph outside itself, where it has no value. "
                "Return it, or store to an array that is there, as in `self.u[...] = new`"
            )
        if changed := before.changed():
            raise TraceError(
                f"`{self._name}` changes {changed} outside itself, which would happen only while it is traced. "
                "Change it in the caller, or give an array as an argument and store to that"
            )
        kinds = tuple(type(leaf) if is_constant(leaf) else _libraries.inspect(leaf)[0].dtype for leaf in leaves)
        entry = Entry(traced, functools.partial(self._compile, traced.device, kinds))
        self._touch(entry.program)
        # A trace is full of cycles, which would keep this call's arrays until the next collection.
        traced.leaves.clear()
        variant.snapshot, key = snapshot, _libraries.arguments(leaves + variant.held).key
        variant.entries[grid, key] = [entry, *variant.entries.get((grid, key), [])[: _MAX_PINNED - 1]]
        self._variants[known_as] = variant
        for cache, most in ((variant.entries, _MAX_GRAPHS), (self._variants, _MAX_STRUCTURES)):
            if len(cache) > most:
                del cache[next(iter(cache))]
        return entry, leaves + variant.held + entry.captured

    @property
    def _root(self) -> Any:
        return self._function

    def _parameters(self) -> tuple[str, ...]:
        try:
            parameters = inspect.signature(self._root).parameters.values()
        except (TypeError, ValueError):
            return ()
        return tuple(it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD))

    def _compile(
        self, device: Device, kinds: Any, trace: Any, graph: _native.Graph, sources: Sources
    ) -> _native.Program:
        key = device, trace, tuple(sources)
        if key not in self._programs:
            family = self._families.setdefault((device, kinds), _native.Family())
            self._programs[key] = family.compile(graph, device._native, sources, *self._options)
            if len(self._programs) > _MAX_GRAPHS:
                del self._programs[next(iter(self._programs))]
        elif not device.is_host and any(place == CONSTANT for place, _ in sources):
            # It has copies of the constants, which it knows only by their addresses.
            self._programs[key].free()
        return self._programs[key]

    def _touch(self, program: _native.Program) -> None:
        recent = [program, *(other for other in self._recent if other is not program)]
        self._recent = recent[:_MAX_WITH_MEMORY]
        for other in recent[_MAX_WITH_MEMORY:]:
            if not other.has_own_state():
                other.free()


class _Bound(functools.partial[Any]):
    """A method that has `@kw.jit`, with its object. As a `partial` it is made and called with no code of Python's."""

    @property
    def __wrapped__(self) -> Any:
        return self.func

    @property
    def __self__(self) -> Any:
        return self.args[0]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.func, name)
        return functools.partial(found, *self.args) if name in ("explain", "profile", "check") else found


def _is_of(traced: Traced, value: Any) -> bool:
    holder = value._storage if isinstance(value, Array) else value if isinstance(value, Number) else None
    return getattr(holder, "trace", None) is traced.trace


def _explain(entry: Entry) -> Explanation:
    report, plan = entry.program.explain()
    device = f"{entry.device.backend}: {entry.device.info['name']}"
    return Explanation(report, plan, device, entry.lines, entry.program.emit)


def _profile(entry: Entry, given: Any, leaves: tuple[Any, ...]) -> Profile:
    return Profile(*entry.observe("profile", given, leaves))


def _check(entry: Entry, given: Any, leaves: tuple[Any, ...]) -> Check:
    report, verdict = entry.observe("check", given, leaves)
    return Check(report, verdict == "passed")


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    device: str | Device | None = ...,
    optimize: bool = ...,
    flush_denormals: bool = ...,
) -> Function: ...
@overload
def jit(
    *, device: str | Device | None = ..., optimize: bool = ..., flush_denormals: bool = ...
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Any = None, /, *, device: str | Device | None = None, optimize: bool = True, flush_denormals: bool = False
) -> Any:
    """Makes a function run as one graph, whose kernels and array operations fuse.

    It is traced once for each set of types and shapes. Its numbers are params, so new values compile nothing. It runs
    on its arrays' device unless `device` names another, and its results are of their library. `optimize=False` runs its
    launches as they were written, and `flush_denormals` lets the device take denormal floats for zero.
    """
    make = functools.partial(Function, device=device, optimize=optimize, flush_denormals=flush_denormals)
    return make if function is None else make(function)


def statistics() -> Report:
    """The totals over all the graphs that are compiled now."""
    return Report(_native.aggregate([program for own in list(_functions) for program in own._programs.values()]))


def asarray(array: Any, dtype: Any = None, *, device: str | Device | None = None) -> Array:
    """An array of kernweld's on a device, which stays there between calls. It is a copy, unless it was one already."""
    if _trace.active():
        own = full((), array, dtype) if is_number(array) else adopted(array)
        wanted = dtype_or(dtype, own.dtype)
        return own if isinstance(array, Array) and wanted == own.dtype else own.astype(wanted)
    leaf = _libraries.as_leaf(array)
    leaf = np.asarray(array, None if dtype is None else dtype_or(dtype, dtype)) if leaf is None else leaf
    leaf = leaf.astype(native(leaf.dtype), copy=False) if isinstance(leaf, np.ndarray) else leaf
    kind, shape, _ = _libraries.inspect(leaf)
    to, wanted = _device.device(device or kind.device or "cpu"), dtype_or(dtype, kind.dtype)
    if isinstance(array, Array) and (array.device, array.dtype) == (to, wanted):
        return array
    if kind.device and _device.device(kind.device) is not to:
        return asarray(asarray(array).numpy(), dtype, device=to)
    layout = Layout.dense(wanted, shape)
    made = Array(storage := Stored(to, layout.size * wanted.itemsize), layout)
    if not isinstance(leaf, np.ndarray) or wanted != kind.dtype:
        made[...] = leaf if isinstance(leaf, np.ndarray) else array
    elif storage.buffer is None:
        made.numpy().view(leaf.dtype)[...] = leaf
    else:
        dense = np.ascontiguousarray(leaf)
        storage.buffer.write_from(_native.address(dense))
    return made


def _forget() -> None:
    for function in list(_functions):
        _device.inherited.append(vars(function).copy())
        function._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
