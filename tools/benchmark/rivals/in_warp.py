"""Warp, with no backward pass. On CUDA each whole run is captured in a graph."""

from typing import Any

import numpy as np
import warp as wp

from benchmark import rivals
from benchmark.library import Call

Grid: Any = wp.array2d(dtype=float)
Planes: Any = wp.array3d(dtype=float)
Integers: Any = wp.array(dtype=int)
IntegerGrid: Any = wp.array2d(dtype=int)
Mask: Any = wp.array2d(dtype=wp.uint32)

wp.config.enable_backward = False
wp.set_module_options({"enable_backward": False})
DESCRIPTION = f"Warp {wp.__version__}"
CX, CY, OPPOSITE = (wp.constant(wp.types.vector(9, int)(*it)) for it in (rivals.CX, rivals.CY, rivals.OPPOSITE))
WEIGHT, UNIT = wp.constant(wp.types.vector(9, float)(*rivals.WEIGHT)), wp.constant(rivals.UNIT)

start, wait = wp.set_device, wp.synchronize


def upload(array: Any) -> Any:
    return wp.array(array)


def overwrite(array: Any, contents: Any) -> None:
    array.assign(contents)


def fetch(array: Any) -> Any:
    return np.array(array.numpy())


def replayed(call: Call) -> Call:
    if not wp.get_device().is_cuda:
        return call
    with wp.ScopedCapture() as capture:
        results = call()
    return lambda: wp.capture_launch(capture.graph) or results


@wp.kernel
def laplacian(a: Grid, out: Grid) -> None:
    y, x = wp.tid()
    h, w = a.shape[0], a.shape[1]
    out[y, x] = a[y, (x + w - 1) % w] + a[y, (x + 1) % w] + a[(y + h - 1) % h, x] + a[(y + 1) % h, x] - 4.0 * a[y, x]


@wp.kernel
def react(
    u: Grid, v: Grid, lap_u: Grid, lap_v: Grid, du: float, dv: float, feed: float, kill: float, dt: float
) -> None:
    y, x = wp.tid()
    a = u[y, x]
    b = v[y, x]
    u[y, x] = a + dt * (du * lap_u[y, x] - a * b * b + feed * (1.0 - a))
    v[y, x] = b + dt * (dv * lap_v[y, x] + a * b * b - (feed + kill) * b)


def gray_scott(
    u: Any, v: Any, diffusion_u: float, diffusion_v: float, feed: float, kill: float, dt: float, steps: int
) -> Call:
    lap_u, lap_v = wp.empty_like(u), wp.empty_like(v)

    def call() -> dict[str, Any]:
        for _ in range(steps):
            wp.launch(laplacian, u.shape, [u, lap_u])
            wp.launch(laplacian, u.shape, [v, lap_v])
            wp.launch(react, u.shape, [u, v, lap_u, lap_v, diffusion_u, diffusion_v, feed, kill, dt])
        return {}

    return replayed(call)


@wp.kernel
def macroscopic(f: Planes, rho: Grid, ux: Grid, uy: Grid) -> None:
    y, x = wp.tid()
    mass, momentum = 0.0, wp.vec2()
    for q in range(9):
        mass += f[q, y, x]
        momentum += f[q, y, x] * wp.vec2(float(CX[q]), float(CY[q]))
    rho[y, x] = mass
    ux[y, x] = momentum[0] / mass
    uy[y, x] = momentum[1] / mass


@wp.kernel
def collide(f: Planes, post: Planes, rho: Grid, ux: Grid, uy: Grid, omega: float, force: float) -> None:
    y, x = wp.tid()
    u = wp.vec2(ux[y, x] + force / omega, uy[y, x])
    for q in range(9):
        cu = float(CX[q]) * u[0] + float(CY[q]) * u[1]
        equilibrium = WEIGHT[q] * rho[y, x] * (1.0 + 3.0 * cu + 4.5 * cu * cu - 1.5 * wp.dot(u, u))
        post[q, y, x] = f[q, y, x] + omega * (equilibrium - f[q, y, x])


@wp.kernel
def bounce_back(f: Planes, post: Planes, solid: Mask) -> None:
    y, x = wp.tid()
    if solid[y, x] != 0:
        for q in range(9):
            post[q, y, x] = f[OPPOSITE[q], y, x]


@wp.kernel
def stream(post: Planes, f: Planes) -> None:
    y, x = wp.tid()
    h, w = f.shape[1], f.shape[2]
    for q in range(9):
        f[q, y, x] = post[q, (y + h - CY[q]) % h, (x + w - CX[q]) % w]


def lbm(f: Any, solid: Any, omega: float, force: float, steps: int) -> Call:
    grid, post = solid.shape, wp.empty_like(f)
    rho, ux, uy = (wp.empty(grid, float) for _ in range(3))

    def call() -> dict[str, Any]:
        for _ in range(steps):
            wp.launch(macroscopic, grid, [f, rho, ux, uy])
            wp.launch(collide, grid, [f, post, rho, ux, uy, omega, force])
            wp.launch(bounce_back, grid, [f, post, solid])
            wp.launch(stream, grid, [post, f])
        return {}

    return replayed(call)


@wp.func
def around(a: Grid, y: int, x: int) -> float:
    return float(a[y, x + 1] + a[y, x - 1] + a[y + 1, x] + a[y - 1, x])


