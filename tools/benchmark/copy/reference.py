"""A plain copy, which shows the bandwidth that there is to reach."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Sizes = dict[str, int]

SIZES = {"small": {"n": 100_000}, "large": {"n": 2**28}, "cpu": {"n": 2**26}}
TOLERANCE = 0.0


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {"source": np.random.default_rng(seed).random(sizes["n"], np.float32)}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    return {"target": arrays["source"]}


def torch_fused(torch: ModuleType, arrays: Arrays, sizes: Sizes) -> Callable[[], Arrays]:
    target = torch.empty_like(arrays["source"])
    return lambda: {"target": target.copy_(arrays["source"])}


def floor(sizes: Sizes) -> tuple[int, int]:
    return 8 * sizes["n"], 0
