"""Total-variation denoising by Chambolle and Pock's accelerated primal-dual algorithm."""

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
    "small": {"w": 150, "h": 100, "steps": 20},
    "large": {"w": 5120, "h": 2880, "steps": 50},
    "cpu": {"w": 3840, "h": 2160, "steps": 10},
}
TOLERANCE = 1e-5
TORCH_COMPILE = ["step"]
FIDELITY = PARAMS["fidelity"]
CONVEXITY = 0.7 * FIDELITY
FIRST_STEP = 8**-0.5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Discs lie on a checkerboard, under Gaussian noise.
    shape = sizes["h"], sizes["w"]
    y, x = np.ogrid[: shape[0], : shape[1]]
    clean = 0.2 + 0.3 * ((x // 40 + y // 40) % 2) + 0.3 * ((x % 96 - 48) ** 2 + (y % 96 - 48) ** 2 < 900)
    return {"noisy": (clean + np.random.default_rng(seed).normal(0, 0.1, shape)).astype(np.float32)}


def pad(xp: ModuleType, a: Array, rows: tuple[int, int] = (0, 0), columns: tuple[int, int] = (0, 0)) -> Array:
    return xp.nn.functional.pad(a, columns + rows) if xp.__name__ == "torch" else xp.pad(a, (rows, columns))


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    noisy = arrays["noisy"]
    tau, sigma = (xp.full_like(noisy[0, :1], FIRST_STEP) for _ in range(2))
    return noisy, noisy, xp.zeros_like(noisy), xp.zeros_like(noisy), tau, sigma


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    u_old, u_bar, px, py, tau, sigma = state
    px = px + sigma * pad(xp, u_bar[:, 1:] - u_bar[:, :-1], columns=(0, 1))
    py = py + sigma * pad(xp, u_bar[1:] - u_bar[:-1], rows=(0, 1))
    length = xp.sqrt(px * px + py * py).clip(min=1)
    px, py = px / length, py / length
    # The last column of px and the last row of py stay zero, so they need no case of their own.
    divergence = px - pad(xp, px[:, :-1], columns=(1, 0)) + py - pad(xp, py[:-1], rows=(1, 0))
    u = (u_old + tau * (divergence + FIDELITY * arrays["noisy"])) / (1 + tau * FIDELITY)
    theta = 1 / xp.sqrt(1 + 2 * CONVEXITY * tau)
    return u, u + theta * (u - u_old), px, py, tau * theta, sigma / theta


def finish(state: State) -> Arrays:
    return {"u": state[0]}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per pixel and step, the noisy image is read, and two primal and two dual fields are read and written.
    updates = sizes["w"] * sizes["h"] * sizes["steps"]
    return 36 * updates, 24 * updates
