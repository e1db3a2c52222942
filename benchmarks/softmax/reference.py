"""Softmax of each row of a matrix."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

SIZES = {
    "small": {"rows": 200, "columns": 1000},
    "large": {"rows": 32768, "columns": 4096},
    "cpu": {"rows": 8192, "columns": 4096},
}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {"scores": 10 * np.random.default_rng(seed).random((sizes["rows"], sizes["columns"]), np.float32)}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    scores = arrays["scores"]
    weights = xp.exp(scores - xp.amax(scores, 1)[:, None])
    return {"chances": weights / weights.sum(1)[:, None]}


def torch_fused(torch: ModuleType, arrays: Arrays, sizes: Sizes) -> Callable[[], Arrays]:
    return lambda: {"chances": torch.softmax(arrays["scores"], 1)}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per element, one float read and one written. Maximum, difference, exp, sum and division.
    elements = sizes["rows"] * sizes["columns"]
    return 8 * elements, 5 * elements
