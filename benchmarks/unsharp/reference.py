"""An unsharp mask on an RGBA image, with a separable blur that clamps its reads at the edges."""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {"small": {"w": 317, "h": 211}, "large": {"w": 6000, "h": 4000}, "cpu": {"w": 3000, "h": 2000}}
TOLERANCE = 1e-5
RADIUS = 3
WEIGHTS = [count / 64 for count in (1, 6, 15, 20, 15, 6, 1)]


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {"image": np.random.default_rng(seed).random((sizes["h"], sizes["w"], 4), np.float32)}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    image, h, w = arrays["image"], sizes["h"], sizes["w"]
    if xp.__name__ == "torch":
        padded = xp.nn.functional.pad(image[None], (0, 0) + (RADIUS,) * 4, mode="replicate")[0]
    else:
        padded = xp.pad(image, ((RADIUS, RADIUS), (RADIUS, RADIUS), (0, 0)), mode="edge")
    across: Array = sum(weight * padded[:, k : k + w] for k, weight in enumerate(WEIGHTS))
    blurred = sum(weight * across[k : k + h] for k, weight in enumerate(WEIGHTS))
    return {"sharp": xp.clip(image + PARAMS["amount"] * (image - blurred), 0.0, 1.0)}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per channel, one float read and one written. Two blurs of 13, the mask 5.
    channels = 4 * sizes["w"] * sizes["h"]
    return 8 * channels, 31 * channels
