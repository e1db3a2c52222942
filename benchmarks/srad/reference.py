"""Speckle-reducing anisotropic diffusion, with the speckle's scale taken from the whole image in each step."""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {
    "small": {"w": 230, "h": 170, "steps": 20},
    "large": {"w": 6144, "h": 4096, "steps": 30},
    "cpu": {"w": 4096, "h": 4096, "steps": 4},
}
TOLERANCE = 5e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Patches of tissue, times speckle.
    rng, h, w = np.random.default_rng(seed), sizes["h"], sizes["w"]
    patches = (0.5 + 2 * rng.random((h // 24 + 1, w // 24 + 1), np.float32)).repeat(24, 0).repeat(24, 1)[:h, :w]
    return {"speckled": patches * (0.4 + 1.2 * rng.random((h, w), np.float32))}


def pad(xp: ModuleType, a: Array, y: tuple[int, int] = (0, 0), x: tuple[int, int] = (0, 0)) -> Array:
    return xp.nn.functional.pad(a, x + y) if xp.__name__ == "torch" else xp.pad(a, (y, x))


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Array:
    return arrays["speckled"]


def step(xp: ModuleType, a: Array, arrays: Arrays, sizes: Sizes) -> Array:
    mean = a.mean()
    speckle = ((a * a).mean() - mean * mean) / (mean * mean)
    north, south = pad(xp, a[:-1] - a[1:], y=(1, 0)), pad(xp, a[1:] - a[:-1], y=(0, 1))
    west, east = pad(xp, a[:, :-1] - a[:, 1:], x=(1, 0)), pad(xp, a[:, 1:] - a[:, :-1], x=(0, 1))
    gradient = (north * north + south * south + west * west + east * east) / (a * a)
    curvature = (north + south + west + east) / a
    level = 1.0 + 0.25 * curvature
    variation = (0.5 * gradient - 0.0625 * curvature * curvature) / (level * level)
    c = xp.clip(1.0 / (1.0 + (variation - speckle) / (speckle * (1.0 + speckle))), 0.0, 1.0)
    divergence = c * (north + west) + pad(xp, c[1:], y=(0, 1)) * south + pad(xp, c[:, 1:], x=(0, 1)) * east
    return a + 0.25 * PARAMS["rate"] * divergence


def finish(a: Array) -> Arrays:
    return {"image": a}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per pixel and step, one read and one write, with the next step's sums taken on the way out.
    updates = sizes["w"] * sizes["h"] * sizes["steps"]
    return 8 * updates, 42 * updates
