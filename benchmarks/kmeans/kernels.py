"""Lloyd's k-means. As in the WGSL, the sums are in fixed point, so their order does not matter."""

import math

import kernweld as kw
from kernweld import Array

#: The coordinates of one cluster may add up to 2^19 before its sum overflows.
UNIT = 4096


@kw.kernel
def assign(points: Array, centres: Array, labels: Array) -> None:
    i = kw.index()
    nearest, least = 0, math.inf
    for c, centre in enumerate(centres):
        squared = 0.0
        for j in range(len(centre)):
            squared += (points[i, j] - centre[j]) ** 2
        if squared < least:
            nearest, least = c, squared
    labels[i] = nearest


@kw.kernel
def add_points(points: Array, labels: Array, sums: Array, counts: Array) -> None:
    i = kw.index()
    c = labels[i]
    for j in range(points.shape[1]):
        kw.atomic.add(sums, (c, j), round(points[i, j] * UNIT))
    kw.atomic.add(counts, c, 1)


@kw.kernel
def move_centres(sums: Array, counts: Array, centres: Array) -> None:
    """A centre with no points stays where it is."""
    c, j = kw.index()
    if counts[c] > 0:
        centres[c, j] = kw.float32(sums[c, j]) / (UNIT * kw.float32(counts[c]))


@kw.jit
def run(points: Array, seeds: Array, steps: int) -> dict[str, Array]:
    n, centres = len(points), seeds.copy()
    labels = kw.empty(n, kw.uint32)
    for _ in kw.repeat(steps):
        sums, counts = kw.zeros(seeds.shape, kw.int32), kw.zeros(len(seeds), kw.uint32)
        assign[n](points, centres, labels)
        add_points[n](points, labels, sums, counts)
        move_centres[seeds.shape](sums, counts, centres)
    return {"centres": centres}
