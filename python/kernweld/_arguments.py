"""Finds the leaves of a call's arguments: with their names for a trace, and quickly for each call."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from . import _libraries
from ._guards import is_same_only_as_itself
from ._numbers import is_constant
from ._trees import Static, flatten
from .errors import InputError

_TITLES = [f"argument {at}" for at in range(1, 33)]

#: The classes that calls have shown to be leaves as they are, and those whose objects are constants of a graph.
_leaf_classes: set[type] = {int, float, bool, np.ndarray}
_object_classes: set[type] = set()


def named_leaves(
    arguments: tuple[Any, ...], keywords: dict[str, Any], parameters: tuple[str, ...]
) -> tuple[Any, tuple[Any, ...], list[str]]:
    """The structure of `(arguments, keywords)`, its leaves and their names."""
    leaves: list[Any] = []
    names: list[str] = []

    def take(name: str, value: Any) -> bool:
        if (leaf := _as_leaf(value)) is not None:
            leaves.append(leaf)
            names.append(name)
        return leaf is not None

    titles = itertools.chain(parameters, _TITLES[len(parameters) :], itertools.repeat("an argument"))
    positional = tuple([flatten(value, take, title) for value, title in zip(arguments, titles, strict=False)])
    return (tuple, None, ((tuple, None, positional), flatten(keywords, take))), tuple(leaves), names


def split(values: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """A key for the structure of some values, and their leaves. The key holds only while the values are alive."""
    key: list[Any] = []
    leaves: list[Any] = []
    for value in values:
        if type(value) in _leaf_classes:
            key.append(None)
            leaves.append(value)
        # A proxy gives the class of what it stands for, which is the one that `flatten` goes by.
        elif value.__class__ in _object_classes:
            key.append(id(value))
        else:
            key.append(_key_of(value, leaves))
    return tuple(key), tuple(leaves)


def _key_of(value: Any, leaves: list[Any]) -> Any:
    def take(_: str, item: Any) -> bool:
        if (leaf := _as_leaf(item)) is not None:
            leaves.append(leaf)
        return leaf is not None

    structure, cls = flatten(value, take), value.__class__
    # A proxy of an array is no leaf though the array is, and only some objects of a dataclass are taken apart.
    is_typical = cls is type(value) and not hasattr(cls, "__dataclass_fields__")
    if isinstance(structure, Static) and is_typical and is_same_only_as_itself(cls):
        _object_classes.add(cls)
        return id(value)
    return structure


def _as_leaf(value: Any) -> Any:
    """`None` if it is no leaf, as for a subclass of a number such as an `IntEnum`."""
    if type(value) is int and not -(1 << 63) <= value < 1 << 64:
        raise InputError(f"the integer {value} has more than 64 bits")
    if type(value) in _leaf_classes:
        return value
    if is_constant(value):
        leaf = value if isinstance(value, np.generic) else None
    else:
        leaf = _libraries.as_leaf(value)
    if leaf is value and leaf is not None:
        _leaf_classes.add(type(value))
    return leaf
