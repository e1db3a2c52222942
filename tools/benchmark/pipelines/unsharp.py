"""A vector holds the four channels of several pixels."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, c, x, y

AXES = [c, x, y]
SCHEDULES = [Schedule(32), Schedule(128)]


def build(p: Program) -> None:
    taps = [(k - p.reference.RADIUS, hl.f32(weight)) for k, weight in enumerate(p.reference.WEIGHTS)]

    def sharpen(image: Func) -> list[Expr]:
        padded = p.inline(
            image[c, hl.clamp(hl.likely(x), 0, p.sizes["w"] - 1), hl.clamp(hl.likely(y), 0, p.sizes["h"] - 1)]
        )
        across = p.stage(sum(weight * padded[c, x + k, y] for k, weight in taps))
        blurred = sum(weight * across[c, x, y + k] for k, weight in taps)
        return [hl.clamp(image[c, x, y] + p.params["amount"] * (image[c, x, y] - blurred), 0, 1)]

    p.outputs["sharp"] = p.call(sharpen, p.input("image"))
