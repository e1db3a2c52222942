"""Takes arguments and results apart into their arrays and numbers, the *leaves*, and all else, the *structure*."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from ._guards import same


class Static:
    """Any other value. A graph is for that very one."""

    def __init__(self, value: Any, name: str) -> None:
        self.value, self.name = value, name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))


def flatten(
    value: Any, leaf: Callable[[str, Any], bool], name: str = "", static: Callable[[Any], Any] | None = None
) -> Any:
    """Gives the structure. `leaf` is offered each value with its name, and says whether it takes it.

    `static` gives what stands for a value that it does not take.
    """
    if isinstance(value, (tuple, list)):
        return type(value), None, tuple(flatten(item, leaf, f"{name}[{at}]", static) for at, item in enumerate(value))
    if type(value) is dict:
        return (
            dict,
            tuple(value),
            tuple(flatten(item, leaf, f"{name}[{key!r}]" if name else key, static) for key, item in value.items()),
        )
    if hasattr(type(value), "__dataclass_fields__"):
        names = tuple(field.name for field in dataclasses.fields(value))
        if getattr(value, "__dict__", {}).keys() <= set(names):
            return (
                type(value),
                names,
                tuple(flatten(getattr(value, own), leaf, f"{name}.{own}", static) for own in names),
            )
    return None if leaf(name, value) else Static(static(value) if static else value, name)


def unflatten(structure: Any, leaves: Iterator[Any], static: Callable[[Any], Any] = lambda value: value) -> Any:
    if structure is None:
        return next(leaves)
    if isinstance(structure, Static):
        return static(structure.value)
    cls, keys, parts = structure
    items = [unflatten(part, leaves, static) for part in parts]
    if keys is None:
        return getattr(cls, "_make", cls)(items)
    if cls is dict:
        return dict(zip(keys, items, strict=True))
    made = cls.__new__(cls)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(made, key, item)
    return made


def taken_apart(value: Any, is_leaf: Callable[[Any], bool]) -> tuple[Any, list[Any]]:
    """The structure and the leaves."""
    leaves: list[Any] = []

    def take(_: str, item: Any) -> bool:
        leaves.extend([item] * (found := is_leaf(item)))
        return found

    return flatten(value, take), leaves


def statics(structure: Any) -> Iterator[tuple[str, Any]]:
    """The values in a structure whose attributes a function may read, with their names."""
    if isinstance(structure, Static):
        yield structure.name, structure.value
    elif structure is not None:
        yield "", structure[0]
        for part in structure[2]:
            yield from statics(part)
