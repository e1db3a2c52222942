"""One compiled graph of a function, and what it takes to call it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

from . import _libraries, _native
from ._libraries import NUMPY, OWN
from ._numbers import Number
from ._places import here
from ._tracing import Group, Traced, original
from ._trees import Static, unflatten
from .errors import InputError, KernelWarning, TraceError

#: Where the memory for a buffer is, as in `program.rs`.
ON_HOST, CONSTANT, ON_CUDA, IN_BUFFER = range(4)

#: For each buffer that a call gives: where its memory is, and its group unless that comes with the call.
Sources = list[tuple[int, int | None]]


class Entry:
    def __init__(self, traced: Traced, compile: Callable[[Any, _native.Graph, Sources], _native.Program]) -> None:
        trace, library = traced.trace, traced.library
        self.device, self.pins, self.prints = traced.device, trace.pins, trace.prints
        self.lines = [f"{place.file}:{place.line}: {', '.join(names)}" for place, names in trace.lines.items()]
        #: The arrays of enclosing scopes, which follow a call's leaves and those that its objects hold.
        self.captured, self.given = tuple(traced.leaves[traced.held :]), traced.given
        self.key = _libraries.arguments(tuple(traced.leaves)).key

        used = {part.buffer for part in trace.parts}
        groups = [group for group in traced.groups if group.buffer in used]
        given = [group.buffer for group in groups] + traced.result_buffers
        identity, described = trace.described(given)
        graph = _native.Graph(described)
        writers = {
            group.buffer: writer for group, writer in zip(groups, graph.writers, strict=False) if writer is not None
        }
        written = [
            at for group in groups if group.buffer in writers for at in _written(traced, group, writers[group.buffer])
        ]
        #: The leaves that it may store to, and whether one of them shares memory with another leaf.
        self.written = tuple(sorted(written))
        self.stores_to_alias = any(
            at != own and traced.arrays[at]._overlaps(array) for at in written for own, array in traced.arrays.items()
        )

        places = [_place(traced, group, group.buffer in writers) for group in groups]
        sources: Sources = [
            (at, None if at == IN_BUFFER else traced.groups.index(own)) for at, own in zip(places, groups, strict=True)
        ]
        kinds = {at: kind for group in traced.groups for at, _, kind in group.members}
        on_cuda = list(dict.fromkeys(it.library for it in kinds.values() if it.device and it.library is not OWN))
        # DLPack orders an array's work before the default stream, so a run with such an array has to go in that.
        on_cuda.sort(key=lambda own: own.has_streams)
        sources += [(ON_CUDA if library in on_cuda else ON_HOST, None)] * len(traced.results)
        self.program = compile(identity, graph, sources)
        for warning in self.program.warnings():
            warnings.warn_explicit(warning, KernelWarning, *here())

        self._buffers = [group.members[0][0] for group, place in zip(groups, places, strict=True) if place == IN_BUFFER]
        self._params = [number.evaluate for number in trace.params.values() if number.evaluate]
        self._makers = [
            library.maker(it.shape, it.dtype, self.device, self.program.needs_zeros) for it in traced.results
        ]
        self._finishers = [(at, own) for at, it in enumerate(traced.results) if (own := library.finisher(it.shape))]
        self._memory, self._structure = library.memory, traced.structure
        self._outputs = [it.evaluator() if isinstance(it, Number) else it for it in traced.outputs]
        self._returns_none = traced.structure == Static(None, "")
        self._returns_result = traced.structure is None and len(traced.results) == 1

        # A run goes in the stream of the first library that is on CUDA, once the others' work is done.
        self._on_cuda, self._awaited = on_cuda, on_cuda[1:]
        self._stream = on_cuda[0].stream(self.device) if on_cuda else None
        is_all_there = all(place in (ON_CUDA, CONSTANT) for place, _ in sources)
        self._waits = not (len(on_cuda) == 1 and on_cuda[0].has_streams and is_all_there and library is on_cuda[0])
        self._notices = [
            notice
            for own in {kind.library for kind in kinds.values()}
            for notice in own.notices(
                [at for at in kinds if kinds[at].library is own],
                [at for at in written if kinds[at].library is own],
                self.device,
                self._waits,
            )
        ]

    def holds_for(self, leaves: tuple[Any, ...]) -> bool:
        for evaluate, answer in self.pins:
            if evaluate(leaves) != answer:
                return False
        return True

    def call(self, arguments: _native.Arguments, leaves: tuple[Any, ...]) -> Any:
        if self.prints:
            sys.stdout.write(self.observe("print", arguments, leaves)[0][0])
        results, others, params = self._given(leaves)
        stream = None
        if self._stream:
            stream = self._stream()
            for library in self._awaited:
                library.synchronize(self.device)
        for notice in self._notices:
            notice(leaves, stream)
        self.program.run(arguments, others, params, stream, self._waits)
        for at, finish in self._finishers:
            results[at] = finish(results[at])
        if self._returns_result:
            return results[0]
        if self._returns_none:
            return None
        arrays = [*map(original, leaves[: self.given]), *results]
        return unflatten(self._structure, (arrays[it] if isinstance(it, int) else it(leaves) for it in self._outputs))

    def observe(self, what: str, arguments: _native.Arguments, leaves: tuple[Any, ...]) -> tuple[tuple[str, str], str]:
        _results, others, params = self._given(leaves)
        for library in self._on_cuda:
            library.synchronize(self.device)
        return self.program.observe(what, arguments, others, params)

    def _given(self, leaves: tuple[Any, ...]) -> tuple[list[Any], list[Any], list[Any]]:
        """New memory for the results, the memory that is not the arguments' own, and the params."""
        results, others, params = [], [], []
        for at in self._buffers:
            others.append(leaves[at]._storage.buffer)
        for make in self._makers:
            results.append(result := make())
            others.append(self._memory(result))
        for evaluate in self._params:
            params.append(evaluate(leaves))
        return results, others, params


