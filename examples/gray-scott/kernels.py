"""Gray-Scott reaction-diffusion by explicit Euler steps, on a grid that wraps around."""

import kernweld as kw
from kernweld import Array


@kw.kernel
def laplacian(field: Array, curvature: Array) -> None:
    y, x = kw.index()
    h, w = field.shape
    around = field[y, x - 1] + field[y, (x + 1) % w] + field[y - 1, x] + field[(y + 1) % h, x]
    curvature[y, x] = around - 4 * field[y, x]


@kw.kernel
def update_u(u: Array, v: Array, lap: Array, new: Array, diffusion: float, feed: float, dt: float) -> None:
    i = kw.index()
    new[i] = u[i] + dt * (diffusion * lap[i] - u[i] * v[i] * v[i] + feed * (1 - u[i]))


@kw.kernel
def update_v(u: Array, v: Array, lap: Array, new: Array, diffusion: float, loss: float, dt: float) -> None:
    i = kw.index()
    new[i] = v[i] + dt * (diffusion * lap[i] + u[i] * v[i] * v[i] - loss * v[i])


@kw.jit
def run(
    u: Array, v: Array, diffusion_u: float, diffusion_v: float, feed: float, kill: float, dt: float, steps: int
) -> None:
    lap_u, lap_v, next_u, next_v = (kw.empty_like(u) for _ in range(4))
    for _ in kw.repeat(steps):
        laplacian[u.shape](u, lap_u)
        laplacian[v.shape](v, lap_v)
        update_u[u.shape](u, v, lap_u, next_u, diffusion_u, feed, dt)
        update_v[v.shape](u, v, lap_v, next_v, diffusion_v, feed + kill, dt)
        u[...], v[...] = next_u, next_v
