"""The faces keep their values, so nothing that a step computes outside them is used."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, around, inside, x, y, z

AXES = [x, y, z]
SCHEDULES = [Schedule(32), Schedule(32, depth=2), Schedule(64, depth=5)]


def build(p: Program) -> None:
    is_interior = inside(x, p.sizes["w"]) & inside(y, p.sizes["h"]) & inside(z, p.sizes["d"])

    def advance(steps: int, field: Func) -> list[Expr]:
        a = hl.BoundaryConditions.repeat_edge(field)
        for step in range(steps):
            change = p.params["rate"] * (around(a, z) + a[x, y, z - 1] + a[x, y, z + 1] - 6 * a[x, y, z])
            value = hl.select(is_interior, hl.likely(a[x, y, z] + change), a[x, y, z])
            a = p.stage(value) if step < steps - 1 else p.inline(value)
        return [a[x, y, z]]

    p.outputs["field"] = p.repeat(p.sizes["steps"], advance, [p.input("field")])
