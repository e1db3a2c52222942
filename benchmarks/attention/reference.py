"""Causal attention in f32, with all the heads in one batch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of NumPy, torch or JAX, whichever `xp` is
Arrays = dict[str, Array]
Sizes = dict[str, int]

SIZES = {
    "small": {"heads": 3, "seq": 200, "d": 64},
    "large": {"heads": 16, "seq": 2048, "d": 64},
    "cpu": {"heads": 8, "seq": 2048, "d": 64},
}
TOLERANCE = 1e-5


def inputs(sizes: Sizes, seed: int) -> Arrays:
    rng, shape = np.random.default_rng(seed), (sizes["heads"], sizes["seq"], sizes["d"])
    return {name: rng.standard_normal(shape, np.float32) for name in "qkv"}


def matmul(xp: ModuleType, a: Array, b: Array) -> Array:
    # On a GPU, JAX would otherwise round the factors to TF32.
    return xp.matmul(a, b, precision="highest") if xp.__name__ == "jax.numpy" else a @ b


def softmax(xp: ModuleType, a: Array) -> Array:
    if xp.__name__ == "torch":
        return xp.softmax(a, -1)
    powers = xp.exp(a - a.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def compute(xp: ModuleType, arrays: Arrays, sizes: Sizes) -> Arrays:
    q, k, v = arrays["q"], arrays["k"], arrays["v"]
    places = xp.arange(sizes["seq"], device=q.device) if xp.__name__ == "torch" else xp.arange(sizes["seq"])
    scores = matmul(xp, q, k.mT) * sizes["d"] ** -0.5
    return {"out": matmul(xp, softmax(xp, xp.where(places <= places[:, None], scores, -1e30)), v)}


def torch_fused(torch: ModuleType, arrays: Arrays, sizes: Sizes) -> Callable[[], Arrays]:
    """Returns a function that runs torch's own attention kernel."""
    q, k, v = (arrays[name][None] for name in "qkv")
    return lambda: {"out": torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)[0]}


def floor(sizes: Sizes) -> tuple[int, int]:
    # Q, K and V read and the result written. For each unmasked score, two dot products and 5 for the softmax.
    heads, seq, d = sizes["heads"], sizes["seq"], sizes["d"]
    return 16 * heads * seq * d, (4 * d + 5) * heads * seq * (seq + 1) // 2
