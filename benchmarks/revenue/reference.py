"""A query that filters a table of orders, and sums over what is left."""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {"small": {"n": 100_003}, "large": {"n": 100_000_003}, "cpu": {"n": 20_000_003}}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # The orders of seven years are in no order, and about one in fifty passes.
    rng, n = np.random.default_rng(seed), sizes["n"]
    return {
        "day": rng.integers(0, 7 * 365, n, np.uint32),
        "quantity": rng.integers(1, 51, n, np.uint8).astype(np.float32),
        "price": 1000 * rng.random(n, np.float32),
        "discount": rng.integers(0, 11, n, np.uint8).astype(np.float32) / 100,
    }


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    day, discount = arrays["day"], arrays["discount"]
    in_year = (day >= PARAMS["first_day"]) & (day < PARAMS["first_day"] + PARAMS["days"])
    in_range = (discount >= PARAMS["least_discount"]) & (discount <= PARAMS["most_discount"])
    passes = in_year & in_range & (arrays["quantity"] < PARAMS["most_quantity"])
    return {"revenue": xp.where(passes, arrays["price"] * discount, 0.0).sum().reshape(1)}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Each order's four columns are read, though a few cache lines could be skipped. It takes a product and a sum.
    return 16 * sizes["n"], 2 * sizes["n"]
