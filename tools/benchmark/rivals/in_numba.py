"""Numba on the CPU, with `prange` and `fastmath`. Constants are `float32`, since Python's would widen the rest."""

from typing import Any

import numba
import numpy as np
from numba import prange

from benchmark import rivals
from benchmark.library import Call

Array = Any

DESCRIPTION = f"Numba {numba.__version__}"
CX, CY, OPPOSITE = np.array(rivals.CX), np.array(rivals.CY), np.array(rivals.OPPOSITE)
WEIGHT, UNIT = np.array(rivals.WEIGHT, np.float32), np.float32(rivals.UNIT)

f32 = np.float32
parallel = numba.njit(parallel=True, fastmath=True)
upload = fetch = np.array
overwrite = np.copyto


def start(device: str) -> None:
    """It needs no setting up."""


def wait() -> None:
    """Its calls return when they are done."""


@parallel
def laplacian(a: Array, out: Array) -> None:
    h, w = a.shape
    for y in prange(h):
        row, up, down = a[y], a[(y + h - 1) % h], a[(y + 1) % h]
        # The edges are apart, so that this loop is vectorized.
        for x in range(1, w - 1):
            out[y, x] = row[x - 1] + row[x + 1] + up[x] + down[x] - f32(4) * row[x]
        for x in (0, w - 1):
            out[y, x] = row[x - 1] + row[(x + 1) % w] + up[x] + down[x] - f32(4) * row[x]


@parallel
def react(u: Array, v: Array, lap_u: Array, lap_v: Array, du: f32, dv: f32, feed: f32, kill: f32, dt: f32) -> None:
    for y in prange(u.shape[0]):
        for x in range(u.shape[1]):
            a, b = u[y, x], v[y, x]
            u[y, x] = a + dt * (du * lap_u[y, x] - a * b * b + feed * (f32(1) - a))
            v[y, x] = b + dt * (dv * lap_v[y, x] + a * b * b - (feed + kill) * b)


def gray_scott(
    u: Array, v: Array, diffusion_u: float, diffusion_v: float, feed: float, kill: float, dt: float, steps: int
) -> Call:
    lap_u, lap_v, params = np.empty_like(u), np.empty_like(v), [*map(f32, (diffusion_u, diffusion_v, feed, kill, dt))]

    def call() -> dict[str, Any]:
        for _ in range(steps):
            laplacian(u, lap_u)
            laplacian(v, lap_v)
            react(u, v, lap_u, lap_v, *params)
        return {}

    return call


@parallel
def flow(f: Array, post: Array, solid: Array, rho: Array, ux: Array, uy: Array, omega: f32, force: f32) -> None:
    h, w = solid.shape
    for y in prange(h):
        for x in range(w):
            mass = along_x = along_y = f32(0)
            for q in range(9):
                mass += f[q, y, x]
                along_x += f[q, y, x] * f32(CX[q])
                along_y += f[q, y, x] * f32(CY[q])
            rho[y, x], ux[y, x], uy[y, x] = mass, along_x / mass, along_y / mass
    for y in prange(h):
        for q in range(9):
            for x in range(w):
                a, b = ux[y, x] + force / omega, uy[y, x]
                cu = f32(CX[q]) * a + f32(CY[q]) * b
                shape = f32(1) + f32(3) * cu + f32(4.5) * cu * cu - f32(1.5) * (a * a + b * b)
                post[q, y, x] = f[q, y, x] + omega * (WEIGHT[q] * rho[y, x] * shape - f[q, y, x])
    for y in prange(h):
        for x in range(w):
            if solid[y, x]:
                for q in range(9):
                    post[q, y, x] = f[OPPOSITE[q], y, x]
    for y in prange(h):
        for q in range(9):
            row = post[q, (np.int64(y) - CY[q]) % h]
            for x in range(1, w - 1):
                f[q, y, x] = row[x - CX[q]]
            f[q, y, 0], f[q, y, w - 1] = row[-CX[q]], row[(w - 1 - CX[q]) % w]


def lbm(f: Array, solid: Array, omega: float, force: float, steps: int) -> Call:
    post, (rho, ux, uy) = np.empty_like(f), np.empty((3, *solid.shape), f32)

    def call() -> dict[str, Any]:
        for _ in range(steps):
            flow(f, post, solid, rho, ux, uy, f32(omega), f32(force))
        return {}

    return call


