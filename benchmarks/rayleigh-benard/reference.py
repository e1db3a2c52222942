"""Rayleigh-Benard convection by vorticity and stream function, with red-black over-relaxation."""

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
    "small": {"nx": 130, "ny": 70, "steps": 8, "sweeps": 6},
    "large": {"nx": 6144, "ny": 3072, "steps": 10, "sweeps": 10},
    "cpu": {"nx": 4096, "ny": 2048, "steps": 3, "sweeps": 6},
}
TOLERANCE = 2e-5
# The walls are set in place between compiled parts, which costs thin copies and no full one.
TORCH_COMPILE = ["sweep", "advance"]
ALL, INNER = slice(None), slice(1, -1)


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Weak rolls stir a noisy layer that is warmer below.
    rng, shape = np.random.default_rng(seed), (sizes["ny"], sizes["nx"])
    y, x = np.ogrid[: shape[0], : shape[1]]
    rolls = np.pad((np.sin(x / 8) * np.sin(y / 8))[INNER, INNER], 1)
    fields = {
        "temperature": 1 - y / (shape[0] - 1) + 0.2 * (rng.random(shape) - 0.5),
        "vorticity": rolls / 16 + 0.02 * (rng.random(shape) - 0.5),
        "stream": 2 * rolls,
    }
    return {name: field.astype(np.float32) for name, field in fields.items()}


def assign(xp: ModuleType, a: Array, index: tuple[int | slice, ...], value: Array) -> Array:
    if xp.__name__ == "jax.numpy":
        return a.at[index].set(value)
    a[index] = value
    return a


def add_walls(xp: ModuleType, a: Array) -> Array:
    return xp.nn.functional.pad(a, (1, 1, 1, 1)) if xp.__name__ == "torch" else xp.pad(a, 1)


def neighbors(a: Array) -> Array:
    return a[INNER, :-2] + a[INNER, 2:] + a[:-2, INNER] + a[2:, INNER]


def sweep(xp: ModuleType, stream: Array, vorticity: Array) -> Array:
    place = {"device": stream.device} if xp.__name__ == "torch" else {}
    j, i = (xp.arange(count - 2, dtype=xp.int32, **place) for count in stream.shape)
    for color in (0, 1):
        balanced = 0.25 * (neighbors(stream) + PARAMS["dx"] ** 2 * vorticity[INNER, INNER])
        change = PARAMS["relaxation"] * (balanced - stream[INNER, INNER])
        stream = stream + add_walls(xp, xp.where((j[:, None] + i) & 1 == color, change, 0.0))
    return stream


def set_walls(xp: ModuleType, temperature: Array, vorticity: Array, stream: Array) -> State:
    thom = -2 / PARAMS["dx"] ** 2
    for wall, inside in ((0, 1), (-1, -2)):
        vorticity = assign(xp, vorticity, (ALL, wall), thom * stream[:, inside])
        vorticity = assign(xp, vorticity, (wall, ALL), thom * stream[inside])
        temperature = assign(xp, temperature, (ALL, wall), temperature[:, inside])
    temperature = assign(xp, temperature, (0, ALL), PARAMS["hot"])
    return assign(xp, temperature, (-1, ALL), PARAMS["cold"]), vorticity


def d_dx(a: Array) -> Array:
    return (a[INNER, 2:] - a[INNER, :-2]) / (2 * PARAMS["dx"])


def d_dy(a: Array) -> Array:
    return (a[2:, INNER] - a[:-2, INNER]) / (2 * PARAMS["dx"])


def transport(a: Array, u: Array, v: Array, diffusion: float) -> Array:
    laplacian = (neighbors(a) - 4 * a[INNER, INNER]) / PARAMS["dx"] ** 2
    return diffusion * laplacian - (u * d_dx(a) + v * d_dy(a))


def advance(xp: ModuleType, temperature: Array, vorticity: Array, stream: Array) -> State:
    u, v = d_dy(stream), -d_dx(stream)
    heating = transport(temperature, u, v, PARAMS["diffusivity"])
    spin_up = transport(vorticity, u, v, PARAMS["viscosity"]) + PARAMS["buoyancy"] * d_dx(temperature)
    return temperature + add_walls(xp, PARAMS["dt"] * heating), vorticity + add_walls(xp, PARAMS["dt"] * spin_up)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return arrays["temperature"], arrays["vorticity"], arrays["stream"]


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    temperature, vorticity, stream = state
    for _ in range(sizes["sweeps"]):
        stream = sweep(xp, stream, vorticity)
    temperature, vorticity = set_walls(xp, temperature, vorticity, stream)
    return *advance(xp, temperature, vorticity, stream), stream


def finish(state: State) -> Arrays:
    return dict(zip(("temperature", "vorticity", "stream"), state, strict=True))


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per point, a sweep of both colors reads two fields and writes one, in 9 operations.
    # The rest of a step reads three fields and writes two, in 40.
    updates = sizes["nx"] * sizes["ny"] * sizes["steps"]
    return (12 * sizes["sweeps"] + 20) * updates, (9 * sizes["sweeps"] + 40) * updates
