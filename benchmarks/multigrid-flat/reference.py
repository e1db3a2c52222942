"""V(2, 2) cycles on six levels for -laplacian(u) = f, from u = 0 and with u = 0 on the boundary."""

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
    "small": {"w": 256, "h": 192, "steps": 3},
    "large": {"w": 8192, "h": 8192, "steps": 4},
    "cpu": {"w": 4096, "h": 3072, "steps": 2},
}
TOLERANCE = 5e-5
LEVELS, COARSEST_PASSES = 6, 8


def inputs(sizes: Sizes, seed: int) -> Arrays:
    f = np.random.default_rng(seed).random((sizes["h"] + 1, sizes["w"] + 1), np.float32)
    f -= 0.5
    return {"f0": f}


def add_border(xp: ModuleType, a: Array) -> Array:
    return xp.nn.functional.pad(a, (1, 1, 1, 1)) if xp.__name__ == "torch" else xp.pad(a, 1)


def around(u: Array) -> Array:
    return u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]


def smooth(xp: ModuleType, u: Array, f: Array, spacing: float, passes: int) -> Array:
    omega = PARAMS["omega"]

    def jacobi(u: Array) -> Array:
        return add_border(xp, (1.0 - omega) * u[1:-1, 1:-1] + 0.25 * omega * (around(u) + spacing**2 * f))

    if xp.__name__ == "jax.numpy":
        import jax

        # On the CPU a loop keeps XLA from computing each pass again inside the next. On a GPU it is the slower way.
        if jax.default_backend() == "cpu":
            return jax.lax.fori_loop(0, passes, lambda _, carried: jacobi(carried), u)
    for _ in range(passes):
        u = jacobi(u)
    return u


def restrict(r: Array) -> Array:
    rows = 0.25 * r[:-2:2] + 0.5 * r[1:-1:2] + 0.25 * r[2::2]
    return 0.25 * rows[:, :-2:2] + 0.5 * rows[:, 1:-1:2] + 0.25 * rows[:, 2::2]


def prolong(xp: ModuleType, coarse: Array) -> Array:
    h, w = coarse.shape
    twice = xp.broadcast_to(coarse[:, None, :, None], (h, 2, w, 2)).reshape(2 * h, 2 * w)
    return 0.25 * (twice[:-1, :-1] + twice[:-1, 1:] + twice[1:, :-1] + twice[1:, 1:])


def cycle(xp: ModuleType, u: Array, f: Array, level: int) -> Array:
    """`u` has its boundary, and `f` only the interior."""
    spacing = 2.0**level
    if level == LEVELS - 1:
        return smooth(xp, u, f, spacing, COARSEST_PASSES)
    u = smooth(xp, u, f, spacing, 2)
    coarse_f = restrict(f - (4.0 * u[1:-1, 1:-1] - around(u)) / spacing**2)
    error = cycle(xp, xp.zeros_like(u[::2, ::2]), coarse_f, level + 1)
    return smooth(xp, u + prolong(xp, error), f, spacing, 2)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Array:
    return xp.zeros_like(arrays["f0"])


def step(xp: ModuleType, u: Array, arrays: Arrays, sizes: Sizes) -> Array:
    return cycle(xp, u, arrays["f0"][1:-1, 1:-1], 0)


def finish(u: Array) -> Arrays:
    return {"u0": u}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per point and cycle, one pass down and one up, each of which reads u and f, writes u, and moves a quarter of a
    # point of the next level. The coarser levels add a third.
    updates = sizes["w"] * sizes["h"] * sizes["steps"] * 4 // 3
    return 26 * updates, 47 * updates
