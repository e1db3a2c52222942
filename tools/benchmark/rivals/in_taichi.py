"""Taichi, on fields. Each outermost loop of a kernel is one parallel launch.

A kernel has no annotation for its result, since Taichi would read `None` as a type.
"""

from typing import Any

import taichi as ti

from benchmark.library import CORES, Call
from benchmark.rivals import CX, CY, OPPOSITE, UNIT, WEIGHT

Field: Any = ti.template()

DESCRIPTION = f"Taichi {'.'.join(map(str, ti.__version__))}"
wait = ti.sync


def start(device: str) -> None:
    ti.init(getattr(ti, device), enable_fallback=False, offline_cache=False, cpu_max_num_threads=CORES)


def upload(array: Any) -> Any:
    field = ti.field(ti.f32 if array.dtype.kind == "f" else ti.u32, array.shape)
    field.from_numpy(array)
    return field


def overwrite(field: Any, contents: Any) -> None:
    field.from_numpy(contents)


def fetch(field: Any) -> Any:
    return field.to_numpy()


@ti.func
def laplacian(a: Field, y: int, x: int) -> float:
    h, w = ti.static(a.shape)
    return float(a[y, (x - 1) % w] + a[y, (x + 1) % w] + a[(y - 1) % h, x] + a[(y + 1) % h, x] - 4 * a[y, x])


@ti.kernel
def react(u: Field, v: Field, lap_u: Field, lap_v: Field, du: float, dv: float, feed: float, kill: float, dt: float):
    for y, x in u:
        lap_u[y, x] = laplacian(u, y, x)
    for y, x in v:
        lap_v[y, x] = laplacian(v, y, x)
    for y, x in u:
        a, b = u[y, x], v[y, x]
        u[y, x] = a + dt * (du * lap_u[y, x] - a * b * b + feed * (1 - a))
        v[y, x] = b + dt * (dv * lap_v[y, x] + a * b * b - (feed + kill) * b)


def gray_scott(
    u: Any, v: Any, diffusion_u: float, diffusion_v: float, feed: float, kill: float, dt: float, steps: int
) -> Call:
    lap_u, lap_v = ti.field(float, u.shape), ti.field(float, u.shape)

    def call() -> dict[str, Any]:
        for _ in range(steps):
            react(u, v, lap_u, lap_v, diffusion_u, diffusion_v, feed, kill, dt)
        return {}

    return call


@ti.kernel
def flow(f: Field, post: Field, solid: Field, rho: Field, ux: Field, uy: Field, omega: float, force: float):
    for y, x in rho:
        mass, momentum = 0.0, ti.Vector([0.0, 0.0])
        for q in ti.static(range(9)):
            mass += f[q, y, x]
            momentum += f[q, y, x] * ti.Vector([CX[q], CY[q]])
        rho[y, x], ux[y, x], uy[y, x] = mass, momentum.x / mass, momentum.y / mass
    for y, x in rho:
        u = ti.Vector([ux[y, x] + force / omega, uy[y, x]])
        for q in ti.static(range(9)):
            cu = CX[q] * u.x + CY[q] * u.y
            equilibrium = WEIGHT[q] * rho[y, x] * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * u.dot(u))
            post[q, y, x] = f[q, y, x] + omega * (equilibrium - f[q, y, x])
    for y, x in rho:
        if solid[y, x] != 0:
            for q in ti.static(range(9)):
                post[q, y, x] = f[OPPOSITE[q], y, x]
    for y, x in rho:
        for q in ti.static(range(9)):
            f[q, y, x] = post[q, (y - CY[q]) % rho.shape[0], (x - CX[q]) % rho.shape[1]]


def lbm(f: Any, solid: Any, omega: float, force: float, steps: int) -> Call:
    post = ti.field(float, f.shape)
    rho, ux, uy = (ti.field(float, solid.shape) for _ in range(3))

    def call() -> dict[str, Any]:
        for _ in range(steps):
            flow(f, post, solid, rho, ux, uy, omega, force)
        return {}

    return call


@ti.func
def around(a: Field, y: int, x: int) -> float:
    return float(a[y, x + 1] + a[y, x - 1] + a[y + 1, x] + a[y - 1, x])


