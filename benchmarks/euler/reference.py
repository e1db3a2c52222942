"""An ideal gas in a channel, by the MUSCL-Hancock scheme with the HLL flux. The fastest wave sets each time step."""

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
    "small": {"nx": 90, "ny": 70, "steps": 12},
    "large": {"nx": 4096, "ny": 4096, "steps": 10},
    "cpu": {"nx": 3072, "ny": 2048, "steps": 3},
}
TOLERANCE = 2e-5
# The ghost cells are set in place between compiled steps, which costs thin copies and no full one.
TORCH_COMPILE = ["advance"]
FIELDS = "density", "momentum_x", "momentum_y", "energy"
GAMMA = PARAMS["gamma"]
ALL, INNER, GAS = slice(None), slice(1, -1), slice(2, -2)


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Blasts go off in layers of light and heavy gas that slide past each other.
    rng, shape = np.random.default_rng(seed), (sizes["ny"] + 4, sizes["nx"] + 4)
    y, x = np.ogrid[: shape[0], : shape[1]]
    is_heavy = y // 24 % 2
    is_in_blast = (x % 128 - 20) ** 2 + (y % 128 - 22) ** 2 < 200
    u, v = is_heavy - 0.5 + 0.1 * rng.random(shape), 0.2 * rng.random(shape) - 0.1
    fields = to_conserved([1 + is_heavy + 0.05 * rng.random(shape), u, v, 1 + 9.0 * is_in_blast])
    return {name: field.astype(np.float32) for name, field in zip(FIELDS, fields, strict=True)}


def assign(xp: ModuleType, a: Array, index: tuple[int | slice, ...], value: Array) -> Array:
    if xp.__name__ == "jax.numpy":
        return a.at[index].set(value)
    a[index] = value
    return a


def set_ghosts(xp: ModuleType, a: Array, sign_y: int) -> Array:
    a = assign(xp, a, (GAS, slice(None, 2)), a[GAS, -4:-2])
    a = assign(xp, a, (GAS, slice(-2, None)), a[GAS, 2:4])
    for ghost, inside in ((0, 3), (1, 2), (-2, -3), (-1, -4)):
        a = assign(xp, a, (ghost, ALL), a[inside] if sign_y > 0 else -a[inside])
    return a


def add_ghosts(xp: ModuleType, a: Array) -> Array:
    return xp.nn.functional.pad(a, (2, 2, 2, 2)) if xp.__name__ == "torch" else xp.pad(a, 2)


def to_primitive(q: list[Array]) -> list[Array]:
    density, u, v = q[0], q[1] / q[0], q[2] / q[0]
    return [density, u, v, (GAMMA - 1) * (q[3] - 0.5 * density * (u * u + v * v))]


def to_conserved(w: list[Array]) -> list[Array]:
    density, u, v, pressure = w
    return [density, density * u, density * v, pressure / (GAMMA - 1) + 0.5 * density * (u * u + v * v)]


def sound_speed(xp: ModuleType, w: list[Array]) -> Array:
    return xp.sqrt(GAMMA * w[3] / w[0])


def minmod(xp: ModuleType, a: Array, b: Array) -> Array:
    return xp.minimum(a, b).clip(min=0) + xp.maximum(a, b).clip(max=0)


def predict(w: list[Array], sx: list[Array], sy: list[Array], ratio: Array) -> list[Array]:
    density, u, v, pressure = w
    expansion = sx[1] + sy[2]
    sources = density * expansion, sx[3] / density, sy[3] / density, GAMMA * pressure * expansion
    return [w[k] - 0.5 * ratio * (u * sx[k] + v * sy[k] + sources[k]) for k in range(4)]


def physical_flux(w: list[Array], q: list[Array]) -> list[Array]:
    return [q[1], w[1] * q[1] + w[3], w[1] * q[2], w[1] * (q[3] + w[3])]


def hll(xp: ModuleType, left: list[Array], right: list[Array]) -> list[Array]:
    """Each side has the velocity through the face before the one along it."""
    q_left, q_right = to_conserved(left), to_conserved(right)
    f_left, f_right = physical_flux(left, q_left), physical_flux(right, q_right)
    c_left, c_right = sound_speed(xp, left), sound_speed(xp, right)
    slow = xp.minimum(left[1] - c_left, right[1] - c_right).clip(max=0)
    fast = xp.maximum(left[1] + c_left, right[1] + c_right).clip(min=0)
    both, spread = slow * fast, fast - slow
    return [(fast * f_left[k] - slow * f_right[k] + both * (q_right[k] - q_left[k])) / spread for k in range(4)]


def advance(xp: ModuleType, q: list[Array], elapsed: Array) -> State:
    w = to_primitive(q)
    speed = xp.abs(w[1]) + xp.abs(w[2]) + 2 * sound_speed(xp, w)
    ratio = PARAMS["cfl"] / speed[GAS, GAS].max()
    sx = [minmod(xp, a[INNER, INNER] - a[INNER, :-2], a[INNER, 2:] - a[INNER, INNER]) for a in w]
    sy = [minmod(xp, a[INNER, INNER] - a[:-2, INNER], a[2:, INNER] - a[INNER, INNER]) for a in w]
    ahead = predict([a[INNER, INNER] for a in w], sx, sy, ratio)
    west = [(ahead[k] + 0.5 * sx[k])[INNER, :-1] for k in range(4)]
    east = [(ahead[k] - 0.5 * sx[k])[INNER, 1:] for k in range(4)]
    turned = 0, 2, 1, 3
    south = [(ahead[k] + 0.5 * sy[k])[:-1, INNER] for k in turned]
    north = [(ahead[k] - 0.5 * sy[k])[1:, INNER] for k in turned]
    along_x, along_y = hll(xp, west, east), hll(xp, south, north)
    fields = [
        a - add_ghosts(xp, ratio * (f[:, 1:] - f[:, :-1] + g[1:] - g[:-1]))
        for a, f, g in zip(q, along_x, [along_y[k] for k in turned], strict=True)
    ]
    return *fields, elapsed + ratio * PARAMS["dx"]


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return *(arrays[name] for name in FIELDS), xp.zeros_like(arrays["density"][0, :1])


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    *q, elapsed = state
    return advance(xp, [set_ghosts(xp, a, sign) for a, sign in zip(q, (1, 1, -1, 1), strict=True)], elapsed)


def finish(state: State) -> Arrays:
    return dict(zip((*FIELDS, "elapsed"), state, strict=True))


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, four fields are read and written, with the next step's speed taken on the way out.
    # The primitives and the speed take 18 operations, the slopes 48, the prediction 30, two fluxes 94 each,
    # and the update 20.
    updates = sizes["nx"] * sizes["ny"] * sizes["steps"]
    return 32 * updates, 304 * updates
