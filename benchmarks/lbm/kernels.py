"""D2Q9 lattice Boltzmann with BGK collisions: flow past obstacles, on a grid that wraps around."""

import kernweld as kw
from kernweld import Array

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4


@kw.kernel
def macroscopic(f: Array, rho: Array, ux: Array, uy: Array) -> None:
    y, x = kw.index()
    rho[y, x] = mass = sum(f[q, y, x] for q in range(9))
    ux[y, x] = sum(f[q, y, x] * CX[q] for q in range(9)) / mass
    uy[y, x] = sum(f[q, y, x] * CY[q] for q in range(9)) / mass


@kw.kernel
def collide(f: Array, post: Array, rho: Array, ux: Array, uy: Array, omega: float, force: float) -> None:
    y, x = kw.index()
    u = kw.vec(ux[y, x] + force / omega, uy[y, x])
    for q in range(9):
        cu = CX[q] * u.x + CY[q] * u.y
        equilibrium = WEIGHT[q] * rho[y, x] * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (u @ u))
        post[q, y, x] = f[q, y, x] + omega * (equilibrium - f[q, y, x])


@kw.kernel
def bounce_back(f: Array, post: Array, solid: Array) -> None:
    """In an obstacle, each population turns around instead of colliding."""
    y, x = kw.index()
    if solid[y, x]:
        for q in range(9):
            post[q, y, x] = f[OPPOSITE[q], y, x]


@kw.kernel
def stream(post: Array, f: Array) -> None:
    """Each cell pulls its populations from upstream."""
    y, x = kw.index()
    _, h, w = f.shape
    for q in range(9):
        f[q, y, x] = post[q, (y - CY[q]) % h, (x - CX[q]) % w]


@kw.jit
def run(f: Array, solid: Array, omega: float, force: float, steps: int) -> None:
    grid, post = solid.shape, kw.empty_like(f)
    rho, ux, uy = (kw.empty(grid, f.dtype) for _ in range(3))
    for _ in kw.repeat(steps):
        macroscopic[grid](f, rho, ux, uy)
        collide[grid](f, post, rho, ux, uy, omega, force)
        bounce_back[grid](f, post, solid)
        stream[grid](post, f)