@wp.kernel
def build_rhs(u: Grid, v: Grid, rhs: Grid, dx: float, dt: float, density: float) -> None:
    i, j = wp.tid()
    y, x, half = i + 1, j + 1, 0.5 / dx
    dudx, dudy = (u[y, x + 1] - u[y, x - 1]) * half, (u[y + 1, x] - u[y - 1, x]) * half
    dvdx, dvdy = (v[y, x + 1] - v[y, x - 1]) * half, (v[y + 1, x] - v[y - 1, x]) * half
    rhs[y, x] = density * ((dudx + dvdy) / dt - dudx * dudx - 2.0 * dudy * dvdx - dvdy * dvdy)


@wp.kernel
def jacobi(old: Grid, p: Grid, rhs: Grid, dx: float) -> None:
    i, j = wp.tid()
    p[i + 1, j + 1] = 0.25 * (around(old, i + 1, j + 1) - dx * dx * rhs[i + 1, j + 1])


@wp.kernel
def pressure_sides(p: Grid) -> None:
    y, w = wp.tid(), p.shape[1]
    p[y, 0] = p[y, 1]
    p[y, w - 1] = p[y, w - 2]


@wp.kernel
def pressure_floor_and_lid(p: Grid) -> None:
    x = wp.tid()
    p[0, x] = p[1, x]
    p[p.shape[0] - 1, x] = 0.0


@wp.kernel
def advance(
    a: Grid, old: Grid, u: Grid, v: Grid, p: Grid, up: int, dx: float, dt: float, density: float, nu: float
) -> None:
    i, j = wp.tid()
    y, x = i + 1, j + 1
    advection = (u[y, x] * (old[y, x] - old[y, x - 1]) + v[y, x] * (old[y, x] - old[y - 1, x])) / dx
    rise = p[y + up, x + 1 - up] - p[y - up, x - 1 + up]
    curvature = (around(old, y, x) - 4.0 * old[y, x]) / (dx * dx)
    a[y, x] = old[y, x] + dt * (nu * curvature - advection - rise / (2.0 * density * dx))


@wp.kernel
def velocity_sides(u: Grid, v: Grid) -> None:
    y, side = wp.tid()
    u[y, side * (u.shape[1] - 1)] = 0.0
    v[y, side * (u.shape[1] - 1)] = 0.0


@wp.kernel
def velocity_floor_and_lid(u: Grid, v: Grid, speed: float) -> None:
    side, x = wp.tid()
    u[side * (u.shape[0] - 1), x] = float(side) * speed
    v[side * (u.shape[0] - 1), x] = 0.0


def cavity(
    u: Any,
    v: Any,
    p: Any,
    dx: float,
    dt: float,
    density: float,
    viscosity: float,
    lid_speed: float,
    steps: int,
    passes: int,
) -> Call:
    h, w = p.shape
    rhs, u_old, v_old, p_old = (wp.empty_like(p) for _ in range(4))

    def call() -> dict[str, Any]:
        for _ in range(steps):
            wp.launch(build_rhs, (h - 2, w - 2), [u, v, rhs, dx, dt, density])
            for _ in range(passes):
                wp.copy(p_old, p)
                wp.launch(jacobi, (h - 2, w - 2), [p_old, p, rhs, dx])
                wp.launch(pressure_sides, h, [p])
                wp.launch(pressure_floor_and_lid, w, [p])
            wp.copy(u_old, u)
            wp.copy(v_old, v)
            for up, (a, old) in enumerate([(u, u_old), (v, v_old)]):
                wp.launch(advance, (h - 2, w - 2), [a, old, u_old, v_old, p, up, dx, dt, density, viscosity])
            wp.launch(velocity_sides, (h, 2), [u, v])
            wp.launch(velocity_floor_and_lid, (2, w), [u, v, lid_speed])
        return {}

    return replayed(call)


@wp.kernel
def assign(points: Grid, centres: Grid, labels: Integers) -> None:
    i = wp.tid()
    # Warp takes a bare literal for a constant.
    nearest, least = wp.int32(0), wp.float32(3.0e38)
    for c in range(centres.shape[0]):
        squared = wp.float32(0.0)
        for j in range(centres.shape[1]):
            difference = points[i, j] - centres[c, j]
            squared += difference * difference
        if squared < least:
            nearest = c
            least = squared
    labels[i] = nearest


@wp.kernel
def add_points(points: Grid, labels: Integers, sums: IntegerGrid, counts: Integers) -> None:
    i = wp.tid()
    for j in range(points.shape[1]):
        wp.atomic_add(sums, labels[i], j, int(wp.rint(points[i, j] * UNIT)))
    wp.atomic_add(counts, labels[i], 1)


@wp.kernel
def move_centres(sums: IntegerGrid, counts: Integers, centres: Grid) -> None:
    c, j = wp.tid()
    if counts[c] > 0:
        centres[c, j] = float(sums[c, j]) / (UNIT * float(counts[c]))


def kmeans(points: Any, seeds: Any, steps: int) -> Call:
    n, centres = len(points), wp.empty_like(seeds)
    labels, sums, counts = wp.empty(n, int), wp.empty(seeds.shape, int), wp.empty(len(seeds), int)

    def call() -> dict[str, Any]:
        wp.copy(centres, seeds)
        for _ in range(steps):
            sums.zero_()
            counts.zero_()
            wp.launch(assign, n, [points, centres, labels])
            wp.launch(add_points, n, [points, labels, sums, counts])
            wp.launch(move_centres, seeds.shape, [sums, counts, centres])
        return {"centres": centres}

    return replayed(call)
