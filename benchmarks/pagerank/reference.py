"""PageRank by power iteration, on links in ELL form."""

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
    "small": {"n": 10007, "width": 16, "steps": 10},
    "large": {"n": 4_000_000, "width": 16, "steps": 20},
    "cpu": {"n": 1_000_000, "width": 16, "steps": 10},
}
TOLERANCE = 1e-5
REACH = 4096  # links join pages that are near in number, as they do in a crawl


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, n, width = np.random.default_rng(seed), sizes["n"], sizes["width"]
    sources = (np.arange(n, dtype=np.int32) + rng.integers(-REACH, REACH, (width, n), np.int32)) % n
    links_in = rng.integers(width // 2, width, n, np.uint32, endpoint=True)
    links_out = np.bincount(sources[np.arange(width)[:, None] < links_in], minlength=n)
    return {
        "sources": sources.astype(np.uint32),
        "links_in": links_in,
        "links_out": links_out.astype(np.float32),
        "rank": np.full(n, 1 / n, np.float32),
    }


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    return (arrays["rank"],)


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    share, sources, damping = state[0] / xp.clip(arrays["links_out"], 1.0, None), arrays["sources"], PARAMS["damping"]
    slots = xp.arange(sizes["width"], device=sources.device) if xp.__name__ == "torch" else xp.arange(sizes["width"])
    received = xp.where(slots[:, None] < arrays["links_in"], share[sources], 0.0).sum(0)
    return ((1.0 - damping) / sizes["n"] + damping * received,)


def finish(state: State) -> Arrays:
    return {"rank": state[0]}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per step, each link's source read; per page, both counts read and the rank read and written.
    # Three quarters of the slots hold links. One addition a link, and 4 operations a page.
    pages, links = sizes["n"], 3 * sizes["n"] * sizes["width"] // 4
    return (4 * links + 16 * pages) * sizes["steps"], (links + 4 * pages) * sizes["steps"]
