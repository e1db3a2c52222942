"""After one pass the pressure is even about three walls and odd about the lid, and further passes keep that symmetry.

So a pipeline reflects only its inputs.
"""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, around, clamped, inside, x, y

AXES = [x, y]
SCHEDULES = [
    Schedule(256, depth=4, has_fixed_bounds=False),
    Schedule(256, depth=8, has_fixed_bounds=False),
    Schedule(64, 512, depth=8),
]


def across(f: Func, dx: int, dy: int) -> Expr:
    return f[x + dx, y + dy] - f[x - dx, y - dy]


def build(p: Program) -> None:
    w, h = p.sizes["w"], p.sizes["h"]
    dx, dt, density, viscosity = (p.params[name] for name in ("dx", "dt", "density", "viscosity"))

    def build_rhs(*velocity: Func) -> list[Expr]:
        u, v = (clamped(f, w, h) for f in velocity)
        dudx, dudy, dvdx, dvdy = (across(f, i, j) / (2 * dx) for f in (u, v) for i, j in ((1, 0), (0, 1)))
        return [density * ((dudx + dvdy) / dt - dudx * dudx - 2 * dudy * dvdx - dvdy * dvdy)]

    def jacobi(pressure: Func, rhs: Func) -> Expr:
        return (around(pressure) - dx * dx * rhs[x, y]) / 4

    def reflected(f: Func) -> Expr:
        even = hl.BoundaryConditions.mirror_image(f, [(1, w - 2), (1, h - 2)])
        return hl.select(y < h - 1, 1, y == h - 1, 0, -1) * even[x, hl.select(y < h - 1, y, y - 1)]

    def first_pass(pressure: Func, rhs: Func) -> list[Expr]:
        return [reflected(p.inline(jacobi(pressure, rhs)))]

    def relax(passes: int, *grids: Func) -> list[Expr]:
        pressure, rhs = (p.stage(reflected(f)) for f in grids)
        for _ in range(passes - 1):
            pressure = p.stage(jacobi(pressure, rhs))
        return [jacobi(pressure, rhs)]

    def advance(*grids: Func) -> list[Expr]:
        u, v, pressure = (clamped(f, w, h) for f in grids)
        lid = hl.select(y == h - 1, p.params["lid_speed"], 0)
        values = []
        for a, gradient, edge in ((u, across(pressure, 1, 0), lid), (v, across(pressure, 0, 1), 0)):
            advection = (u[x, y] * (a[x, y] - a[x - 1, y]) + v[x, y] * (a[x, y] - a[x, y - 1])) / dx
            change = viscosity / (dx * dx) * (around(a) - 4 * a[x, y]) - advection - gradient / (2 * density * dx)
            values.append(hl.select(inside(x, w) & inside(y, h), hl.likely(a[x, y] + dt * change), edge))
        return values

    u, v, pressure = map(p.input, "uvp")
    for step in range(p.sizes["steps"]):
        (rhs,) = p.call(build_rhs, u, v)
        if step == 0:
            (pressure,) = p.call(first_pass, pressure, rhs)
        (pressure,) = p.repeat(p.sizes["passes"] - (step == 0), relax, [pressure], rhs)
        u, v = p.call(advance, u, v, pressure)
    p.outputs = {"u": [u], "v": [v], "p": [pressure]}
