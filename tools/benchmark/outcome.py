"""What a contestant hands back."""

from dataclasses import dataclass

import numpy as np

from benchmark.record import Timing
from workload import SEED, Arrays

SAMPLE = 2**16


class Failure(Exception):
    """It costs one row."""


@dataclass
class Outcome:
    timing: Timing
    samples: Arrays


def sample(results: Arrays) -> Arrays:
    """The same elements of each array, whoever computed it."""
    samples = {}
    for name, array in results.items():
        if not np.isfinite(array).all():
            raise Failure(f"`{name}` holds NaN or infinity")
        flat = array.reshape(-1)
        samples[name] = flat[np.random.default_rng(SEED).integers(0, flat.size, SAMPLE)] if flat.size > SAMPLE else flat
    return samples


def summary(problem: BaseException) -> str:
    text = " ".join(str(problem).split())[:400]
    return text if isinstance(problem, Failure) else f"{type(problem).__name__}: {text}"