@numba.njit(inline="always")
def around(a: Array, y: int, x: int) -> Any:
    return a[y, x + 1] + a[y, x - 1] + a[y + 1, x] + a[y - 1, x]


@parallel
def copy(to: Array, source: Array) -> None:
    for y in prange(to.shape[0]):
        for x in range(to.shape[1]):
            to[y, x] = source[y, x]


@parallel
def build_rhs(u: Array, v: Array, rhs: Array, dx: f32, dt: f32, density: f32) -> None:
    half = f32(0.5) / dx
    for y in prange(1, u.shape[0] - 1):
        for x in range(1, u.shape[1] - 1):
            dudx, dudy = (u[y, x + 1] - u[y, x - 1]) * half, (u[y + 1, x] - u[y - 1, x]) * half
            dvdx, dvdy = (v[y, x + 1] - v[y, x - 1]) * half, (v[y + 1, x] - v[y - 1, x]) * half
            rhs[y, x] = density * ((dudx + dvdy) / dt - dudx * dudx - f32(2) * dudy * dvdx - dvdy * dvdy)


@parallel
def jacobi(old: Array, p: Array, rhs: Array, dx: f32) -> None:
    for y in prange(1, p.shape[0] - 1):
        for x in range(1, p.shape[1] - 1):
            p[y, x] = f32(0.25) * (around(old, y, x) - dx * dx * rhs[y, x])


@parallel
def advance(
    a: Array, old: Array, u: Array, v: Array, p: Array, up: bool, dx: f32, dt: f32, density: f32, nu: f32
) -> None:
    for y in prange(1, u.shape[0] - 1):
        for x in range(1, u.shape[1] - 1):
            advection = (u[y, x] * (old[y, x] - old[y, x - 1]) + v[y, x] * (old[y, x] - old[y - 1, x])) / dx
            rise = p[y + 1, x] - p[y - 1, x] if up else p[y, x + 1] - p[y, x - 1]
            curvature = (around(old, y, x) - f32(4) * old[y, x]) / (dx * dx)
            a[y, x] = old[y, x] + dt * (nu * curvature - advection - rise / (f32(2) * density * dx))


def cavity(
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
) -> Call:
    rhs, u_old, v_old, p_old = (np.empty_like(p) for _ in range(4))
    params = [*map(f32, (dx, dt, density, viscosity))]

    def call() -> dict[str, Any]:
        for _ in range(steps):
            build_rhs(u, v, rhs, *params[:3])
            for _ in range(passes):
                copy(p_old, p)
                jacobi(p_old, p, rhs, params[0])
                p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
                p[0], p[-1] = p[1], 0
            copy(u_old, u)
            copy(v_old, v)
            advance(u, u_old, u_old, v_old, p, False, *params)
            advance(v, v_old, u_old, v_old, p, True, *params)
            u[:, 0] = v[:, 0] = u[:, -1] = v[:, -1] = u[0] = v[0] = v[-1] = 0
            u[-1] = lid_speed
        return {}

    return call


@parallel
def assign(points: Array, centres: Array, labels: Array) -> None:
    for i in prange(len(points)):
        nearest, least = 0, f32(3.0e38)
        for c in range(len(centres)):
            squared = f32(0)
            for j in range(centres.shape[1]):
                squared += (points[i, j] - centres[c, j]) ** 2
            if squared < least:
                nearest, least = c, squared
        labels[i] = nearest


@numba.njit(fastmath=True)
def move_centres(points: Array, labels: Array, centres: Array) -> None:
    """On one thread, since Numba has no atomics for the CPU."""
    sums, counts = np.zeros(centres.shape, np.int32), np.zeros(len(centres), np.int32)
    for i, c in enumerate(labels):
        for j in range(centres.shape[1]):
            sums[c, j] += np.int32(np.rint(points[i, j] * UNIT))
        counts[c] += 1
    for c in np.flatnonzero(counts):
        centres[c] = sums[c] / (UNIT * counts[c])


def kmeans(points: Array, seeds: Array, steps: int) -> Call:
    labels = np.empty(len(points), np.int32)

    def call() -> dict[str, Any]:
        centres = seeds.copy()
        for _ in range(steps):
            assign(points, centres, labels)
            move_centres(points, labels, centres)
        return {"centres": centres}

    return call
