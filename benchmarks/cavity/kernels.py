"""Incompressible flow in a box whose lid (the last row) slides along x. Finite differences on one grid."""

from typing import Any

import kernweld as kw
from kernweld import Array


def is_interior(a: Array, y: int, x: int) -> bool:
    return 0 < y < a.shape[0] - 1 and 0 < x < a.shape[1] - 1


def around(a: Array, y: int, x: int) -> Any:
    return a[y, x + 1] + a[y, x - 1] + a[y + 1, x] + a[y - 1, x]


@kw.kernel
def build_rhs(u: Array, v: Array, rhs: Array, dx: float, dt: float, density: float) -> None:
    y, x = kw.index()
    if is_interior(u, y, x):
        half = 0.5 / dx
        dudx, dudy = (u[y, x + 1] - u[y, x - 1]) * half, (u[y + 1, x] - u[y - 1, x]) * half
        dvdx, dvdy = (v[y, x + 1] - v[y, x - 1]) * half, (v[y + 1, x] - v[y - 1, x]) * half
        rhs[y, x] = density * ((dudx + dvdy) / dt - dudx * dudx - 2 * dudy * dvdx - dvdy * dvdy)


@kw.kernel
def jacobi(old: Array, p: Array, rhs: Array, dx: float) -> None:
    y, x = kw.index()
    if is_interior(p, y, x):
        p[y, x] = 0.25 * (around(old, y, x) - dx * dx * rhs[y, x])


@kw.kernel
def advance(
    a: Array, old: Array, u: Array, v: Array, p: Array, axis: str, dx: float, dt: float, density: float, nu: float
) -> None:
    """One component of the velocity."""
    y, x = kw.index()
    if is_interior(a, y, x):
        advection = (u[y, x] * (old[y, x] - old[y, x - 1]) + v[y, x] * (old[y, x] - old[y - 1, x])) / dx
        rise = p[y, x + 1] - p[y, x - 1] if axis == "x" else p[y + 1, x] - p[y - 1, x]
        curvature = (around(old, y, x) - 4 * old[y, x]) / (dx * dx)
        a[y, x] = old[y, x] + dt * (nu * curvature - advection - rise / (2 * density * dx))


@kw.jit
def run(
    u: Array,
    v: Array,
    p: Array,
    dx: float,
    dt: float,
    density: float,
    viscosity: float,
    lid_speed: float,
    steps: int,
    passes: int,
) -> None:
    grid, rhs = p.shape, kw.empty_like(p)
    for _ in kw.repeat(steps):
        build_rhs[grid](u, v, rhs, dx, dt, density)
        for _ in kw.repeat(passes):
            jacobi[grid](p.copy(), p, rhs, dx)
            # No gradient through the walls and the floor, and zero at the lid.
            p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
            p[0], p[-1] = p[1], 0
        u_old, v_old = u.copy(), v.copy()
        advance[grid](u, u_old, u_old, v_old, p, "x", dx, dt, density, viscosity)
        advance[grid](v, v_old, u_old, v_old, p, "y", dx, dt, density, viscosity)
        u[:, 0] = v[:, 0] = u[:, -1] = v[:, -1] = u[0] = v[0] = v[-1] = 0
        u[-1] = lid_speed
