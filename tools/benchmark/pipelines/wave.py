"""Steps keep the walls' mirror symmetry, so a pipeline mirrors only its inputs."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, around, x, y

AXES = [x, y]
SCHEDULES = [
    Schedule(256, depth=4, has_fixed_bounds=False),
    Schedule(256, depth=6, has_fixed_bounds=False),
    Schedule(64, 512, depth=6),
]


def build(p: Program) -> None:
    keep, courant = 1 - p.params["damping"], p.params["courant"]

    def advance(steps: int, *grids: Func) -> list[Expr]:
        previous, current = map(hl.BoundaryConditions.mirror_interior, grids)
        current = p.stage(current[x, y])
        for step in range(steps):
            corners = sum(current[x + i, y + j] for j in (-1, 1) for i in (-1, 1))
            laplacian = (4 * around(current) + corners - 20 * current[x, y]) / 6
            value = current[x, y] + keep * (current[x, y] - previous[x, y]) + courant * courant * laplacian
            previous, current = current, p.stage(value) if step < steps - 1 else p.inline(value)
        return [previous[x, y], current[x, y]]

    previous, current = p.repeat(p.sizes["steps"], advance, [p.input("previous"), p.input("current")])
    p.outputs = {"previous": [previous], "current": [current]}
