"""Layer normalization of each row of a matrix."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {
    "small": {"rows": 250, "columns": 768},
    "large": {"rows": 131072, "columns": 768},
    "cpu": {"rows": 40000, "columns": 768},
}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, rows, columns = np.random.default_rng(seed), sizes["rows"], sizes["columns"]
    return {
        "x": rng.random((rows, columns), np.float32),
        "gain": 0.5 + rng.random(columns, np.float32),
        "bias": rng.random(columns, np.float32) - 0.5,
    }


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    centered = arrays["x"] - arrays["x"].mean(1)[:, None]
    scale = 1.0 / xp.sqrt((centered * centered).mean(1) + PARAMS["epsilon"])
    return {"y": centered * scale[:, None] * arrays["gain"] + arrays["bias"]}


def torch_fused(torch: ModuleType, arrays: Arrays, sizes: Sizes) -> Callable[[], Arrays]:
    x, gain, bias = arrays["x"], arrays["gain"], arrays["bias"]
    return lambda: {"y": torch.nn.functional.layer_norm(x, gain.shape, gain, bias, PARAMS["epsilon"])}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per element, one float read and one written. Two sums, difference, square, scale, gain and bias.
    elements = sizes["rows"] * sizes["columns"]
    return 8 * elements, 7 * elements
