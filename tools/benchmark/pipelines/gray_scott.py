"""A pipeline wraps only its inputs, and computes its steps past the edges as far as the next one reads."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, around, x, y

AXES = [x, y]
SCHEDULES = [
    Schedule(128),
    Schedule(128, depth=5, has_fixed_bounds=False),
    Schedule(256, depth=10, has_fixed_bounds=False),
    Schedule(64, 512, depth=5),
]


def build(p: Program) -> None:
    dt, feed, kill = (p.params[name] for name in ("dt", "feed", "kill"))

    def advance(steps: int, *grids: Func) -> list[Expr]:
        fields = [hl.BoundaryConditions.repeat_image(f) for f in grids]
        if steps > 1:
            fields = p.stages_together(*(f[x, y] for f in fields))
        for step in range(steps):
            (u, v), (lap_u, lap_v) = (f[x, y] for f in fields), (around(f) - 4 * f[x, y] for f in fields)
            # Halide would otherwise fold `feed` into the factor of u, whose rounding adds up over the steps.
            values = [
                u + dt * (p.params["diffusion_u"] * lap_u - u * v * v + feed * hl.strict_float(1 - u)),
                v + dt * (p.params["diffusion_v"] * lap_v + u * v * v - (feed + kill) * v),
            ]
            fields = p.stages_together(*values) if step < steps - 1 else []
        return values

    u, v = p.repeat(p.sizes["steps"], advance, [p.input("u"), p.input("v")])
    p.outputs = {"u": [u], "v": [v]}
