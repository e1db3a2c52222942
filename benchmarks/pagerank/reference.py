"""PageRank by power iteration, on links in compressed rows."""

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
    "small": {"n": 10007, "links": 160_000, "steps": 10},
    "large": {"n": 4_000_000, "links": 64_000_000, "steps": 20},
    "cpu": {"n": 1_000_000, "links": 16_000_000, "steps": 10},
}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    # Half of the pages have at most 8 links into them, and a few have thousands. The links come from anywhere.
    rng, n = np.random.default_rng(seed), sizes["n"]
    popularity = rng.lognormal(0.0, 1.25, n)
    links_in = rng.multinomial(sizes["links"], popularity / popularity.sum())
    sources = rng.integers(0, n, sizes["links"], np.uint32)
    links_out = np.bincount(sources, minlength=n).astype(np.float32)
    return {
        "starts": np.concatenate([[0], links_in.cumsum()]).astype(np.uint32),
        "sources": sources,
        "weights": 1 / links_out[sources],
        "rank": np.full(n, 1 / n, np.float32),
    }


def start(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> State:
    """The ranks, and the page that each link goes to."""
    links_in = xp.diff(arrays["starts"])
    if xp.__name__ == "torch":
        return arrays["rank"], xp.repeat_interleave(links_in, output_size=sizes["links"])
    length = {"total_repeat_length": sizes["links"]} if xp.__name__ == "jax.numpy" else {}
    return arrays["rank"], xp.repeat(xp.arange(sizes["n"]), links_in, **length)


def damped(received: Array, sizes: Sizes) -> Array:
    return (1.0 - PARAMS["damping"]) / sizes["n"] + PARAMS["damping"] * received


def step(xp: ModuleType, state: State, arrays: Arrays, sizes: Sizes) -> State:
    rank, targets = state
    shares = arrays["weights"] * rank[arrays["sources"]]
    if xp.__name__ == "torch":
        received = xp.zeros_like(rank).index_add(0, targets, shares)
    elif xp.__name__ == "jax.numpy":
        received = xp.zeros_like(rank).at[targets].add(shares, indices_are_sorted=True)
    else:
        received = xp.bincount(targets, shares, sizes["n"])
    return damped(received, sizes), targets


def finish(state: State) -> Arrays:
    return {"rank": state[0]}


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    state = start(xp, arrays, sizes)
    for _ in range(sizes["steps"]):
        state = step(xp, state, arrays, sizes)
    return finish(state)


def torch_fused(torch: ModuleType, arrays: Arrays, sizes: Sizes) -> Callable[[], Arrays]:
    """Returns a function that runs torch's sparse product, which is MKL's or cuSPARSE's."""
    parts = (arrays[name] for name in ("starts", "sources", "weights"))
    matrix = torch.sparse_csr_tensor(*parts, (sizes["n"], sizes["n"]), check_invariants=False)

    def run() -> Arrays:
        rank = arrays["rank"]
        for _ in range(sizes["steps"]):
            rank = damped(matrix @ rank, sizes)
        return {"rank": rank}

    return run


def floor(sizes: Sizes) -> tuple[int, int]:
    # Per step, each link's source and weight are read, each page's start is read, and its rank is read and written.
    # A link and a page each take a product and a sum.
    pages, links = sizes["n"], sizes["links"]
    return (8 * links + 12 * pages) * sizes["steps"], 2 * (links + pages) * sizes["steps"]
