"""Each plane has a pipeline for each level on the way down, and one on the way up."""

import halide as hl

from benchmark.halide_program import Expr, Func, Grid, Program, Schedule, x, y

AXES = [x, y]
SCHEDULES = [Schedule(64), Schedule(256)]


def interpolate(place: Expr, before: Expr, middle: Expr, after: Expr) -> Expr:
    return hl.select(place % 2 == 0, (before + after + 6 * middle) / 8, (middle + after) / 2)


def build(p: Program) -> None:
    taps = [(k - 2, hl.f32(weight)) for k, weight in enumerate(p.reference.WEIGHTS)]

    def reduce(fine: Func) -> list[Expr]:
        padded = hl.BoundaryConditions.repeat_edge(fine)
        short = p.stage(sum(weight * padded[x, 2 * y + k] for k, weight in taps))
        return [sum(weight * short[2 * x + k, y] for k, weight in taps)]

    def expand(coarse: Func) -> Expr:
        padded = hl.BoundaryConditions.repeat_edge(coarse)
        wide = p.stage(interpolate(x, *(padded[x // 2 + k, y] for k in (-1, 0, 1))), upsamples=True)
        return interpolate(y, *(wide[x, y // 2 + k] for k in (-1, 0, 1)))

    def blend(first: Func, second: Func, mask: Func, *coarse: Func) -> list[Expr]:
        low_first, low_second, low_blended = [expand(f) for f in coarse] or [0, 0, 0]
        return [hl.lerp(first[x, y] - low_first, second[x, y] - low_second, mask[x, y]) + low_blended]

    def pyramid(finest: Grid) -> list[Grid]:
        levels = [finest]
        while len(levels) < p.sizes["levels"]:
            levels += p.call(reduce, levels[-1], shape=tuple(extent // 2 for extent in levels[-1].shape))
        return levels

    masks, planes = pyramid(p.input("mask", 0)), []
    for channel in range(3):
        firsts, seconds = pyramid(p.input("first", channel)), pyramid(p.input("second", channel))
        coarse: list[Grid] = []
        for first, second, mask in reversed(list(zip(firsts, seconds, masks, strict=True))):
            coarse = [first, second, *p.call(blend, first, second, mask, *coarse)]
        planes.append(coarse[-1])
    p.outputs["blended"] = planes
