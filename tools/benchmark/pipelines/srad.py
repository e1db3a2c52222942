"""A step sums the image and its squares, and then takes one pipeline with the conductance as its stage."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, clamped, x, y

AXES = [x, y]
SCHEDULES = [Schedule(32), Schedule(256)]
# The rows that one pass of the sums takes together.
FOLD = 16


def build(p: Program) -> None:
    w, h = p.sizes["w"], p.sizes["h"]

    def first_sums(image: Func) -> list[Expr]:
        padded = hl.BoundaryConditions.constant_exterior(image, 0)
        values = [padded[x, FOLD * y + k] for k in range(FOLD)]
        return [sum(values), sum(value * value for value in values)]

    def further_sums(*sums: Func) -> list[Expr]:
        padded = [hl.BoundaryConditions.constant_exterior(f, 0) for f in sums]
        return [sum(f[x, FOLD * y + k] for k in range(FOLD)) for f in padded]

    def speckle_scale(*sums: Func) -> list[Expr]:
        columns = hl.RDom([(0, w)])
        mean, mean_square = (hl.sum(hl.f64(f[columns.x, 0])) / (w * h) for f in sums)
        return [hl.f32(mean_square / (mean * mean) - 1)]

    def diffuse(image: Func, scale: Func) -> list[Expr]:
        a, middle, speckle = clamped(image, w, h), clamped(image, w, h)[x, y], scale[0, 0]
        north, south, west, east = (a[x + i, y + j] - middle for i, j in ((0, -1), (0, 1), (-1, 0), (1, 0)))
        gradient = (north * north + south * south + west * west + east * east) / (middle * middle)
        curvature = (north + south + west + east) / middle
        level = 1 + curvature / 4
        variation = (gradient / 2 - curvature * curvature / 16) / (level * level)
        conductance = hl.clamp(1 / (1 + (variation - speckle) / (speckle * (1 + speckle))), 0, 1)
        # Past an edge the conductance is multiplied by a difference of zero, so it needs no clamp.
        k = p.stage(conductance)
        return [middle + p.params["rate"] / 4 * (k[x, y] * (north + west) + k[x, y + 1] * south + k[x + 1, y] * east)]

    image = [p.input("speckled")]
    for _ in range(p.sizes["steps"]):
        sums = p.call(first_sums, *image, shape=(-(-h // FOLD), w))
        while (rows := sums[0].shape[0]) > 1:
            sums = p.call(further_sums, *sums, shape=(-(-rows // FOLD), w))
        image = p.call(diffuse, *image, *p.call(speckle_scale, *sums, shape=(1, 1)))
    p.outputs["image"] = image
