"""Gray-Scott reaction-diffusion by explicit Euler steps, on a grid that wraps around."""

import kernweld as kw
from kernweld import Array


@kw.kernel
def laplacian(field: Array, curvature: Array) -> None:
    y, x = kw.index()
    h, w = field.shape
    around = field[y, x - 1] + field[y, (x + 1) % w] + field[y - 1, x] + field[(y + 1) % h, x]
    curvature[y, x] = around - 4 * field[y, x]


@kw.jit
def run(
    u: Array, v: Array, diffusion_u: float, diffusion_v: float, feed: float, kill: float, dt: float, steps: int
) -> None:
    lap_u, lap_v = kw.empty_like(u), kw.empty_like(v)
    for _ in kw.repeat(steps):
        laplacian[u.shape](u, lap_u)
        laplacian[v.shape](v, lap_v)
        reaction = u * v * v
        u += dt * (diffusion_u * lap_u - reaction + feed * (1 - u))
        v += dt * (diffusion_v * lap_v + reaction - (feed + kill) * v)
