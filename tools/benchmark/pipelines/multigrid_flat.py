"""Each level has three pipelines: two passes, the restricted residual, and the correction with two more passes."""

import halide as hl

from benchmark.halide_program import Expr, Func, Grid, Program, Schedule, around, inside, x, y

AXES = [x, y]
SCHEDULES = [Schedule(64), Schedule(256)]


def build(p: Program) -> None:
    omega = p.params["omega"]

    def passes(level: int, count: int, u: Func, f: Func) -> list[Expr]:
        is_interior = inside(x, (p.sizes["w"] >> level) + 1) & inside(y, (p.sizes["h"] >> level) + 1)
        f = hl.BoundaryConditions.repeat_edge(f)
        for done in range(count):
            relaxed = (1 - omega) * u[x, y] + omega / 4 * (around(u) + 4**level * f[x, y])
            value = hl.select(is_interior, hl.likely(relaxed), 0)
            u = p.stage(value) if done < count - 1 else p.inline(value)
        return [u[x, y]]

    def smooth(level: int, f: Func, u: Func = None) -> list[Expr]:
        return passes(level, 2, p.inline(hl.f32(0)) if u is None else hl.BoundaryConditions.repeat_edge(u), f)

    def restrict(level: int, *grids: Func) -> list[Expr]:
        """No pass reads the boundary of the result."""
        f, u = map(hl.BoundaryConditions.repeat_edge, grids)
        residual = p.stage(f[x, y] - (4 * u[x, y] - around(u)) / 4**level)
        short = p.stage(residual[x, 2 * y - 1] + 2 * residual[x, 2 * y] + residual[x, 2 * y + 1])
        return [(short[2 * x - 1, y] + 2 * short[2 * x, y] + short[2 * x + 1, y]) / 16]

    def correct(level: int, f: Func, *grids: Func) -> list[Expr]:
        u, error = map(hl.BoundaryConditions.repeat_edge, grids)
        wide = p.stage(error[x // 2, y] + error[(x + 1) // 2, y], upsamples=True)
        return passes(level, 2, p.stage(u[x, y] + (wide[x, y // 2] + wide[x, (y + 1) // 2]) / 4), f)

    def cycle(level: int, f: Grid, u: list[Grid]) -> list[Grid]:
        """An empty `u` is zero."""
        if level == p.reference.LEVELS - 1:
            for _ in range(p.reference.COARSEST_PASSES // 2):
                u = p.call(smooth, f, *u, given=level)
            return u
        u = p.call(smooth, f, *u, given=level)
        (coarse_f,) = p.call(restrict, f, *u, shape=tuple(extent // 2 + 1 for extent in f.shape), given=level)
        return p.call(correct, f, *u, *cycle(level + 1, coarse_f, []), given=level)

    f = p.input("f0")
    u: list[Grid] = []
    for _ in range(p.sizes["steps"]):
        u = cycle(0, f, u)
    p.outputs["u0"] = u
