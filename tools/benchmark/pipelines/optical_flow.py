"""One cell past an edge, clamping is mirroring. Steps keep that symmetry, so a pipeline mirrors only its inputs."""

import halide as hl

from benchmark.halide_program import Expr, Func, Program, Schedule, around, clamped, x, y

AXES = [x, y]
SCHEDULES = [
    Schedule(128, depth=2, has_fixed_bounds=False),
    Schedule(256, depth=5, has_fixed_bounds=False),
    Schedule(64, 512, depth=5),
]


def build(p: Program) -> None:
    w, h = p.sizes["w"], p.sizes["h"]
    taps = [(k - 2, hl.f32(weight)) for k, weight in enumerate(p.reference.BINOMIAL)]

    def blur(frame: Func) -> Func:
        padded = clamped(frame, w, h)
        across = p.stage(sum(weight * padded[x + k, y] for k, weight in taps))
        return clamped(p.stage(sum(weight * across[x, y + k] for k, weight in taps)), w, h)

    def start(first: Func, second: Func) -> list[Expr]:
        a, b = blur(first), blur(second)
        both, change = p.inline(a[x, y] + b[x, y]), p.inline(b[x, y] - a[x, y])
        ix = sum(both[x + 1, y + k] - both[x, y + k] for k in (0, 1))
        iy = sum(both[x + k, y + 1] - both[x + k, y] for k in (0, 1))
        it = sum(change[x + i, y + j] for j in (0, 1) for i in (0, 1))
        return [hl.f32(0), hl.f32(0), ix / 4, iy / 4, it / 4]

    def advance(steps: int, *grids: Func) -> list[Expr]:
        *flow, ix, iy, it = map(hl.BoundaryConditions.mirror_image, grids)
        flow = p.stages_together(*(f[x, y] for f in flow))
        ix, iy, it = (f[x, y] for f in p.stages_together(ix[x, y], iy[x, y], it[x, y]))
        for step in range(steps):
            u, v = (around(f) / 6 + sum(f[x + i, y + j] for j in (-1, 1) for i in (-1, 1)) / 12 for f in flow)
            excess = (ix * u + iy * v + it) / (p.params["alpha"] * p.params["alpha"] + ix * ix + iy * iy)
            values = [u - ix * excess, v - iy * excess]
            flow = p.stages_together(*values) if step < steps - 1 else []
        return values

    u, v, *derivatives = p.call(start, p.input("first"), p.input("second"))
    u, v = p.repeat(p.sizes["steps"], advance, [u, v], *derivatives)
    p.outputs = {"u": [u], "v": [v]}
