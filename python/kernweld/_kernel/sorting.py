"""Sorts a few numbers in a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._dtypes import BOOL
from .._numbers import is_constant
from .arithmetic import choose, extreme
from .scalars import convert, is_integer


def in_order(numbers: list[Any]) -> list[Any]:
    """Sorted, with NaNs last, by Batcher's merge exchange. It has no branches, and what is not used is dropped."""
    items, count = list(numbers), len(numbers)
    sizes = [1 << bit for bit in reversed(range(max(count - 1, 0).bit_length()))]
    for size in sizes:
        for gap, side in [(size, 0), *((larger - size, size) for larger in sizes if larger > size)]:
            for at in (at for at in range(count - gap) if at & size == side):
                a, b = items[at], items[at + gap]
                if is_constant(a) and is_constant(b):
                    pair = (b, a) if b < a or np.isnan(a) else (a, b)
                elif is_integer(a) and is_integer(b):
                    pair = extreme(np.minimum, a, b), extreme(np.maximum, a, b)
                else:
                    swaps = convert((b < a) | np.isnan(a), BOOL)
                    pair = choose(swaps, b, a), choose(swaps, a, b)
                items[at], items[at + gap] = pair
    return items
