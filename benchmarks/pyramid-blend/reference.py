"""Two RGB images, blended level by level of their Laplacian pyramids. Arrays are [channel, y, x]."""

from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

SIZES = {
    "small": {"w": 208, "h": 144, "levels": 5},
    "large": {"w": 7680, "h": 4320, "levels": 5},
    "cpu": {"w": 3072, "h": 2048, "levels": 5},
}
TOLERANCE = 1e-5
WEIGHTS = [count / 16 for count in (1, 4, 6, 4, 1)]


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, h, w = np.random.default_rng(seed), sizes["h"], sizes["w"]
    y, x = np.ogrid[:h, :w]
    return {
        "first": rng.random((3, h, w), np.float32),
        "second": rng.random((3, h, w), np.float32),
        "mask": (3 * x > w + y)[None].astype(np.float32),
    }


def repeat_edges(xp: ModuleType, a: Array, count: int) -> Array:
    if xp.__name__ == "torch":
        return xp.nn.functional.pad(a, (count,) * 4, mode="replicate")
    return xp.pad(a, ((0, 0), (count, count), (count, count)), mode="edge")


def reduce(xp: ModuleType, a: Array) -> Array:
    (_, h, w), padded = a.shape, repeat_edges(xp, a, 2)
    narrow: Array = sum(weight * padded[:, :, k : k + w : 2] for k, weight in enumerate(WEIGHTS))
    return sum(weight * narrow[:, k : k + h : 2] for k, weight in enumerate(WEIGHTS))


def interpolate(before: Array, middle: Array, after: Array) -> list[Array]:
    """The even and the odd places."""
    return [0.125 * (before + after) + 0.75 * middle, 0.5 * (middle + after)]


def expand(xp: ModuleType, a: Array) -> Array:
    (channels, h, w), p = a.shape, repeat_edges(xp, a, 1)
    wide = xp.stack(interpolate(p[:, :, :-2], p[:, :, 1:-1], p[:, :, 2:]), 3).reshape(channels, h + 2, 2 * w)
    return xp.stack(interpolate(wide[:, :-2], wide[:, 1:-1], wide[:, 2:]), 2).reshape(channels, 2 * h, 2 * w)


def blend(xp: ModuleType, first: Array, second: Array, mask: Array, levels: int) -> Array:
    if levels == 1:
        return first + mask * (second - first)
    coarse_first, coarse_second = reduce(xp, first), reduce(xp, second)
    detail = blend(xp, first - expand(xp, coarse_first), second - expand(xp, coarse_second), mask, 1)
    return detail + expand(xp, blend(xp, coarse_first, coarse_second, reduce(xp, mask), levels - 1))


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    return {"blended": blend(xp, arrays["first"], arrays["second"], arrays["mask"], sizes["levels"])}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per pixel, seven planes are read on the way down and again on the way up, and three are written. The coarser
    # levels have a third as many pixels, and each of their ten planes is written as well as read.
    pixels = sizes["w"] * sizes["h"]
    return 4 * (17 + 27 // 3) * pixels, 140 * pixels
