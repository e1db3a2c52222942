"""Particles that are pushed down the pressure on a grid."""

import itertools
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

Arrays = dict[str, Any]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {"small": {"side": 10, "steps": 3}, "large": {"side": 128, "steps": 3}, "cpu": {"side": 64, "steps": 3}}
RUNS = 2
TOLERANCE = 1e-3
MASS, PACKING = 65536, 8


def inputs(sizes: Sizes, seed: int) -> Arrays:
    return {}


def corners(xp: ModuleType, position: Any, cells: int) -> list[tuple[Any, Any, Any]]:
    """The index, the weight and the weight's gradient of each of the grid points around each particle."""
    scaled = position * (cells - 1)
    base, found = xp.minimum(scaled.astype(int), cells - 2), []
    for offset in map(xp.array, itertools.product((0, 1), repeat=3)):
        share = 1 - abs(scaled - base - offset)
        slope = (2 * offset - 1) * xp.roll(share, 1, 1) * xp.roll(share, 2, 1) * (cells - 1)
        found.append(((base + offset) @ [1, cells, cells**2], share.prod(1), slope))
    return found


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    side, cells, speed = sizes["side"], sizes["side"] + 2, PARAMS["sound_speed"]
    dt = 0.2 / (cells - 1) / speed
    place = xp.indices((side, side, side)).reshape(3, -1).T[:, ::-1]
    position = (place + 0.5) * 0.48 / (cells - 1)
    velocity, heights = xp.zeros_like(position), []
    for _ in range(RUNS * sizes["steps"]):
        around = corners(xp, position, cells)
        masses = [xp.bincount(index, xp.round(weight * MASS), cells**3) for index, weight, _ in around]
        grid = xp.sum(masses, 0) / (MASS * PACKING)
        density = sum(weight * grid[index] for index, weight, _ in around)
        push = sum(xp.maximum(grid[index] - 1, 0)[:, None] * slope for index, _, slope in around)
        kept = xp.clip(position + dt * (velocity + dt * (xp.array(PARAMS["gravity"]) - speed**2 * push)), 0, 1)
        position, velocity = kept, (kept - position) / dt
        heights.append(position[-1, 1])
    fields = {"position": position, "velocity": velocity, "density": density, "layer": place[:, 1]}
    return {"heights": xp.array(heights[-sizes["steps"] :])} | {f"particles.{name}": it for name, it in fields.items()}
