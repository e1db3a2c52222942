"""Numba on CUDA, on device arrays. Every constant is a `float32`, since Python's would widen the rest."""

import warnings
from typing import Any

import numba
import numpy as np
from numba import cuda

from benchmark import rivals
from benchmark.library import Call
from benchmark.rivals import CX, CY, OPPOSITE

Array = Any

DESCRIPTION = f"Numba {numba.__version__}"
WEIGHT, UNIT = tuple(map(np.float32, rivals.WEIGHT)), np.float32(rivals.UNIT)

f32 = np.float32
kernel, helper = cuda.jit(fastmath=True), cuda.jit(device=True)
upload, wait = cuda.to_device, cuda.synchronize


def start(device: str) -> None:
    warnings.filterwarnings("ignore", "Grid size")


def overwrite(array: Array, contents: Array) -> None:
    array.copy_to_device(contents)


def fetch(array: Array) -> Array:
    return array.copy_to_host()


def over(h: int, w: int) -> tuple[tuple[int, int], tuple[int, int]]:
    return (-(-w // 32), -(-h // 8)), (32, 8)


def along(n: int) -> tuple[int, int]:
    return -(-n // 256), 256


@kernel
def laplacian(a: Array, out: Array) -> None:
    (x, y), (h, w) = cuda.grid(2), a.shape
    if y < h and x < w:
        right, down = x + 1 if x + 1 < w else 0, y + 1 if y + 1 < h else 0
        out[y, x] = a[y, x - 1] + a[y, right] + a[y - 1, x] + a[down, x] - f32(4) * a[y, x]


@kernel
def react(u: Array, v: Array, lap_u: Array, lap_v: Array, du: f32, dv: f32, feed: f32, kill: f32, dt: f32) -> None:
    x, y = cuda.grid(2)
    if y < u.shape[0] and x < u.shape[1]:
        a, b = u[y, x], v[y, x]
        u[y, x] = a + dt * (du * lap_u[y, x] - a * b * b + feed * (f32(1) - a))
        v[y, x] = b + dt * (dv * lap_v[y, x] + a * b * b - (feed + kill) * b)


def gray_scott(
    u: Array, v: Array, diffusion_u: float, diffusion_v: float, feed: float, kill: float, dt: float, steps: int
) -> Call:
    lap_u, lap_v, grid = cuda.device_array_like(u), cuda.device_array_like(v), over(*u.shape)
    params = [*map(f32, (diffusion_u, diffusion_v, feed, kill, dt))]

    def call() -> dict[str, Any]:
        for _ in range(steps):
            laplacian[grid](u, lap_u)
            laplacian[grid](v, lap_v)
            react[grid](u, v, lap_u, lap_v, *params)
        return {}

    return call


@kernel
def macroscopic(f: Array, rho: Array, ux: Array, uy: Array) -> None:
    x, y = cuda.grid(2)
    if y < rho.shape[0] and x < rho.shape[1]:
        mass = along_x = along_y = f32(0)
        for q in range(9):
            mass += f[q, y, x]
            along_x += f[q, y, x] * f32(CX[q])
            along_y += f[q, y, x] * f32(CY[q])
        rho[y, x], ux[y, x], uy[y, x] = mass, along_x / mass, along_y / mass


@kernel
def collide(f: Array, post: Array, rho: Array, ux: Array, uy: Array, omega: f32, force: f32) -> None:
    x, y = cuda.grid(2)
    if y < rho.shape[0] and x < rho.shape[1]:
        a, b, mass = ux[y, x] + force / omega, uy[y, x], rho[y, x]
        for q in range(9):
            cu = f32(CX[q]) * a + f32(CY[q]) * b
            shape = f32(1) + f32(3) * cu + f32(4.5) * cu * cu - f32(1.5) * (a * a + b * b)
            post[q, y, x] = f[q, y, x] + omega * (WEIGHT[q] * mass * shape - f[q, y, x])


@kernel
def bounce_back(f: Array, post: Array, solid: Array) -> None:
    x, y = cuda.grid(2)
    if y < solid.shape[0] and x < solid.shape[1] and solid[y, x]:
        for q in range(9):
            post[q, y, x] = f[OPPOSITE[q], y, x]


@kernel
def stream(post: Array, f: Array) -> None:
    (x, y), (_, h, w) = cuda.grid(2), f.shape
    if y < h and x < w:
        for q in range(9):
            row, column = y - CY[q], x - CX[q]
            f[q, y, x] = post[q, row if row < h else 0, column if column < w else 0]


def lbm(f: Array, solid: Array, omega: float, force: float, steps: int) -> Call:
    post, grid = cuda.device_array_like(f), over(*solid.shape)
    rho, ux, uy = (cuda.device_array(solid.shape, f32) for _ in range(3))

    def call() -> dict[str, Any]:
        for _ in range(steps):
            macroscopic[grid](f, rho, ux, uy)
            collide[grid](f, post, rho, ux, uy, f32(omega), f32(force))
            bounce_back[grid](f, post, solid)
            stream[grid](post, f)
        return {}

    return call


@helper
def is_interior(a: Array, y: int, x: int) -> Any:
    return 0 < y < a.shape[0] - 1 and 0 < x < a.shape[1] - 1


@helper
def around(a: Array, y: int, x: int) -> Any:
    return a[y, x + 1] + a[y, x - 1] + a[y + 1, x] + a[y - 1, x]


@kernel
def build_rhs(u: Array, v: Array, rhs: Array, dx: f32, dt: f32, density: f32) -> None:
    x, y = cuda.grid(2)
    if is_interior(u, y, x):
        half = f32(0.5) / dx
        dudx, dudy = (u[y, x + 1] - u[y, x - 1]) * half, (u[y + 1, x] - u[y - 1, x]) * half
        dvdx, dvdy = (v[y, x + 1] - v[y, x - 1]) * half, (v[y + 1, x] - v[y - 1, x]) * half
        rhs[y, x] = density * ((dudx + dvdy) / dt - dudx * dudx - f32(2) * dudy * dvdx - dvdy * dvdy)


@kernel
def jacobi(old: Array, p: Array, rhs: Array, dx: f32) -> None:
    x, y = cuda.grid(2)
    if is_interior(p, y, x):
        p[y, x] = f32(0.25) * (around(old, y, x) - dx * dx * rhs[y, x])


@kernel
def pressure_sides(p: Array) -> None:
    y = cuda.grid(1)
    if y < p.shape[0]:
        p[y, 0], p[y, -1] = p[y, 1], p[y, -2]


@kernel
def pressure_floor_and_lid(p: Array) -> None:
    x = cuda.grid(1)
    if x < p.shape[1]:
        p[0, x], p[-1, x] = p[1, x], 0


@kernel
def advance(
    a: Array, old: Array, u: Array, v: Array, p: Array, up: bool, dx: f32, dt: f32, density: f32, nu: f32
) -> None:
    x, y = cuda.grid(2)
    if is_interior(a, y, x):
        advection = (u[y, x] * (old[y, x] - old[y, x - 1]) + v[y, x] * (old[y, x] - old[y - 1, x])) / dx
        rise = p[y + 1, x] - p[y - 1, x] if up else p[y, x + 1] - p[y, x - 1]
        curvature = (around(old, y, x) - f32(4) * old[y, x]) / (dx * dx)
        a[y, x] = old[y, x] + dt * (nu * curvature - advection - rise / (f32(2) * density * dx))


@kernel
def velocity_sides(u: Array, v: Array) -> None:
    y = cuda.grid(1)
    if y < u.shape[0]:
        u[y, 0] = v[y, 0] = u[y, -1] = v[y, -1] = 0


@kernel
def velocity_floor_and_lid(u: Array, v: Array, speed: f32) -> None:
    x = cuda.grid(1)
    if x < u.shape[1]:
        u[0, x], v[0, x], u[-1, x], v[-1, x] = 0, 0, speed, 0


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
    (h, w), grid, params = p.shape, over(*p.shape), [*map(f32, (dx, dt, density, viscosity))]
    rhs, u_old, v_old, p_old = (cuda.device_array_like(p) for _ in range(4))

    def call() -> dict[str, Any]:
        for _ in range(steps):
            build_rhs[grid](u, v, rhs, *params[:3])
            for _ in range(passes):
                p_old.copy_to_device(p)
                jacobi[grid](p_old, p, rhs, params[0])
                pressure_sides[along(h)](p)
                pressure_floor_and_lid[along(w)](p)
            u_old.copy_to_device(u)
            v_old.copy_to_device(v)
            advance[grid](u, u_old, u_old, v_old, p, False, *params)
            advance[grid](v, v_old, u_old, v_old, p, True, *params)
            velocity_sides[along(h)](u, v)
            velocity_floor_and_lid[along(w)](u, v, f32(lid_speed))
        return {}

    return call


@kernel
def assign(points: Array, centres: Array, labels: Array) -> None:
    i = cuda.grid(1)
    if i < len(points):
        nearest, least = 0, f32(3.0e38)
        for c in range(len(centres)):
            squared = f32(0)
            for j in range(centres.shape[1]):
                difference = points[i, j] - centres[c, j]
                squared += difference * difference
            if squared < least:
                nearest, least = c, squared
        labels[i] = nearest


@kernel
def add_points(points: Array, labels: Array, sums: Array, counts: Array) -> None:
    i = cuda.grid(1)
    if i < len(points):
        for j in range(points.shape[1]):
            cuda.atomic.add(sums, (labels[i], j), round(points[i, j] * UNIT))
        cuda.atomic.add(counts, labels[i], 1)


@kernel
def move_centres(sums: Array, counts: Array, centres: Array) -> None:
    j, c = cuda.grid(2)
    if c < centres.shape[0] and j < centres.shape[1] and counts[c] > 0:
        centres[c, j] = f32(sums[c, j]) / (UNIT * f32(counts[c]))


def kmeans(points: Array, seeds: Array, steps: int) -> Call:
    n, centres = len(points), cuda.device_array_like(seeds)
    zeros = np.zeros(seeds.shape, np.int32), np.zeros(len(seeds), np.int32)
    labels, (sums, counts) = cuda.device_array(n, np.int32), map(upload, zeros)

    def call() -> dict[str, Any]:
        centres.copy_to_device(seeds)
        for _ in range(steps):
            sums.copy_to_device(zeros[0])
            counts.copy_to_device(zeros[1])
            assign[along(n)](points, centres, labels)
            add_points[along(n)](points, labels, sums, counts)
            move_centres[over(*seeds.shape)](sums, counts, centres)
        return {"centres": centres}

    return call
