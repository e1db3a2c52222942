"""Gray and the two derivatives are stages, and their products are computed where they are summed."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, clamped, x, y

AXES = [x, y]
SCHEDULES = [Schedule(32), Schedule(128), Schedule(64, 256)]


def build(p: Program) -> None:
    w, h = p.sizes["w"], p.sizes["h"]

    def box_sum(f: Func) -> Expr:
        # The rows are clamped by a choice of values, which lets the stages slide.
        row = p.inline(sum(f[hl.clamp(hl.likely(x + k), 0, w - 1), y] for k in (-1, 0, 1)))
        above = hl.select(y > 0, hl.likely(row[x, y - 1]), row[x, y])
        return above + row[x, y] + hl.select(y < h - 1, hl.likely(row[x, y + 1]), row[x, y])

    def respond(image: Func) -> list[Expr]:
        red, green, blue = (clamped(p.inline(image[channel, x, y]), w, h)[x, y] for channel in range(3))
        g = p.stage(hl.f32(0.299) * red + hl.f32(0.587) * green + hl.f32(0.114) * blue)
        across = sum(weight * (g[x + 1, y + k] - g[x - 1, y + k]) for k, weight in ((-1, 1), (0, 2), (1, 1)))
        down = sum(weight * (g[x + k, y + 1] - g[x + k, y - 1]) for k, weight in ((-1, 1), (0, 2), (1, 1)))
        ix, iy = p.stages_together(across / 8, down / 8)
        sxx, syy, sxy = (box_sum(p.inline(a[x, y] * b[x, y])) for a, b in ((ix, ix), (iy, iy), (ix, iy)))
        return [sxx * syy - sxy * sxy - p.params["k"] * (sxx + syy) * (sxx + syy)]

    p.outputs["response"] = p.call(respond, p.input("image"), shape=(h, w))
