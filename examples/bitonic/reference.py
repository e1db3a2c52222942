"""A sort."""

from types import ModuleType
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Sizes = dict[str, int]

SIZES = {"small": {"n": 4096}, "large": {"n": 2**24}, "cpu": {"n": 2**20}}
TOLERANCE = 0.0


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {"keys": np.random.default_rng(seed).standard_normal(sizes["n"], np.float32)}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    return {"keys": xp.sort(arrays["keys"])}
