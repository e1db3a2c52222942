"""D2Q9 lattice Boltzmann with BGK collisions and bounce-back, on a grid that wraps around."""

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
    "small": {"w": 200, "h": 120, "steps": 50},
    "large": {"w": 4096, "h": 2048, "steps": 30},
    "cpu": {"w": 2048, "h": 1536, "steps": 6},
}
TOLERANCE = 1e-5

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # A flow along x with some noise, through an array of cylinders.
    rng, h, w = np.random.default_rng(seed), sizes["h"], sizes["w"]
    y, x = np.ogrid[:h, :w]
    f = rng.random((9, h, w), np.float32)
    for q in range(9):
        f[q] = WEIGHT[q] * (0.99 + 0.15 * CX[q] + 0.02 * f[q])
    return {"f": f, "solid": ((x % 96 - 40) ** 2 + (y % 64 - 30) ** 2 < 144).astype(np.uint32)}


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Array:
    return arrays["f"]


def step(xp: ModuleType, f: Array, arrays: Arrays, sizes: Sizes) -> Array:
    omega, is_solid = PARAMS["omega"], arrays["solid"] != 0
    rho = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8]
    ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / rho + PARAMS["force"] / omega
    uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / rho
    base = 1.0 - 1.5 * (ux * ux + uy * uy)
    along = (0.0, ux, uy, -ux, -uy, ux + uy, uy - ux, -ux - uy, ux - uy)
    streamed = []
    for q, cu in enumerate(along):
        equilibrium = WEIGHT[q] * rho * (base + 3.0 * cu + 4.5 * cu * cu)
        post = xp.where(is_solid, f[OPPOSITE[q]], f[q] + omega * (equilibrium - f[q]))
        streamed.append(xp.roll(post, (CY[q], CX[q]), (0, 1)))
    return xp.stack(streamed)


def finish(f: Array) -> Arrays:
    return {"f": f}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, nine populations read once and written once, and the mask read.
    updates = sizes["w"] * sizes["h"] * sizes["steps"]
    return 76 * updates, 110 * updates
