"""Maxwell's equations on Yee's grid in a metal box, with a dipole and a probe. Arrays are [z, y, x]."""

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
    "small": {"nx": 36, "ny": 28, "nz": 20, "steps": 24},
    "large": {"nx": 256, "ny": 256, "nz": 256, "steps": 16},
    "cpu": {"nx": 192, "ny": 192, "nz": 160, "steps": 6},
}
TOLERANCE = 1e-5
FIELDS = ("ex", "ey", "ez", "hx", "hy", "hz")
# The dipole is added in place between the compiled halves, which costs no pass over the grid.
TORCH_COMPILE = ["update_e", "update_h", "pulse", "record"]


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # The box starts full of faint noise, so that no wave spreads into zeros and leaves denormals.
    rng, nz, ny, nx = np.random.default_rng(seed), sizes["nz"], sizes["ny"], sizes["nx"]

    def noise(*shape: int) -> Array:
        return 0.01 * (rng.random(shape, np.float32) - 0.5)

    z, y, x = np.ogrid[:nz, :ny, :nx]
    is_in_ball = (x - nx // 3) ** 2 + (y - ny // 2) ** 2 + (z - nz // 2) ** 2 < (nz // 4) ** 2
    return {
        "ex": np.pad(noise(nz - 1, ny - 1, nx), ((1, 1), (1, 1), (0, 0))),
        "ey": np.pad(noise(nz - 1, ny, nx - 1), ((1, 1), (0, 0), (1, 1))),
        "ez": np.pad(noise(nz, ny - 1, nx - 1), ((0, 0), (1, 1), (1, 1))),
        "hx": noise(nz, ny, nx + 1),
        "hy": noise(nz, ny + 1, nx),
        "hz": noise(nz + 1, ny, nx),
        "inverse_permittivity": np.where(is_in_ball, np.float32(0.25), np.float32(1)),
    }


def add_walls(xp: ModuleType, a: Array, z: int, y: int, x: int) -> Array:
    if xp.__name__ == "torch":
        return xp.nn.functional.pad(a, (x, x, y, y, z, z))
    return xp.pad(a, ((z, z), (y, y), (x, x)))


def dx(a: Array) -> Array:
    return a[:, :, 1:] - a[:, :, :-1]


def dy(a: Array) -> Array:
    return a[:, 1:] - a[:, :-1]


def dz(a: Array) -> Array:
    return a[1:] - a[:-1]


def update_e(xp: ModuleType, e: State, h: State, inverse_permittivity: Array) -> State:
    (ex, ey, ez), (hx, hy, hz), gain = e, h, PARAMS["courant"] * inverse_permittivity
    return (
        ex + add_walls(xp, gain[1:, 1:] * (dy(hz[1:-1]) - dz(hy[:, 1:-1])), 1, 1, 0),
        ey + add_walls(xp, gain[1:, :, 1:] * (dz(hx[:, :, 1:-1]) - dx(hz[1:-1])), 1, 0, 1),
        ez + add_walls(xp, gain[:, 1:, 1:] * (dx(hy[:, 1:-1]) - dy(hx[:, :, 1:-1])), 0, 1, 1),
    )


def update_h(e: State, h: State) -> State:
    (ex, ey, ez), (hx, hy, hz), courant = e, h, PARAMS["courant"]
    return hx - courant * (dy(ez) - dz(ey)), hy - courant * (dz(ex) - dx(ez)), hz - courant * (dx(ey) - dy(ex))


def pulse(xp: ModuleType, t: Array) -> Array:
    phase = (t - PARAMS["pulse_delay"]) / PARAMS["pulse_width"]
    return phase * xp.exp(-phase * phase)


def record(xp: ModuleType, probe: Array, times: Array, t: Array, value: Array) -> Array:
    return xp.where(times == t, value, probe)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    like = arrays["ez"]
    place = {"device": like.device} if xp.__name__ == "torch" else {}
    times = xp.arange(sizes["steps"], dtype=like.dtype, **place)
    return *(arrays[name] for name in FIELDS), xp.zeros_like(times), times, xp.zeros_like(times[0])


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    e, h, (probe, times, t) = state[:3], state[3:6], state[6:]
    k, j, i = sizes["nz"] // 2, sizes["ny"] // 2, sizes["nx"] // 2
    ex, ey, ez = update_e(xp, e, h, arrays["inverse_permittivity"])
    if xp.__name__ == "jax.numpy":
        ez = ez.at[k, j, i].add(pulse(xp, t))
    else:
        ez[k, j, i] += pulse(xp, t)
    return ex, ey, ez, *update_h((ex, ey, ez), h), record(xp, probe, times, t, ez[k, j + 2, i + 3]), times, t + 1.0


def finish(state: State) -> Arrays:
    return dict(zip((*FIELDS, "probe"), state[:7], strict=True))


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per cell and step, six fields are read and written and the material is read. E takes 16 operations, and H 15.
    updates = sizes["nx"] * sizes["ny"] * sizes["nz"] * sizes["steps"]
    return 52 * updates, 31 * updates
