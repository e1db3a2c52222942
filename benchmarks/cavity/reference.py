"""Lid-driven cavity flow: a pressure equation by Jacobi passes, then an explicit step of the velocity."""

import tomllib
from collections.abc import Callable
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
    "small": {"w": 129, "h": 97, "steps": 10, "passes": 20},
    "large": {"w": 4096, "h": 4096, "steps": 4, "passes": 50},
    "cpu": {"w": 3072, "h": 3072, "steps": 2, "passes": 16},
}
TOLERANCE = 2e-5
# The edges of the pressure are set in place between compiled passes, which costs three thin copies and no full one.
TORCH_COMPILE = ["build_rhs", "jacobi", "advance"]


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # The fluid is already stirred, so that nothing spreads into zeros and leaves denormals.
    rng, shape = np.random.default_rng(seed), (sizes["h"], sizes["w"])
    return {name: 0.4 * rng.random(shape, np.float32) - 0.2 for name in "uvp"}


def add_border(xp: ModuleType, a: Array) -> Array:
    return xp.nn.functional.pad(a, (1, 1, 1, 1)) if xp.__name__ == "torch" else xp.pad(a, 1)


def assign(xp: ModuleType, a: Array, index: int | tuple[int | slice, ...], value: Array) -> Array:
    """`a` is a new array, which NumPy and torch may change."""
    if xp.__name__ == "jax.numpy":
        return a.at[index].set(value)
    a[index] = value
    return a


def repeat(xp: ModuleType, count: int, function: Callable[[Array], Array], value: Array) -> Array:
    if xp.__name__ == "jax.numpy":
        from jax import lax

        # With two passes in the loop's body, XLA needs no copy.
        return lax.fori_loop(0, count, lambda _, carried: function(carried), value, unroll=2)
    for _ in range(count):
        value = function(value)
    return value


def across_x(a: Array) -> Array:
    return a[1:-1, 2:] - a[1:-1, :-2]


def across_y(a: Array) -> Array:
    return a[2:, 1:-1] - a[:-2, 1:-1]


def around(a: Array) -> Array:
    return a[1:-1, 2:] + a[1:-1, :-2] + a[2:, 1:-1] + a[:-2, 1:-1]


def build_rhs(u: Array, v: Array) -> Array:
    half = 0.5 / PARAMS["dx"]
    dudx, dudy, dvdx, dvdy = across_x(u) * half, across_y(u) * half, across_x(v) * half, across_y(v) * half
    return PARAMS["density"] * ((dudx + dvdy) / PARAMS["dt"] - dudx * dudx - 2.0 * dudy * dvdx - dvdy * dvdy)


def jacobi(xp: ModuleType, p: Array, rhs: Array) -> Array:
    return add_border(xp, 0.25 * (around(p) - PARAMS["dx"] ** 2 * rhs))


def pressure_pass(xp: ModuleType, p: Array, rhs: Array) -> Array:
    p = jacobi(xp, p, rhs)
    p = assign(xp, p, (slice(None), 0), p[:, 1])
    p = assign(xp, p, (slice(None), -1), p[:, -2])
    return assign(xp, p, 0, p[1])


def advance(xp: ModuleType, u: Array, v: Array, p: Array) -> State:
    dx, results = PARAMS["dx"], []
    for a, gradient in ((u, across_x(p)), (v, across_y(p))):
        middle = a[1:-1, 1:-1]
        advection = (u[1:-1, 1:-1] * (middle - a[1:-1, :-2]) + v[1:-1, 1:-1] * (middle - a[:-2, 1:-1])) / dx
        diffusion = PARAMS["viscosity"] / dx**2 * (around(a) - 4.0 * middle)
        change = diffusion - advection - gradient / (2 * PARAMS["density"] * dx)
        results.append(add_border(xp, middle + PARAMS["dt"] * change))
    lid = xp.full_like(u[-1], PARAMS["lid_speed"])
    return assign(xp, results[0], -1, lid), results[1]


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return arrays["u"], arrays["v"], arrays["p"]


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    u, v, p = state
    rhs = build_rhs(u, v)
    p = repeat(xp, sizes["passes"], lambda p: pressure_pass(xp, p, rhs), p)
    return *advance(xp, u, v, p), p


def finish(state: State) -> Arrays:
    return dict(zip("uvp", state, strict=True))


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell: 12 bytes for the right-hand side, 12 for each pass and 20 for the velocity.
    # A plan that takes several passes per launch can go below this.
    updates = sizes["w"] * sizes["h"] * sizes["steps"]
    return (32 + 12 * sizes["passes"]) * updates, (55 + 6 * sizes["passes"]) * updates
