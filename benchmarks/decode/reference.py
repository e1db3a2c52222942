"""One token through the layers of a transformer. It takes the caches' last position, as the graph's default does."""

import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

PARAMS = tomllib.loads(Path(__file__).with_name("graph.toml").read_text())["params"]
SIZES = {
    "small": {"layers": 3, "d": 128, "heads": 4, "ffn": 352, "positions": 48},
    "large": {"layers": 6, "d": 1024, "heads": 16, "ffn": 2816, "positions": 512},
    "cpu": {"layers": 6, "d": 1024, "heads": 16, "ffn": 2816, "positions": 512},
}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng = np.random.default_rng(seed)
    layers, d, ffn, positions = sizes["layers"], sizes["d"], sizes["ffn"], sizes["positions"]

    def noise(deviation: float, *shape: int) -> Array:
        a = rng.random(shape, np.float32)
        a -= 0.5
        a *= deviation * 12**0.5
        return a

    pairs = d // sizes["heads"] // 2
    angles = np.arange(positions)[:, None] * 10000.0 ** (-np.arange(pairs) / pairs)
    return {
        "token": noise(1, d),
        "turns": np.stack([np.cos(angles), np.sin(angles)], -1).astype(np.float32),
        **{name: 1 + noise(0.1, layers, d) for name in ("attention_gain", "ffn_gain")},
        **{name: noise(d**-0.5, layers, d, d) for name in ("wq", "wk", "wv", "wo")},
        **{name: noise(d**-0.5, layers, ffn, d) for name in ("w_gate", "w_up")},
        "w_down": noise(ffn**-0.5, layers, d, ffn),
        **{name: noise(1, layers, positions, d) for name in ("k_cache", "v_cache")},
    }


def by_sums(xp: ModuleType, a: Array) -> bool:
    """Whether a product with a vector is best written as a sum, which a compiler can fuse with its neighbours."""
    if xp.__name__ == "torch":
        return bool(a.is_cuda and xp.compiler.is_compiling())
    return xp.__name__ == "jax.numpy"


def matvec(xp: ModuleType, w: Array, a: Array) -> Array:
    return (w * a).sum(1) if by_sums(xp, a) else w @ a


def rmsnorm(xp: ModuleType, a: Array, gain: Array) -> Array:
    return a * ((a * a).mean() + PARAMS["epsilon"]) ** -0.5 * gain


def rotary(xp: ModuleType, a: Array, turn: Array) -> Array:
    pairs, cos, sin = a.reshape(-1, turn.shape[0], 2), turn[:, 0], turn[:, 1]
    first, second = pairs[..., 0], pairs[..., 1]
    return xp.stack([first * cos - second * sin, first * sin + second * cos], -1).reshape(-1)


def store(xp: ModuleType, cache: Array, layer: int, row: Array) -> Array:
    """In place, as far as the library allows."""
    if xp.__name__ == "jax.numpy":
        return cache.at[layer, -1].set(row)
    cache[layer, -1] = row
    return cache


def softmax(xp: ModuleType, a: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.softmax(a, -1)
    powers = xp.exp(a - a.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attend(xp: ModuleType, q: Array, keys: Array, values: Array, heads: int) -> Array:
    q = q.reshape(heads, -1)
    keys, values = (a.reshape(-1, *q.shape).swapaxes(0, 1) for a in (keys, values))
    scale = q.shape[1] ** -0.5
    if by_sums(xp, q):
        weights = softmax(xp, (keys * q[:, None]).sum(2) * scale)
        return (weights[..., None] * values).sum(1).reshape(-1)
    return (softmax(xp, q[:, None] @ keys.mT * scale) @ values).reshape(-1)


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    x, turn, k_cache, v_cache = arrays["token"], arrays["turns"][-1], arrays["k_cache"], arrays["v_cache"]
    for layer in range(sizes["layers"]):
        normed = rmsnorm(xp, x, arrays["attention_gain"][layer])
        q, k, v = (matvec(xp, arrays[name][layer], normed) for name in ("wq", "wk", "wv"))
        k_cache, v_cache = store(xp, k_cache, layer, rotary(xp, k, turn)), store(xp, v_cache, layer, v)
        mixed = attend(xp, rotary(xp, q, turn), k_cache[layer], v_cache[layer], sizes["heads"])
        x = x + matvec(xp, arrays["wo"][layer], mixed)
        normed = rmsnorm(xp, x, arrays["ffn_gain"][layer])
        gate, up = matvec(xp, arrays["w_gate"][layer], normed), matvec(xp, arrays["w_up"][layer], normed)
        x = x + matvec(xp, arrays["w_down"][layer], gate / (1.0 + xp.exp(-gate)) * up)
    return {"x": x, "k_cache": k_cache, "v_cache": v_cache}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Every weight and both caches are read once, and each number is multiplied and added.
    numbers = sizes["layers"] * sizes["d"] * (4 * sizes["d"] + 3 * sizes["ffn"] + 2 * sizes["positions"])
    return 4 * numbers, 2 * numbers
