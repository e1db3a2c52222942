"""Fourth-order horizontal diffusion with a flux limiter. Arrays are [z, y, x], and the field has a fixed halo of 2."""

from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

SIZES = {
    "small": {"nx": 70, "ny": 52, "nz": 12, "steps": 5},
    "large": {"nx": 1024, "ny": 1024, "nz": 64, "steps": 10},
    "cpu": {"nx": 512, "ny": 512, "nz": 64, "steps": 4},
}
TOLERANCE = 2e-4  # the limiter jumps where a slope is zero, so rounding now and then switches one flux


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, nz, ny, nx = np.random.default_rng(seed), sizes["nz"], sizes["ny"], sizes["nx"]
    coefficient = rng.random((nz, ny, nx), np.float32)
    coefficient *= 0.01
    coefficient += 0.005  # stable below 1 / 32
    return {"field": rng.random((nz, ny + 4, nx + 4), np.float32), "coefficient": coefficient}


def add_halo(xp: ModuleType, a: Array) -> Array:
    return xp.nn.functional.pad(a, (2, 2, 2, 2)) if xp.__name__ == "torch" else xp.pad(a, ((0, 0), (2, 2), (2, 2)))


def limited(xp: ModuleType, flux: Array, slope: Array) -> Array:
    return xp.where(flux * slope > 0, 0.0, flux)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Array:
    return arrays["field"]


def step(xp: ModuleType, a: Array, arrays: Arrays, sizes: Sizes) -> Array:
    lap = 4.0 * a[:, 1:-1, 1:-1] - (a[:, 1:-1, 2:] + a[:, 1:-1, :-2] + a[:, 2:, 1:-1] + a[:, :-2, 1:-1])
    fx = limited(xp, lap[:, 1:-1, 1:] - lap[:, 1:-1, :-1], a[:, 2:-2, 2:-1] - a[:, 2:-2, 1:-2])
    fy = limited(xp, lap[:, 1:, 1:-1] - lap[:, :-1, 1:-1], a[:, 2:-1, 2:-2] - a[:, 1:-2, 2:-2])
    return a - add_halo(xp, arrays["coefficient"] * (fx[:, :, 1:] - fx[:, :, :-1] + fy[:, 1:] - fy[:, :-1]))


def finish(a: Array) -> Arrays:
    return {"field": a}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, the field read and written and the coefficient read. Laplacian 5, two fluxes of 3, update 5.
    updates = sizes["nx"] * sizes["ny"] * sizes["nz"] * sizes["steps"]
    return 12 * updates, 16 * updates
