"""The heat equation in a box whose faces keep their temperatures."""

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
    "small": {"w": 50, "h": 40, "d": 30, "steps": 20},
    "large": {"w": 384, "h": 384, "d": 384, "steps": 20},
    "cpu": {"w": 256, "h": 256, "d": 256, "steps": 10},
}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {"field": np.random.default_rng(seed).random((sizes["d"], sizes["h"], sizes["w"]), np.float32)}


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return (arrays["field"],)


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    (a,) = state
    inner = slice(1, -1)
    around = a[inner, inner, :-2] + a[inner, inner, 2:] + a[inner, :-2, inner] + a[inner, 2:, inner]
    change = PARAMS["rate"] * (around + a[:-2, inner, inner] + a[2:, inner, inner] - 6.0 * a[inner, inner, inner])
    return (a + (xp.nn.functional.pad(change, (1,) * 6) if xp.__name__ == "torch" else xp.pad(change, 1)),)


def finish(state: State) -> Arrays:
    return {"field": state[0]}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, one float read and one written. Neighbours 5, the rest 4.
    updates = sizes["w"] * sizes["h"] * sizes["d"] * sizes["steps"]
    return 8 * updates, 9 * updates
