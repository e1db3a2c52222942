"""The threads that share memory and barriers, in a kernel that has `@kw.kernel(workgroup=...)`."""

from __future__ import annotations

from typing import Any

from ._dtypes import dtype_of
from ._kernel.script import current
from ._kernel.views import View, default_float
from ._threads import builtin
from .errors import KernelError

__all__ = ["barrier", "count", "id", "index", "shape", "shared"]


def _sizes() -> tuple[int, ...]:
    if (sizes := current().workgroup) is None:
        raise KernelError("this needs a kernel that has workgroups. Give it a size, as in `@kw.kernel(workgroup=256)`")
    return sizes


def _by_axis(name: str, most: Any) -> Any:
    values = [builtin({name: axis}, most(size)) for axis, size in enumerate(_sizes()[::-1])]
    return tuple(values[::-1]) if len(values) > 1 else values[0]


def shape() -> Any:
    """The workgroup's size along each axis. Like the three below, it is one number for one axis."""
    return _sizes() if len(_sizes()) > 1 else _sizes()[0]


def index() -> Any:
    """The thread's place in its workgroup."""
    return _by_axis("LocalId", lambda size: size - 1)


def id() -> Any:
    """The workgroup's place among the launch's."""
    return _by_axis("GroupId", lambda size: (1 << 31) // size - 1)


def count() -> Any:
    """How many workgroups the launch has."""
    return _by_axis("GroupCount", lambda size: ((1 << 31) - 1) // size)


def shared(shape: Any, dtype: Any = None) -> Any:
    """An array that the workgroup's threads share, and that starts as zero. Its type is `kw.local`'s."""
    _sizes()
    return View.new("Workgroup", shape, default_float() if dtype is None else dtype_of(dtype))


def barrier() -> None:
    """Waits for the workgroup's other threads, after which each sees what they have stored to any array."""
    _sizes()
    room = current().slot()
    room.append(current().place)
    current().barriers.append(room)
