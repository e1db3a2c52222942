"""Life from a hashed start, with a picture in which dead cells fade."""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {"small": {"w": 67, "h": 45}, "large": {"w": 8192, "h": 8192}, "cpu": {"w": 2048, "h": 2048}}
RUNS = 12
TOLERANCE = 1e-6


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    bits = xp.arange(sizes["w"] * sizes["h"], dtype=np.uint32) + np.uint32(PARAMS["seed"] * 0x9E3779B9 % 2**32)
    for _ in range(2):
        bits = (bits ^ (bits >> 16)) * np.uint32(0x45D9F3B)
    cells = ((bits >> 16) < PARAMS["density"] * 65536).reshape(sizes["h"], sizes["w"])
    last_alive = xp.zeros(cells.shape)
    for generation in range(1, RUNS + 1):
        around = sum(xp.roll(cells, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy)
        cells = (around == 3) | (cells & (around == 2))
        last_alive[cells] = generation
    picture = xp.where(last_alive > 0, 1 / (1 + 3 * (RUNS - last_alive)), 0)
    return {"cells": cells, "last_alive": last_alive, "picture": picture}
