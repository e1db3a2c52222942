"""Lloyd's k-means. Distances and sums are both matrix products, so nothing here needs atomics."""

from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

SIZES = {
    "small": {"n": 20_011, "d": 16, "k": 32, "steps": 10},
    "large": {"n": 2_000_000, "d": 16, "k": 32, "steps": 10},
    "cpu": {"n": 1_000_000, "d": 16, "k": 32, "steps": 3},
}
TOLERANCE = 1e-4  # the graph rounds each coordinate to 2^-12, and at the larger sizes a point or two may change sides


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Blobs that barely touch, in random order, with one poor seed for each.
    rng, n, d, k = np.random.default_rng(seed), sizes["n"], sizes["d"], sizes["k"]
    middles = rng.uniform(-0.7, 0.7, (k, d)).astype(np.float32)
    points = middles[rng.integers(0, k, n)]
    points += 0.6 * (rng.random((n, d), np.float32) - 0.5)
    return {"points": points, "seeds": middles + rng.uniform(-0.5, 0.5, (k, d)).astype(np.float32)}


def matmul(xp: ModuleType, a: Array, b: Array) -> Array:
    # On a GPU, JAX would otherwise round the factors to TF32.
    return xp.matmul(a, b, precision="highest") if xp.__name__ == "jax.numpy" else a @ b


def one_hot(xp: ModuleType, labels: Array, k: int, like: Array) -> Array:
    if xp.__name__ == "torch":
        return (labels[:, None] == xp.arange(k, device=like.device)).to(like.dtype)
    return (labels[:, None] == xp.arange(k)).astype(like.dtype)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Array:
    return arrays["seeds"] * 1.0  # a copy: were it an input itself, torch would compile twice


def step(xp: ModuleType, centres: Array, arrays: Arrays, sizes: Sizes) -> Array:
    points = arrays["points"]
    # The squared distance, less the point's own squared length.
    distances = (centres * centres).sum(1) - 2.0 * matmul(xp, points, centres.T)
    members = one_hot(xp, distances.argmin(1), sizes["k"], points)
    sums, counts = matmul(xp, members.T, points), members.sum(0)[:, None]
    return xp.where(counts > 0, sums / xp.clip(counts, 1.0, None), centres)


def finish(centres: Array) -> Arrays:
    return {"centres": centres}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    centres = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        centres = step(xp, centres, arrays, sizes)
    return finish(centres)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per step, each coordinate is read once, multiplied and added for each centre, and added to one sum.
    coordinates = sizes["n"] * sizes["d"] * sizes["steps"]
    return 4 * coordinates, (2 * sizes["k"] + 1) * coordinates
