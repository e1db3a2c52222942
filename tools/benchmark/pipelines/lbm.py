"""Each collision is a stage, and streaming is folded into the loads of what follows."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, x, y

AXES = [x, y]
SCHEDULES = [Schedule(128), Schedule(256, depth=2), Schedule(256, depth=3)]


def build(p: Program) -> None:
    lattice, omega = p.reference, p.params["omega"]

    def collide(f: list[Expr], is_solid: Expr) -> list[Expr]:
        rho = sum(f)
        ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / rho + p.params["force"] / omega
        uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / rho
        base = 1 - hl.f32(1.5) * (ux * ux + uy * uy)
        along = (hl.f32(0), ux, uy, -ux, -uy, ux + uy, uy - ux, -ux - uy, ux - uy)
        equilibria = [
            hl.f32(weight) * rho * (base + 3 * cu + hl.f32(4.5) * cu * cu)
            for weight, cu in zip(lattice.WEIGHT, along, strict=True)
        ]
        return [hl.select(is_solid, f[lattice.OPPOSITE[q]], f[q] + omega * (equilibria[q] - f[q])) for q in range(9)]

    def advance(steps: int, *grids: Func) -> list[Expr]:
        *f, solid = (hl.BoundaryConditions.repeat_image(grid)[x, y] for grid in grids)
        for _ in range(steps):
            post = p.stages_together(*collide(f, solid != 0))
            f = [post[q][x - lattice.CX[q], y - lattice.CY[q]] for q in range(9)]
        return f

    p.outputs["f"] = p.repeat(p.sizes["steps"], advance, [p.input("f", q) for q in range(9)], p.input("solid"))
