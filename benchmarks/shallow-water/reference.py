"""Shallow water in a tank, by finite volumes with Rusanov's flux. The fastest wave sets each time step."""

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
    "small": {"nx": 150, "ny": 110, "steps": 20},
    "large": {"nx": 4096, "ny": 4096, "steps": 20},
    "cpu": {"nx": 3072, "ny": 2048, "steps": 5},
}
TOLERANCE = 5e-5
# The ghost cells are set in place between compiled steps, which costs thin copies and no full one.
TORCH_COMPILE = ["advance"]
INNER = slice(1, -1)


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Columns of water collapse into a choppy pool.
    rng, shape = np.random.default_rng(seed), (sizes["ny"] + 2, sizes["nx"] + 2)
    y, x = np.ogrid[: shape[0], : shape[1]]
    is_in_column = (x % 128 - 50) ** 2 + (y % 128 - 60) ** 2 < 900
    return {
        "h": 1 + 0.05 * rng.random(shape, np.float32) + is_in_column,
        **{name: 0.2 * rng.random(shape, np.float32) - 0.1 for name in ("hu", "hv")},
    }


def assign(xp: ModuleType, a: Array, index: tuple[int | slice, ...], value: Array) -> Array:
    if xp.__name__ == "jax.numpy":
        return a.at[index].set(value)
    a[index] = value
    return a


def reflect(xp: ModuleType, a: Array, sign_x: int, sign_y: int) -> Array:
    for ghost, inside in ((0, 1), (-1, -2)):
        a = assign(xp, a, (INNER, ghost), a[INNER, inside] if sign_x > 0 else -a[INNER, inside])
        a = assign(xp, a, (ghost, INNER), a[inside, INNER] if sign_y > 0 else -a[inside, INNER])
    return a


def add_ghosts(xp: ModuleType, a: Array) -> Array:
    return xp.nn.functional.pad(a, (1, 1, 1, 1)) if xp.__name__ == "torch" else xp.pad(a, 1)


def physical_flux(xp: ModuleType, side: list[Array]) -> tuple[State, Array]:
    """With the speed of the side's fastest wave."""
    depth, through, along = side
    u = through / depth
    flux = through, through * u + 0.5 * PARAMS["gravity"] * depth * depth, along * u
    return flux, xp.abs(u) + xp.sqrt(PARAMS["gravity"] * depth)


def rusanov(xp: ModuleType, left: list[Array], right: list[Array]) -> list[Array]:
    (flux_left, speed_left), (flux_right, speed_right) = physical_flux(xp, left), physical_flux(xp, right)
    signal = xp.maximum(speed_left, speed_right)
    return [0.5 * (flux_left[k] + flux_right[k] - signal * (right[k] - left[k])) for k in range(3)]


def advance(xp: ModuleType, h: Array, hu: Array, hv: Array, elapsed: Array) -> State:
    speed = xp.maximum(xp.abs(hu), xp.abs(hv)) / h + xp.sqrt(PARAMS["gravity"] * h)
    dt = PARAMS["cfl"] * PARAMS["dx"] / speed[INNER, INNER].max()
    f_h, f_hu, f_hv = rusanov(xp, [a[INNER, :-1] for a in (h, hu, hv)], [a[INNER, 1:] for a in (h, hu, hv)])
    g_h, g_hv, g_hu = rusanov(xp, [a[:-1, INNER] for a in (h, hv, hu)], [a[1:, INNER] for a in (h, hv, hu)])
    fields = [
        a - add_ghosts(xp, dt / PARAMS["dx"] * (f[:, 1:] - f[:, :-1] + g[1:] - g[:-1]))
        for a, f, g in ((h, f_h, g_h), (hu, f_hu, g_hu), (hv, f_hv, g_hv))
    ]
    return *fields, elapsed + dt


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return arrays["h"], arrays["hu"], arrays["hv"], xp.zeros_like(arrays["h"][0, :1])


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    h, hu, hv, elapsed = state
    return advance(xp, reflect(xp, h, 1, 1), reflect(xp, hu, -1, 1), reflect(xp, hv, 1, -1), elapsed)


def finish(state: State) -> Arrays:
    return dict(zip(("h", "hu", "hv", "elapsed"), state, strict=True))


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, three fields are read and written, with the next step's speed taken on the way out.
    # The speed takes 8 operations, two fluxes 36 each, and the update 15.
    updates = sizes["nx"] * sizes["ny"] * sizes["steps"]
    return 24 * updates, 95 * updates