@ti.kernel
def build_rhs(u: Field, v: Field, rhs: Field, dx: float, dt: float, density: float):
    for y, x in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        half = 0.5 / dx
        dudx, dudy = (u[y, x + 1] - u[y, x - 1]) * half, (u[y + 1, x] - u[y - 1, x]) * half
        dvdx, dvdy = (v[y, x + 1] - v[y, x - 1]) * half, (v[y + 1, x] - v[y - 1, x]) * half
        rhs[y, x] = density * ((dudx + dvdy) / dt - dudx * dudx - 2 * dudy * dvdx - dvdy * dvdy)


@ti.kernel
def jacobi(old: Field, p: Field, rhs: Field, dx: float):
    h, w = ti.static(p.shape)
    for y, x in p:
        old[y, x] = p[y, x]
    for y, x in ti.ndrange((1, h - 1), (1, w - 1)):
        p[y, x] = 0.25 * (around(old, y, x) - dx * dx * rhs[y, x])
    for y in range(h):
        p[y, 0], p[y, w - 1] = p[y, 1], p[y, w - 2]
    for x in range(w):
        p[0, x], p[h - 1, x] = p[1, x], 0


@ti.kernel
def advance(
    a: Field, old: Field, u: Field, v: Field, p: Field, up: int, dx: float, dt: float, density: float, nu: float
):
    for y, x in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        advection = (u[y, x] * (old[y, x] - old[y, x - 1]) + v[y, x] * (old[y, x] - old[y - 1, x])) / dx
        rise = p[y + up, x + 1 - up] - p[y - up, x - 1 + up]
        curvature = (around(old, y, x) - 4 * old[y, x]) / (dx * dx)
        a[y, x] = old[y, x] + dt * (nu * curvature - advection - rise / (2 * density * dx))


@ti.kernel
def velocity_walls(u: Field, v: Field, speed: float):
    h, w = ti.static(u.shape)
    for y in range(h):
        u[y, 0], v[y, 0], u[y, w - 1], v[y, w - 1] = 0, 0, 0, 0
    for x in range(w):
        u[0, x], v[0, x], u[h - 1, x], v[h - 1, x] = 0, 0, speed, 0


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
    rhs, u_old, v_old, p_old = (ti.field(float, p.shape) for _ in range(4))

    def call() -> dict[str, Any]:
        for _ in range(steps):
            build_rhs(u, v, rhs, dx, dt, density)
            for _ in range(passes):
                jacobi(p_old, p, rhs, dx)
            u_old.copy_from(u)
            v_old.copy_from(v)
            advance(u, u_old, u_old, v_old, p, 0, dx, dt, density, viscosity)
            advance(v, v_old, u_old, v_old, p, 1, dx, dt, density, viscosity)
            velocity_walls(u, v, lid_speed)
        return {}

    return call


@ti.kernel
def cluster(points: Field, centres: Field, labels: Field, sums: Field, counts: Field):
    for i in labels:
        nearest, least = 0, 3.0e38
        for c in range(centres.shape[0]):
            squared = 0.0
            for j in ti.static(range(centres.shape[1])):
                squared += (points[i, j] - centres[c, j]) ** 2
            if squared < least:
                nearest, least = c, squared
        labels[i] = nearest
    for i in labels:
        for j in ti.static(range(centres.shape[1])):
            sums[labels[i], j] += ti.round(points[i, j] * UNIT, int)
        counts[labels[i]] += 1
    for c, j in centres:
        if counts[c] > 0:
            centres[c, j] = sums[c, j] / (UNIT * counts[c])


def kmeans(points: Any, seeds: Any, steps: int) -> Call:
    centres, sums = ti.field(float, seeds.shape), ti.field(int, seeds.shape)
    labels, counts = ti.field(int, points.shape[0]), ti.field(int, seeds.shape[0])

    def call() -> dict[str, Any]:
        centres.copy_from(seeds)
        for _ in range(steps):
            sums.fill(0)
            counts.fill(0)
            cluster(points, centres, labels, sums, counts)
        return {"centres": centres}

    return call
