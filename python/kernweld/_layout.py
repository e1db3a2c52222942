"""Where an array's elements lie in its memory. Arrays in graphs and in kernels are both views of this kind."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._dtypes import DType, dtype_of, is_record


@dataclass(frozen=True, eq=False)
class Pick:
    """An axis that has been indexed by a number that only the run knows."""

    index: Any
    extent: int
    stride: int

    @property
    def key(self) -> Any:
        """Comparing the indices themselves would be arithmetic."""
        return getattr(self.index, "key", None) or id(self.index), self.extent, self.stride

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pick) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True)
class Layout:
    """The offset and the strides are in bytes."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    picks: tuple[Pick, ...] = ()

    @staticmethod
    def dense(dtype: DType, shape: Sequence[int], offset: int = 0) -> Layout:
        strides = tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Layout(dtype, tuple(shape), strides, offset)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, Layout.dense(self.dtype, self.shape).strides, strict=True)
        return self.size == 0 or all(extent == 1 or own == dense for extent, own, dense in axes)

    @property
    def order(self) -> tuple[int, ...] | None:
        """Its axes from the outermost in memory to the innermost, unless it repeats elements or its axes interleave.

        An axis with one element stays where it is.
        """
        long = [axis for axis, extent in enumerate(self.shape) if extent > 1]
        outwards, reach = sorted(long, key=lambda axis: abs(self.strides[axis])), self.dtype.itemsize
        for axis in outwards:
            if abs(self.strides[axis]) < reach:
                return None
            reach += (self.shape[axis] - 1) * abs(self.strides[axis])
        return tuple(outwards.pop() if axis in long else axis for axis in range(len(self.shape)))

    def overlaps(self, other: Layout) -> bool:
        """Whether the two may have a byte in common, if they are of one memory."""
        try:
            return np.shares_memory(self._phantom(), other._phantom(), max_work=10_000)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def _phantom(self) -> np.ndarray[Any, Any]:
        """An array with all the places that it may have, and no memory behind them."""
        interface = {
            "shape": (*(pick.extent for pick in self.picks), *self.shape),
            "strides": (*(pick.stride for pick in self.picks), *self.strides),
            "typestr": f"|V{self.dtype.itemsize}",
            "data": ((1 << 40) + self.offset, True),
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def index(self, key: Any, is_late: Any) -> Layout:
        """NumPy's basic indexing. `is_late` tells the indices that only the run knows, which become picks."""
        if isinstance(key, str):
            return self.field(key)
        keys = key if isinstance(key, tuple) else (key,)
        used = sum(key is not None and key is not Ellipsis for key in keys)
        if used > len(self.shape):
            raise IndexError(f"this array has {len(self.shape)} axes, and is given {used} indices")
        if sum(key is Ellipsis for key in keys) > 1:
            raise IndexError("an index has at most one `...`")
        axes, kept = list(zip(self.shape, self.strides, strict=True)), []
        offset, picks = self.offset, self.picks
        for part in keys:
            if part is None:
                kept.append((1, 0))
            elif part is Ellipsis:
                kept += [axes.pop(0) for _ in range(len(self.shape) - used)]
            elif isinstance(part, slice):
                extent, stride = axes.pop(0)
                taken = range(*part.indices(extent))
                offset += taken.start * stride if taken else 0
                kept.append((len(taken), taken.step * stride))
            elif is_late(part):
                picks += (Pick(part, *axes.pop(0)),)
            else:
                (extent, stride), position = axes.pop(0), operator.index(part)
                if not -extent <= position < extent:
                    raise IndexError(f"the index {position} is outside an axis of {extent}")
                offset += position % extent * stride
        kept += axes
        return Layout(self.dtype, tuple(it[0] for it in kept), tuple(it[1] for it in kept), offset, picks)

    def has_field(self, name: str) -> bool:
        return is_record(self.dtype) and name in (self.dtype.names or ())

    def field(self, name: str) -> Layout:
        if not self.has_field(name) or self.dtype.fields is None:
            raise IndexError(f"an array of {self.dtype} has no field `{name}`")
        dtype, offset = self.dtype.fields[name][:2]
        inner = Layout.dense(dtype_of(dtype.base), dtype.shape)
        return Layout(
            inner.dtype, self.shape + inner.shape, self.strides + inner.strides, self.offset + offset, self.picks
        )

    def transposed(self, axes: Sequence[int] | None = None) -> Layout:
        rank = len(self.shape)
        order = range(rank)[::-1] if axes is None else np.lib.array_utils.normalize_axis_tuple(tuple(axes), rank)
        if len(order) != rank:
            raise ValueError(f"{tuple(order)} is no order of {rank} axes")
        return replace(
            self, shape=tuple(self.shape[it] for it in order), strides=tuple(self.strides[it] for it in order)
        )

    def broadcast(self, shape: tuple[int, ...]) -> Layout:
        extra = max(len(self.shape) - len(shape), 0)
        if np.broadcast_shapes(self.shape, shape) != (1,) * extra + shape:
            raise ValueError(f"the shape {self.shape} does not broadcast to {shape}")
        own = tuple(stride if extent != 1 else 0 for extent, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(own)) + own[extra:])

    def viewed(self, view: Callable[[Any], Any]) -> Layout:
        """What a function of NumPy's that reads no element makes of it."""
        whole = replace(self, picks=())._phantom()
        part = view(whole)
        shift = part.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
        return replace(self, shape=part.shape, strides=part.strides, offset=self.offset + shift)

    def resolved(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape for its elements, of which one extent may be -1."""
        return np.broadcast_to(np.False_, self.size).reshape(shape).shape

    def reshaped(self, shape: Sequence[int]) -> Layout:
        """The same elements in another shape. It has to be contiguous."""
        return replace(Layout.dense(self.dtype, self.resolved(shape), self.offset), picks=self.picks)

    def restrided(self, shape: Sequence[int]) -> Layout | None:
        """The same elements in another shape, if any strides can say that."""
        if self.is_contiguous:
            return self.reshaped(shape)
        shape, strides = self.resolved(shape), []
        axes = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        # From the last axis on, this many steps of one stride are left to deal out.
        left, stride = axes.pop()
        for extent in reversed(shape):
            while left % extent:
                outer, step = axes.pop()
                if left > 1 and step != left * stride:
                    return None
                left, stride = left * outer, stride if left > 1 else step
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def shared_order(layouts: Iterable[Layout], rank: int) -> tuple[int, ...]:
    """The order in memory that NumPy gives a result of these. Two axes stay in C's order unless all would swap them.

    It has to be NumPy's, since it decides whether a `reshape` of that result is a view.
    """
    layouts = list(layouts)
    steps = [[abs(step) * (extent > 1) for extent, step in zip(it.shape, it.strides, strict=True)] for it in layouts]
    long = [axis for axis in range(rank) if any(it.shape[axis] > 1 for it in layouts)]
    outwards: list[int] = []
    for axis in reversed(long):
        place = len(outwards)
        for at, other in reversed(list(enumerate(outwards))):
            votes = [own[axis] < own[other] for own in steps if own[axis] and own[other]]
            if not all(votes):
                break
            place = at if votes else place
        outwards.insert(place, axis)
    return tuple(outwards.pop() if axis in long else axis for axis in range(rank))


def inverse(order: Sequence[int]) -> list[int]:
    """The order of axes that undoes a transposition."""
    return sorted(range(len(order)), key=order.__getitem__)


def shape_of(shape: Any) -> tuple[int, ...]:
    """From an integer or a sequence of them."""
    extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"the shape {extents} has a negative extent")
    return extents
