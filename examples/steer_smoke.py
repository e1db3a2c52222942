"""Finds the flow that carries a puff of smoke into a C. Run it as `python steer_smoke.py [picture.png]`."""

import math
import sys
from typing import Any

import numpy as np

import kernweld as kw
from kernweld import Array

SIZE, STEPS, ROUNDS = 64, 24, 300
#: The flow is a sum of waves, with up to this many periods along each axis.
PERIODS = 4


@kw.kernel
def advect(smoke: Array, moved: Array, stream: Array) -> None:
    """The velocity is the curl of a stream function, so the flow is incompressible."""
    y, x = kw.index()
    from_y = y + stream[y, (x + 1) % SIZE] - stream[y, x - 1]
    from_x = x - stream[(y + 1) % SIZE, x] + stream[y - 1, x]
    top, left = math.floor(from_y), math.floor(from_x)
    down, right = from_y - top, from_x - left

    def along(row: int) -> Any:
        return (1 - right) * smoke[row % SIZE, left % SIZE] + right * smoke[row % SIZE, (left + 1) % SIZE]

    moved[y, x] = (1 - down) * along(top) + down * along(top + 1)


@kw.jit
def simulate(controls: Array, waves: Array, start: Array) -> Any:
    smoke, spare, history = start.copy(), kw.empty_like(start), kw.empty((STEPS, SIZE, SIZE))
    for step in kw.repeat(STEPS):
        advect[smoke.shape](smoke, spare, waves.T @ controls[step] @ waves)
        kw.swap(smoke, spare)
        history[step] = smoke
    return history


def miss(controls: Array, waves: Array, start: Array, target: Array) -> Any:
    return kw.sum((simulate(controls, waves, start)[-1] - target) ** 2) + 0.05 * kw.sum(controls**2)


def main() -> None:
    y, x = np.mgrid[:SIZE, :SIZE] / SIZE - 0.5
    start = np.float32(1 / (1 + np.exp((np.hypot(y - 0.08, x) - 0.21) * 100)))
    outside = np.maximum(abs(np.hypot(y, x) - 0.24) - 0.055, np.minimum(x, 0.1 - abs(y)))
    target = np.float32(1 / (1 + np.exp(outside * 100)))
    angles = 2 * np.pi * np.arange(1, PERIODS + 1)[:, None] * x[0]
    waves = np.array([np.ones(SIZE), *np.sin(angles), *np.cos(angles)], np.float32)

    controls, mean, square = np.zeros((STEPS, len(waves), len(waves)), np.float32), 0, 0
    for count in range(1, ROUNDS + 1):
        loss, slope = kw.value_and_grad(miss)(controls, waves, start, target)
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        controls -= 0.02 * mean / (np.sqrt(square / (1 - 0.99**count)) + 1e-6)
        if count % 50 == 1:
            print(f"round {count}: miss {loss:.1f}")

    if sys.argv[1:]:
        from matplotlib import pyplot

        history = simulate(controls, waves, start)
        images = {"start": start, **{f"step {it}": history[it - 1] for it in (8, 16, STEPS)}, "target": target}
        figure, axes = pyplot.subplots(1, len(images), figsize=(9, 2.1), layout="constrained")
        for own, (title, image) in zip(axes, images.items(), strict=True):
            own.imshow(image, "bone", vmin=0, vmax=1)
            own.set(title=title, xticks=[], yticks=[])
        figure.savefig(sys.argv[1], dpi=80)


if __name__ == "__main__":
    main()
