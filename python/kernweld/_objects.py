"""The arrays that objects among a function's arguments hold, such as `self.u`.

The function gets a copy of each such object, with arrays of the graph in their place. Otherwise `self.u += 1` would be
NumPy's own work, and happen only while the function is traced.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ._guards import attributes, same
from ._libraries import is_array
from .errors import TraceError


class Objects:
    """Some objects, each with how it is written, and the arrays in them."""

    def __init__(self, roots: list[tuple[str, Any]], names: Collection[str] | None) -> None:
        """Looks only at the attributes that have one of these names, if there are any."""
        self._names = names
        #: Each array, with how it is written.
        self.arrays: dict[int, tuple[str, Any]] = {}
        self._holders: set[int] = set()
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._stored: list[tuple[Any, dict[Any, Any]]] = []
        seen: set[int] = set()
        for name, root in roots:
            self._find(name, root, seen)

    def _find(self, name: str, value: Any, seen: set[int]) -> bool:
        if is_array(value):
            if isinstance(value, np.ndarray) and value.dtype.kind not in "biufV":
                return False
            self.arrays.setdefault(id(value), (name, value))
            self._holders.add(id(value))
        elif id(value) not in seen:
            seen.add(id(value))
            is_keyed = isinstance(value, tuple | list | dict)
            for key, item in _items(value).items():
                title = f"{name}[{key!r}]" if is_keyed else f"{name}.{key}"
                if (is_keyed or self._names is None or key in self._names) and self._find(title, item, seen):
                    self._holders.add(id(value))
        return id(value) in self._holders

    def stand_ins(self, traced: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """For one trace, what gives the copy of an object, or the object itself if it holds no array."""
        self._copies, self._stored = {}, []

        def stand_in(value: Any) -> Any:
            if id(value) not in self._holders:
                return value
            if is_array(value):
                return traced(value)
            if isinstance(value, tuple):
                return getattr(value, "_make", type(value))(map(stand_in, value))
            if id(value) not in self._copies:
                is_keyed = isinstance(value, list | dict)
                made = copy.copy(value)
                self._copies[id(value)] = value, made
                for key, item in _items(value).items():
                    (type(made).__setitem__ if is_keyed else object.__setattr__)(made, key, stand_in(item))
                self._stored.append((made, _items(made)))
            return self._copies[id(value)][1]

        return stand_in

    def original(self, value: Any) -> Any:
        return next((own for own, made in self._copies.values() if made is value), value)

    def require_unchanged(self) -> None:
        for made, before in self._stored:
            after = _items(made)
            for key in before.keys() | after.keys():
                is_cached = key not in before and hasattr(type(made), str(key))
                if not is_cached and not same(before.get(key, self), after.get(key, self)):
                    raise TraceError(
                        f"this function sets `{key}` of a `{type(made).__name__}`, which would happen only while it is "
                        "traced. Return the value, store to the array that is there as in `self.u[...] = new`, or "
                        "use `kw.swap`"
                    )


def _items(value: Any) -> dict[Any, Any]:
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, dict) else attributes(value)
