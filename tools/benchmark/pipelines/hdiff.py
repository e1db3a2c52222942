"""The Laplacian is a stage, and the fluxes are computed where they are used. All have the field's coordinates."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, around, inside, x, y, z

AXES = [x, y, z]
SCHEDULES = [Schedule(32), Schedule(64, depth=2), Schedule(128, depth=4)]


def build(p: Program) -> None:
    is_interior = inside(x, p.sizes["nx"] + 4, 2) & inside(y, p.sizes["ny"] + 4, 2)

    def flux(lap: Func, a: Func, dx: int, dy: int) -> Func:
        raw = lap[x + dx, y + dy, z] - lap[x, y, z]
        return p.inline(hl.select(raw * (a[x + dx, y + dy, z] - a[x, y, z]) > 0, 0, raw))

    def advance(steps: int, *grids: Func) -> list[Expr]:
        a, coefficient = map(hl.BoundaryConditions.repeat_edge, grids)
        for step in range(steps):
            lap = p.stage(4 * a[x, y, z] - around(a, z))
            fx, fy = flux(lap, a, 1, 0), flux(lap, a, 0, 1)
            change = coefficient[x - 2, y - 2, z] * (fx[x, y, z] - fx[x - 1, y, z] + fy[x, y, z] - fy[x, y - 1, z])
            value = hl.select(is_interior, hl.likely(a[x, y, z] - change), a[x, y, z])
            a = p.stage(value) if step < steps - 1 else p.inline(value)
        return [a[x, y, z]]

    p.outputs["field"] = p.repeat(p.sizes["steps"], advance, [p.input("field")], p.input("coefficient"))
