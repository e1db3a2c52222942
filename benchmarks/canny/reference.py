"""Canny's edges of an image of whole gray levels, on which float32 and float64 make the same choices."""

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
    "small": {"w": 250, "h": 190, "steps": 8},
    "large": {"w": 8192, "h": 8192, "steps": 8},
    "cpu": {"w": 3840, "h": 2160, "steps": 8},
}
TOLERANCE = 1e-6  # One wrong pixel exceeds this at every size.
TORCH_COMPILE = ["start", "step", "finish"]
GAUSSIAN = [count / 16 for count in (1, 4, 6, 4, 1)]
TAN_22_5 = 0.41421356


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # The outlines of noisy discs and squares fade in and out, so that strong edges lead into weak ones.
    shape = sizes["h"], sizes["w"]
    y, x = np.ogrid[: shape[0], : shape[1]]
    is_light = ((x // 70 + y // 70) % 2 == 1) ^ ((x % 48 - 24) ** 2 + (y % 48 - 24) ** 2 < 300)
    contrast = 35 + 30 * np.sin(x / 17) * np.cos(y / 23)
    image = 100 + contrast * is_light + np.random.default_rng(seed).normal(0, 8, shape)
    return {"image": image.round().clip(0, 255).astype(np.float32)}


def repeat_edges(xp: ModuleType, a: Array, width: int) -> Array:
    if xp.__name__ == "torch":
        return xp.nn.functional.pad(a[None], (width,) * 4, mode="replicate")[0]
    return xp.pad(a, width, mode="edge")


def blur(xp: ModuleType, a: Array) -> Array:
    (h, w), padded = a.shape, repeat_edges(xp, a, 2)
    across: Array = sum(weight * padded[:, k : k + w] for k, weight in enumerate(GAUSSIAN))
    return xp.floor(sum(weight * across[k : k + h] for k, weight in enumerate(GAUSSIAN)) + 0.5)


def sobel(xp: ModuleType, a: Array) -> State:
    p = repeat_edges(xp, a, 1)
    dx, dy = p[:, 2:] - p[:, :-2], p[2:] - p[:-2]
    return dx[:-2] + 2 * dx[1:-1] + dx[2:], dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]


def suppress(xp: ModuleType, gx: Array, gy: Array) -> Array:
    strength = gx * gx + gy * gy
    (h, w), padded = strength.shape, repeat_edges(xp, strength, 1)
    is_along_x, is_along_y = xp.abs(gy) <= TAN_22_5 * xp.abs(gx), xp.abs(gx) <= TAN_22_5 * xp.abs(gy)

    def is_peak(dx: int, dy: int) -> Array:
        behind, ahead = (padded[1 + k * dy :, 1 + k * dx :][:h, :w] for k in (-1, 1))
        return (strength > behind) & (strength >= ahead)

    diagonal = xp.where(gx * gy > 0, is_peak(1, 1), is_peak(-1, 1))
    return xp.where(xp.where(is_along_x, is_peak(1, 0), xp.where(is_along_y, is_peak(0, 1), diagonal)), strength, 0.0)


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    ridges = suppress(xp, *sobel(xp, blur(xp, arrays["image"])))
    return ridges > PARAMS["high"] ** 2, ridges > PARAMS["low"] ** 2


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    is_strong, is_candidate = state
    p = xp.nn.functional.pad(is_strong, (1, 1, 1, 1)) if xp.__name__ == "torch" else xp.pad(is_strong, 1)
    across = p[:, :-2] | p[:, 1:-1] | p[:, 2:]
    return is_candidate & (across[:-2] | across[1:-1] | across[2:]), is_candidate


def finish(state: State) -> Arrays:
    return {"edges": state[0] * 1.0}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per pixel, the image is read and the edges are written. Each pass reads and writes a label, which fits a byte.
    pixels = sizes["w"] * sizes["h"]
    return (8 + 2 * sizes["steps"]) * pixels, 45 * pixels
