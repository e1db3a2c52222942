"""Recovers a map of wave speeds from recordings at its edge. Run it as `python recover_speed.py [picture.png]`."""

import sys
from typing import Any

import numpy as np

import kernweld as kw
from kernweld import Array

SIZE, STEPS, ROUNDS = 48, 160, 80
#: Each shot is a wave from one of these cells.
SHOTS = [(y, x) for y in (2, SIZE // 2, SIZE - 3) for x in (2, SIZE // 2, SIZE - 3) if (y, x) != (SIZE // 2,) * 2]


@kw.kernel
def advance(before: Array, now: Array, speed: Array, sources: Array, time: int) -> None:
    """Stores the next field over the one before."""
    shot, y, x = kw.index()
    u = now[shot]
    around = u[y - 1, x] + u[(y + 1) % SIZE, x] + u[y, x - 1] + u[y, (x + 1) % SIZE]
    phase = (time - 20) / 7
    pulse = sources[shot, y, x] * (1 - 2 * phase**2) * np.exp(-(phase**2))
    before[shot, y, x] = 2 * u[y, x] - before[shot, y, x] + speed[y, x] ** 2 * (around - 4 * u[y, x]) + pulse


@kw.jit
def record(speed: Array, sources: Array) -> Any:
    before, now = kw.zeros_like(sources), kw.zeros_like(sources)
    recordings = kw.zeros((STEPS, 2, len(SHOTS), SIZE))
    for time in kw.repeat(STEPS):
        advance[now.shape](before, now, speed, sources, time)
        kw.swap(before, now)
        recordings[time, 0], recordings[time, 1] = now[:, 0], now[:, :, 0]
    return recordings


def misfit(speed: Array, sources: Array, recordings: Array) -> Any:
    roughness = kw.sum(kw.diff(speed, axis=0) ** 2) + kw.sum(kw.diff(speed, axis=1) ** 2)
    return kw.sum((record(speed, sources) - recordings) ** 2) + 5 * roughness


def main() -> None:
    y, x = np.mgrid[:SIZE, :SIZE] / SIZE
    blobs = np.exp(-((((y - 0.35) ** 2 + (x - 0.38) ** 2) / 0.02) ** 2)) - np.exp(
        -((((y - 0.65) ** 2 + (x - 0.62) ** 2) / 0.02) ** 2)
    )
    truth = np.float32(0.5 + 0.06 * blobs)
    sources = np.zeros((len(SHOTS), SIZE, SIZE), np.float32)
    for shot, cell in enumerate(SHOTS):
        sources[shot][cell] = 1
    recordings = record(truth, sources)

    speed, mean, square = np.full_like(truth, 0.5), 0, 0
    for count in range(1, ROUNDS + 1):
        loss, slope = kw.value_and_grad(misfit)(speed, sources, recordings)
        mean, square = 0.8 * mean + 0.2 * slope, 0.99 * square + 0.01 * np.mean(slope**2)
        speed -= 0.003 * mean / np.sqrt(square / (1 - 0.99**count))
        if count % 20 == 1:
            print(f"round {count}: misfit {loss:.3f}, mean error of the speed {abs(speed - truth).mean():.5f}")

    if sys.argv[1:]:
        from matplotlib import pyplot

        figure, axes = pyplot.subplots(1, 2, figsize=(5, 2.7), layout="constrained")
        for own, title, image in zip(axes, ("true speed", "recovered"), (truth, speed), strict=True):
            own.imshow(image, "RdBu_r", vmin=0.43, vmax=0.57)
            own.set(title=title, xticks=[], yticks=[])
        figure.savefig(sys.argv[1], dpi=80)


if __name__ == "__main__":
    main()
