"""Horn and Schunck's optical flow between two blurred frames. Every stage repeats its own edges."""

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
    "small": {"w": 190, "h": 130, "steps": 30},
    "large": {"w": 5120, "h": 2880, "steps": 50},
    "cpu": {"w": 3840, "h": 2160, "steps": 10},
}
TOLERANCE = 2e-5
TORCH_COMPILE = ["start", "step"]
BINOMIAL = [count / 16 for count in (1, 4, 6, 4, 1)]


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # A texture moves by a fraction of a pixel.
    texture = np.random.default_rng(seed).random((sizes["h"] + 1, sizes["w"] + 1), np.float32)
    first = texture[1:, 1:].copy()
    return {"first": first, "second": 0.3 * first + 0.5 * texture[1:, :-1] + 0.2 * texture[:-1, 1:]}


def repeat_edges(xp: ModuleType, a: Array, before: int, after: int) -> Array:
    if xp.__name__ == "torch":
        return xp.nn.functional.pad(a[None], (before, after) * 2, mode="replicate")[0]
    return xp.pad(a, (before, after), mode="edge")


def blur(xp: ModuleType, a: Array) -> Array:
    (h, w), padded = a.shape, repeat_edges(xp, a, 2, 2)
    across: Array = sum(weight * padded[:, k : k + w] for k, weight in enumerate(BINOMIAL))
    return sum(weight * across[k : k + h] for k, weight in enumerate(BINOMIAL))


def local_mean(xp: ModuleType, a: Array) -> Array:
    p = repeat_edges(xp, a, 1, 1)
    sides = p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1]
    return sides / 6.0 + (p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]) / 12.0


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    a, b = (repeat_edges(xp, blur(xp, arrays[name]), 0, 1) for name in ("first", "second"))
    both, change = a + b, b - a
    ix = 0.25 * (both[:-1, 1:] - both[:-1, :-1] + both[1:, 1:] - both[1:, :-1])
    iy = 0.25 * (both[1:, :-1] - both[:-1, :-1] + both[1:, 1:] - both[:-1, 1:])
    it = 0.25 * (change[:-1, :-1] + change[:-1, 1:] + change[1:, :-1] + change[1:, 1:])
    return xp.zeros_like(ix), xp.zeros_like(ix), ix, iy, it


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    u, v, ix, iy, it = state
    u_mean, v_mean = local_mean(xp, u), local_mean(xp, v)
    excess = (ix * u_mean + iy * v_mean + it) / (PARAMS["alpha"] ** 2 + ix * ix + iy * iy)
    return u_mean - ix * excess, v_mean - iy * excess, ix, iy, it


def finish(state: State) -> Arrays:
    return {"u": state[0], "v": state[1]}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per pixel, two frames become three derivatives. Each step reads those, and reads and writes the flow.
    pixels = sizes["w"] * sizes["h"]
    return (20 + 28 * sizes["steps"]) * pixels, (50 + 31 * sizes["steps"]) * pixels
