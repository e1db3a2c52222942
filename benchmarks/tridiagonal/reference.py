"""The heat equation by alternating directions, with a diffusivity that varies and u = 0 outside the grid.

The graph solves each line by the Thomas algorithm. In whole arrays that takes an operation for each row, so this uses
cyclic reduction, which solves the same systems in log2(n) levels. `w` and `h` must be powers of two.
"""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]
State = tuple[Array, ...]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {
    "small": {"w": 256, "h": 128, "steps": 5},
    "large": {"w": 4096, "h": 4096, "steps": 3},
    "cpu": {"w": 2048, "h": 2048, "steps": 3},
}
TOLERANCE = 1e-5
TORCH_COMPILE = ["half_step"]  # once, for a square grid


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, shape = np.random.default_rng(seed), (sizes["h"], sizes["w"])
    return {"initial": rng.random(shape, np.float32), "diffusivity": 0.5 + rng.random(shape, np.float32)}


def pad(xp: ModuleType, a: Array, y: tuple[int, int] = (0, 0), x: tuple[int, int] = (0, 0)) -> Array:
    return xp.nn.functional.pad(a, x + y) if xp.__name__ == "torch" else xp.pad(a, (y, x))


def transposed(xp: ModuleType, a: Array) -> Array:
    return a.T.contiguous() if xp.__name__ == "torch" else a.T


def solve(xp: ModuleType, a: Array, b: Array, c: Array, d: Array) -> Array:
    """a[i] x[i - 1] + b[i] x[i] + c[i] x[i + 1] = d[i], down each column."""
    if d.shape[0] == 1:
        return d / b

    def following(rows: Array) -> Array:
        return pad(xp, rows[1:], y=(0, 1))

    # The even rows, scaled to a diagonal of 1, are taken out of the odd ones.
    ae, ce, de = a[::2] / b[::2], c[::2] / b[::2], d[::2] / b[::2]
    ao, co = a[1::2], c[1::2]
    odd = solve(
        xp,
        -ao * ae,
        b[1::2] - ao * ce - co * following(ae),
        -co * following(ce),
        d[1::2] - ao * de - co * following(de),
    )
    even = de - ae * pad(xp, odd, y=(1, 0))[:-1] - ce * odd
    return xp.stack([even, odd], 1).reshape(d.shape)


def half_step(xp: ModuleType, u: Array, diffusivity: Array) -> Array:
    """Explicit along axis 1 and implicit along axis 0. The result is transposed, ready for the other half."""
    r, padded = 0.5 * PARAMS["dt"] * diffusivity, pad(xp, u, x=(1, 1))
    rhs = u + r * (padded[:, :-2] + padded[:, 2:] - 2.0 * u)
    return transposed(xp, solve(xp, -r, 1.0 + 2.0 * r, -r, rhs))


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return transposed(xp, arrays["initial"]), transposed(xp, arrays["diffusivity"])


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    u_transposed, diffusivity_transposed = state
    u = half_step(xp, u_transposed, diffusivity_transposed)
    return half_step(xp, u, arrays["diffusivity"]), diffusivity_transposed


def finish(state: State) -> Arrays:
    return {"u": state[0].T}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and half step, u and the diffusivity read and u written, if a line's scratch stays in cache.
    updates = 2 * sizes["w"] * sizes["h"] * sizes["steps"]
    return 12 * updates, 17 * updates