def _written(traced: Traced, group: Group, writer: str) -> list[int]:
    """The arrays of a group that the graph may store to. Some that overlap them may well be read-only."""
    stored = [array._layout for array in traced.trace.stored if array._storage is group.buffer]
    touched = [it for it in group.members if any(traced.arrays[it[0]]._layout.overlaps(own) for own in stored)]
    writable = [traced.arrays[at]._layout for at, _, kind in touched if not kind.refusal]
    for at, name, kind in touched:
        is_through_it = (
            not writable or traced.arrays[at]._layout in stored and traced.arrays[at]._layout not in writable
        )
        if kind.refusal and is_through_it:
            raise InputError(
                f"`{name}` {kind.refusal}, and {writer} writes to it. Work on its `copy()`, and return that"
            )
    # Python may have computed with such an array too, or have made it while it was traced.
    outside = [it for it in touched if it[0] >= traced.held and it[2].library is not OWN]
    if outside and len(outside) == len(touched) and group.buffer not in traced.trace.by_reference:
        raise TraceError(
            f"{writer} writes to an array that is no argument of its `jit` function, and so a constant of the graph. "
            "Give it as an argument, or make it with `kw.zeros` or `kw.asarray`"
        )
    return [at for at, _, _ in touched]


def _place(traced: Traced, group: Group, is_written: bool) -> int:
    at, _, kind = group.members[0]
    if kind.library is OWN:
        return ON_HOST if traced.leaves[at]._storage.buffer is None else IN_BUFFER
    if kind.device:
        return ON_CUDA
    # The guards watch the contents of a NumPy array that Python can have read, so a GPU needs those only once.
    is_watched = kind.library is NUMPY and at >= traced.held and group.buffer not in traced.trace.by_reference
    return CONSTANT if is_watched and not is_written else ON_HOST
