"""The guided filter of a gray image, with separable box means. Every mean repeats its own edges."""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

GRAPH = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())
PARAMS, RADIUS = GRAPH["params"], GRAPH["sizes"]["radius"]
TAPS = 2 * RADIUS + 1
SIZES = {"small": {"w": 509, "h": 383}, "large": {"w": 6400, "h": 6400}, "cpu": {"w": 3200, "h": 2400}}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, shape = np.random.default_rng(seed), (sizes["h"], sizes["w"])
    guide = rng.random(shape, np.float32)
    return {"guide": guide, "image": 0.6 * guide + 0.4 * rng.random(shape, np.float32)}


def box_mean(xp: ModuleType, a: Array) -> Array:
    h, w = a.shape
    if xp.__name__ == "torch":
        functional = xp.nn.functional
        padded = functional.pad(a[None], (RADIUS,) * 4, mode="replicate")
        return functional.avg_pool2d(functional.avg_pool2d(padded, (1, TAPS), 1), (TAPS, 1), 1)[0]
    padded = xp.pad(a, RADIUS, mode="edge")
    if xp.__name__ == "jax.numpy":
        from jax import lax

        rows = lax.reduce_window(padded, 0.0, lax.add, (1, TAPS), (1, 1), "VALID") / TAPS
        return lax.reduce_window(rows, 0.0, lax.add, (TAPS, 1), (1, 1), "VALID") / TAPS
    rows = sum(padded[:, i : i + w] for i in range(TAPS)) / TAPS
    return sum(rows[i : i + h] for i in range(TAPS)) / TAPS


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    guide, image = arrays["guide"], arrays["image"]
    mean_i, mean_p = box_mean(xp, guide), box_mean(xp, image)
    variance = box_mean(xp, guide * guide) - mean_i * mean_i
    covariance = box_mean(xp, guide * image) - mean_i * mean_p
    a = covariance / (variance + PARAMS["epsilon"])
    b = mean_p - a * mean_i
    return {"filtered": box_mean(xp, b) + box_mean(xp, a) * guide}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per pixel, two floats read and one written. Twelve passes over the taps, and 12 for the rest.
    pixels = sizes["w"] * sizes["h"]
    return 12 * pixels, (12 * TAPS + 12) * pixels
