"""Random numbers that follow from a seed and a position, by Threefry-2x32. They are not fit for cryptography."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._array import Array
from ._dtypes import F32, I32, U32, U64
from ._kernel.scalars import Scalar, convert
from ._kernel.script import current
from ._kernel.views import View
from ._operations import draw
from ._threads import coordinates

__all__ = ["Generator", "normal", "uniform"]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_WORD = 2.0**-32


def uniform(shape: Any, seed: Any, dtype: Any = None) -> Array:
    """An array of floats from 0 up to but not including 1, or of integers over their whole range."""
    return draw(shape, seed, dtype, False)


def normal(shape: Any, seed: Any, dtype: Any = None) -> Array:
    """An array of the standard normal distribution."""
    return draw(shape, seed, dtype, True)


class Generator:
    """A stream of numbers in a kernel. Each pair of a seed and a stream has its own.

    By default the stream is the thread's position in its grid. Its first number is then that element of `uniform`.
    """

    def __init__(self, seed: Any, stream: Any = None) -> None:
        if stream is None:
            stream = 0
            for at, extent in zip(coordinates(), (0, *current().grid[1:]), strict=True):
                stream = stream * extent + at
        wide: Any = convert(seed, U64)
        #: The two words of the key, the stream, and the count of draws. In an array, they outlast a branch.
        self._state = View.of([convert(it, U32) for it in (wide, wide >> 32, stream, 0)])

    def _words(self) -> tuple[Any, Any]:
        low, high, stream, draws = self._state
        keys = low, high, low ^ high ^ 0x1BD11BDA
        a, b = low + stream, high + draws
        self._state[3] = draws + 1
        for injection in range(1, 6):
            for rotation in _ROTATIONS[(injection - 1) % 2]:
                a = a + b
                b = (b << rotation | b >> 32 - rotation) ^ a
            a, b = a + keys[injection % 3], b + (keys[(injection + 1) % 3] + injection)
        return a, b

    def bits(self) -> Scalar:
        """Any `uint32`."""
        return convert(self._words()[0], U32)

    def integers(self, low: Any, high: Any = None) -> Any:
        """An `int32` from `low` up to but not including `high`, or from 0 up to `low`."""
        low, high = (0, low) if high is None else (low, high)
        parts: Any = [convert(it, U64) for it in (*self._words(), high - low)]
        return low + convert(parts[0] * parts[2] + (parts[1] * parts[2] >> 32) >> 32, I32)

    def random(self) -> Any:
        """A `float32` from 0 up to but not including 1."""
        return (self._words()[0] >> 8 << 8).astype(F32) * _WORD

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Any:
        """A `float32` between two bounds."""
        return low + (high - low) * self.random()

    def normal(self, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        """A `float32` of the normal distribution, by Box and Muller's transform."""
        a, b = self._words()
        square = -2.0 * np.log((a.astype(F32) + 0.5) * _WORD)
        return loc + scale * (np.sqrt(np.fmax(square, 0.0)) * np.cos(b.astype(I32).astype(F32) * (math.tau * _WORD)))
