"""A damped wave in a tank whose walls reflect it."""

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
    "small": {"w": 301, "h": 203, "steps": 30},
    "large": {"w": 6000, "h": 4000, "steps": 60},
    "cpu": {"w": 4000, "h": 3000, "steps": 12},
}
TOLERANCE = 5e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    height = 2 * np.random.default_rng(seed).random((sizes["h"], sizes["w"]), np.float32) - 1
    return {"previous": 0.9 * height, "current": height}


def laplacian(xp: ModuleType, a: Array) -> Array:
    if xp.__name__ == "torch":
        p = xp.nn.functional.pad(a[None], (1, 1, 1, 1), mode="reflect")[0]
    else:
        p = xp.pad(a, 1, mode="reflect")
    sides = p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1]
    corners = p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]
    return (4.0 * sides + corners - 20.0 * a) * (1.0 / 6.0)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return arrays["previous"], arrays["current"]


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    previous, current = state
    velocity = (1.0 - PARAMS["damping"]) * (current - previous)
    return current, current + velocity + PARAMS["courant"] ** 2 * laplacian(xp, current)


def finish(state: State) -> Arrays:
    return {"previous": state[0], "current": state[1]}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, two levels read and one written. Laplacian 11, leapfrog 5.
    updates = sizes["w"] * sizes["h"] * sizes["steps"]
    return 12 * updates, 16 * updates
