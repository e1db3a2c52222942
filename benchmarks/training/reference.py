"""One step of gradient descent on a network of three layers, with its derivatives written out."""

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
    "small": {"batch": 96, "width": 40},
    "large": {"batch": 8192, "width": 512},
    "cpu": {"batch": 8192, "width": 512},
}
# Rounding decides on which side of the ReLU's corner a few sums fall.
TOLERANCE = 1e-4


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, batch, width = np.random.default_rng(seed), sizes["batch"], sizes["width"]
    return {
        **{name: rng.standard_normal((batch, width), np.float32) for name in ("x", "wanted")},
        **{name: rng.standard_normal((width, width), np.float32) * width**-0.5 for name in ("w1", "w2", "w3")},
        **{name: rng.standard_normal(width, np.float32) * 0.1 for name in ("b1", "b2", "b3")},
    }


def matmul(xp: ModuleType, a: Array, b: Array) -> Array:
    # On a GPU, JAX would otherwise round the factors to TF32.
    return xp.matmul(a, b, precision="highest") if xp.__name__ == "jax.numpy" else a @ b


def relu(xp: ModuleType, a: Array) -> Array:
    return xp.relu(a) if xp.__name__ == "torch" else xp.maximum(a, 0.0)


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    x, w1, w2, w3 = (arrays[name] for name in ("x", "w1", "w2", "w3"))
    h1 = relu(xp, matmul(xp, x, w1) + arrays["b1"])
    h2 = relu(xp, matmul(xp, h1, w2) + arrays["b2"])
    error = matmul(xp, h2, w3) + arrays["b3"] - arrays["wanted"]
    d3 = error * (1.0 / sizes["batch"])
    d2 = xp.where(h2 > 0.0, matmul(xp, d3, w3.T), 0.0)
    d1 = xp.where(h1 > 0.0, matmul(xp, d2, w2.T), 0.0)
    results = {"loss": (0.5 * error * d3).sum().reshape(1)}
    for layer, below, slopes in (("1", x, d1), ("2", h1, d2), ("3", h2, d3)):
        results["w" + layer] = arrays["w" + layer] - PARAMS["rate"] * matmul(xp, below.T, slopes)
        results["b" + layer] = arrays["b" + layer] - PARAMS["rate"] * slopes.sum(0)
    return results


def floor(sizes: Sizes) -> tuple[int, int]:
    # The examples are read, and the weights read and written. There are three products forwards, and five backwards.
    batch, width = sizes["batch"], sizes["width"]
    return 4 * width * (2 * batch + 6 * width), 16 * batch * width**2
