"""Prints the coefficients in math.h, highest power first. It needs NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np


def fit(name: str, terms: int, low: float, high: float, parts: Callable[[Any], tuple[Any, ...]]) -> None:
    """Minimizes the largest error of `head + factor * P(z)` relative to `exact`, by Lawson's reweighting.

    Each coefficient in turn is rounded to f32 and the higher ones are fitted again, to absorb the rounding.
    """
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(4000) + 0.5) / 4000)
    exact, head, factor, z = parts(x)
    basis = np.stack([factor * z**power / exact for power in range(terms)], axis=1)
    rest, found = (exact - head) / exact, []
    for power in range(terms):
        weights = np.ones_like(x)
        for _ in range(200):
            root = np.sqrt(weights)
            solution = np.linalg.lstsq(basis[:, power:] * root[:, None], rest * root, rcond=None)[0]
            weights *= np.abs(basis[:, power:] @ solution - rest) + 1e-30
            weights /= weights.sum()
        found.append(np.float32(solution[0]))
        rest = rest - float(found[-1]) * basis[:, power]
    print(f"{name}: {', '.join(str(c) + 'f' for c in reversed(found))}  (error {np.abs(rest).max():.1e})")


fit("exp", 5, -0.35, 0.35, lambda x: (np.exp(x), 1 + x, x * x, x))
fit("log", 9, 0.5**0.5 - 1, 2**0.5 - 1, lambda x: (np.log1p(x), x, x * x, x))
fit("sin", 3, 0, 0.8, lambda x: (np.sin(x), x, x**3, x * x))
fit("cos", 4, 0, 0.8, lambda x: (np.cos(x), 1, x * x, x * x))
fit("asin", 5, 0, 0.5, lambda x: (np.arcsin(x), x, x**3, x * x))
fit("atan", 8, 0, 1, lambda x: (np.arctan(x), x, x**3, x * x))
fit("sinh", 3, 0, 1, lambda x: (np.sinh(x), x, x**3, x * x))
fit("tanh", 5, 0, 0.625, lambda x: (np.tanh(x), x, x**3, x * x))
