"""Prints the coefficients in error_function.rs, highest power first. It needs mpmath and NumPy."""

from collections.abc import Callable

import numpy as np
from mpmath import mp

mp.dps = 60
POINTS = 240

# At one point: the variable of the polynomial, the value that it should have, and what an error in it costs.
Sample = tuple[float, float, float]


def fit(name: str, terms: int, digits: int, low: int, high: float, sample: Callable[[float], Sample]) -> None:
    """Fits by weighted least squares at Chebyshev's points, which comes close to the least largest error.

    Each coefficient in turn is rounded to `digits` bits and the higher ones are fitted again, to absorb the rounding.
    """
    places = [(low + high) / 2 + (high - low) / 2 * mp.cospi(mp.mpf(n + 0.5) / POINTS) for n in range(POINTS)]
    samples = [sample(x) for x in places]
    basis = mp.matrix([[weight * z**power for power in range(terms)] for z, _, weight in samples])
    rest, found = mp.matrix([weight * exact for _, exact, weight in samples]), []
    for power in range(terms):
        coefficient = mp.qr_solve(basis[:, power:], rest)[0][0]
        with mp.workprec(digits):
            found.append(+coefficient)
        rest -= found[-1] * basis[:, power]
    listed = ", ".join(str(np.float32(c) if digits == 24 else float(c)) for c in reversed(found))
    print(f"{name}: [{listed}]  (error {float(mp.norm(rest, mp.inf)):.1e})")


def near(x: float) -> Sample:
    return x * x, mp.erf(x) / x - 1, x / mp.erf(x)


def far(x: float) -> Sample:
    root = mp.root(mp.erfc(x), 4)
    return x - 1, root, 4 * root**3


fit("NEAR_32", 7, 24, 0, 1, near)
fit("FAR_32", 9, 24, 1, 4, far)
fit("NEAR_64", 13, 53, 0, 1, near)
fit("FAR_64", 22, 53, 1, 6, far)
