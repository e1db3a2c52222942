"""The language of kernels. Most tests compare a function in a kernel with Python running it."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import kernweld as kw

N = 24
RNG = np.random.default_rng(0)
FLOATS = RNG.uniform(-4, 4, N).astype(np.float32)
INTEGERS = RNG.integers(-50, 50, N).astype(np.int32)
MATRICES = RNG.uniform(-1, 1, (N, 3, 3)) + 3 * np.eye(3)


@pytest.fixture
def agrees(device):
    """Checks that `function(i, *arguments)` gives the same tuple of numbers in a kernel as in Python."""

    def check(function, *arguments, dtype=np.float64, tolerance=0.0):
        with np.errstate(all="ignore"):
            expected = np.array([function(i, *arguments) for i in range(N)], dtype)
        found = np.zeros_like(expected)

        @kw.kernel(device=device)
        def each(out, *arguments):
            i = kw.index()
            out[i] = function(i, *arguments)

        each[N](found, *arguments)
        if tolerance:
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(found, expected)

    return check


def test_loops_and_their_exits(agrees):
    def row(i, a):
        steps, n = 0, i + 1
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        for divisor in range(2, i):
            if i % divisor == 0:
                break
        else:
            divisor = -1
        total = 0
        for k, (x, y) in enumerate(zip(a, reversed(a), strict=True), 1):
            if x < 0:
                continue
            total += k * x - y
        while True:
            if (i := i // 2) < 3:
                break
        return steps, divisor, total, i, k

    agrees(row, INTEGERS)


def test_a_name_that_a_loop_binds_first(agrees):
    def row(i, a):
        for k in range(i + 1):
            if k == 0:
                total = 0
            total += a[k]
        for k in range(3):
            last = a[k] + i
            if last > 1000:
                break
        else:
            if i > 5:
                seen = last
            else:
                seen = -last
        return total, seen

    agrees(row, INTEGERS)


def test_helpers_lambdas_and_closures(agrees):
    def first_above(a, limit, start=0):
        for k in range(start, len(a)):
            if a[k] > limit:
                return k, a[k]
        return -1, 0

    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    def note(items, value):
        items[0] = value
        if value > 3:
            return
        items[1] = -value

    def keep(items, value):
        items[0] = value + 1
        if value > 3:
            return 1
        return 2

    class Scaled:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, x):
            return self.factor * x if x > 0 else 0

    triple, from_five = Scaled(3), functools.partial(first_above, start=5)

    def row(i, a):
        def shifted(x, *, by=2):
            return x + by + i

        noted, kept = [0, 0], [0]
        note(noted, i)
        own = keep(kept, i)
        twice, both = lambda f, x: f(f(x)), lambda x: twice(lambda y: y + x, 1) + twice(lambda y: math.floor(y / 2), x)
        found = (*first_above(a, 3 * i), *from_five(a, i))
        return *found, power(i, 3), twice(shifted, 1), both(i), shifted(1, by=i), triple(a[i]), *noted, *kept, own

    agrees(row, INTEGERS)


def test_arrays_and_lists_that_a_loop_rebinds(agrees):
    def shrinks(v):
        v[0] -= 1
        return v[0] > 0

    def row(i):
        v = np.array([i, 1.0])
        while shrinks(v):
            v = v * (0.5, 2)
        old, new = np.ones(2), np.zeros(2)
        for _ in range(i):
            new[0], new[1] = old[1], old[0] + old[1]
            old, new = new, old
        table = [[0] * 2 for _ in range(2)]
        for y in range(2):
            for x in range(2):
                table[y][x] += i * y + x
        return *v, *old, *new, *table[0], *table[1]

    agrees(row)


class Sphere(NamedTuple):
    centre: tuple[float, float]
    radius: float

    def has(self, x, y):
        return math.hypot(x - self.centre[0], y - self.centre[1]) < self.radius

    @property
    def height(self):
        return math.fabs(self.radius) if self.radius else 0.0

    def __mul__(self, factor):
        return Sphere(self.centre, self.radius * factor) if factor > 0 else self


@dataclass
class Hit:
    distance: float
    number: int
    label: str = "hit"


SPHERES = (Sphere((0.0, 0.0), 2.5), Sphere((9.0, 1.0), 4.0), Sphere((15.0, 0.0), 3.0))


def test_tuples_named_tuples_dataclasses_and_dicts(agrees):
    def row(i, a, given):
        nearest, best = Hit(100.0, -1), given
        for k in range(len(SPHERES)):
            sphere = SPHERES[k]
            if sphere.has(i, 0):
                nearest, best = Hit(sphere.radius, k), sphere._replace(radius=i)
        first, *rest = a[i], i, 2
        pair = (None, i) if i % 2 else (None, -i)
        table = {"a": i} if i > 4 else {"a": 7}
        same = (i % 2, i % 3) == (0, 0)
        return (
            nearest.distance,
            nearest.number,
            (best * (i % 3)).height,
            *best.centre,
            first,
            *rest,
            pair[1],
            table["a"],
            same,
        )

    agrees(row, INTEGERS, Sphere((1.0, 2.0), 3.0))


def test_lists_and_local_arrays(agrees):
    def row(i, a):
        window = [a[(i + k) % N] for k in range(5)]
        for end in range(4, 0, -1):
            for k in range(end):
                if window[k] > window[k + 1]:
                    window[k], window[k + 1] = window[k + 1], window[k]
        squares = []
        for k in range(3):
            squares.append((i + k) ** 2)
        alias = squares
        squares += [i]
        counts = [0] * 4
        for x in a[:10]:
            counts[(x + i) % 4] += 1
        stack, depth = np.zeros(200, np.int32), 0
        while depth < i:
            stack[depth] = stack[depth - 1] + depth
            depth += 1
        return *window, *alias, *counts, counts == [2, 3, 2, 3], sum(counts), max(window), stack[i // 2], stack[-1]

    agrees(row, INTEGERS)


def test_a_loop_sees_what_it_stores_to_its_list(agrees):
    def row(i):
        items, queue = [i, 1, 1], [1]
        for k, x in enumerate(items):
            if k < 2:
                items[k + 1] = x + i
        for x in queue:
            if len(queue) < 3:
                queue.append(x + i)
        return *items, *queue

    agrees(row)


def test_an_array_with_no_axis_is_a_number(agrees):
    def row(i, total, count):
        if i > count:
            total = 0.5
        for _ in range(count):
            count = count * 2 + i
        return total, count

    agrees(row, np.array(2.0), np.array(3))


WEIGHTS = np.array([[1, 2, 1], [2, 4, 2], [1, 2, 1]], np.float32) / 16
OFFSETS = ((0, 1), (1, 0), (-1, -1))
LARGE = np.arange(5000, dtype=np.int32) ** 2
NAMED = {0: 5, 1: 7}


def test_constants_of_enclosing_scopes(agrees):
    gain = 3

    def row(i):
        dy, dx = OFFSETS[i % 3]
        total = 0
        for k in range(2):
            total += NAMED.get(k, 0) * i
        return WEIGHTS[i % 3, 1], WEIGHTS[..., i % 3][1], WEIGHTS[i // 8][-1], dy, dx, LARGE[200 * i], gain * total

    agrees(row)


def test_vectors_and_matrices(agrees):
    def row(i, matrices):
        m = matrices[i]
        v = m[0].copy()
        for _ in range(i % 3):
            v = m @ v / np.linalg.norm(v)
        if i % 2:
            v += np.cross(m[1], m[2])
        u = np.zeros(3) if i > 20 else np.clip(v, -1, None)
        u[i % 3] = 2
        wide = np.outer(u, v).T + np.eye(3) * np.linalg.det(m) - np.linalg.inv(m)
        summaries = np.dot(u, v), wide.trace(), np.abs(m).max(), m.argmin(), np.argmax(v), (v > 0).all(), m.mean()
        return *u, *v, *wide.sum(axis=0), *np.where(v > 0, v, 0.5), *np.round(m[1], 1), *summaries

    agrees(row, MATRICES, tolerance=1e-12)


def test_small_arrays_of_integers(agrees):
    def row(i, a):
        v = a[:3] + np.int8(i)
        joined = np.concatenate([v, [i]])
        return np.dot(v, [3, 100, i]), *(v * (i, 300, 1)), *np.cumsum(v > 0), *joined, np.diag(v).trace(), (4, 5)[i > 2]

    agrees(row, INTEGERS.astype(np.int8))


def test_vec_mat_and_local_have_float32(device):
    @kw.kernel(device=device)
    def turn(points, angle):
        i = kw.index()
        c, s = math.cos(angle), math.sin(angle)
        p = kw.mat((c, -s), (s, c)) @ points[i] + kw.vec(1.0, 0.0)
        p.y *= 2
        assert p.dtype == kw.local(2).dtype == np.float32
        points[i] = p.x, p.y

    points = np.array([[1, 0], [0, 2]], np.float32)
    turn[2](points, math.pi / 2)
    np.testing.assert_allclose(points, [[1, 2], [-1, 0]], atol=1e-6)


@pytest.mark.parametrize("is_aligned", [True, False])
def test_structured_arrays(device, is_aligned):
    @kw.kernel(device=device)
    def step(particles, copies, dt):
        i = kw.index()
        p = particles[i]
        p.position += p["velocity"] * dt
        if p.position.y < 0:
            p.is_lost = True
            p.size += 1
        particles["value"][i] = p.value * p.size
        copies[-1 - i] = p

    fields = [("is_lost", "?"), ("position", "f4", 2), ("velocity", "f4", 2), ("size", "i2"), ("value", "f8")]
    particles, copies = (np.zeros(2, np.dtype(fields, align=is_aligned)) for _ in range(2))
    particles["velocity"], particles["size"], particles["value"] = [[2, 4], [2, -4]], 3, 0.5
    step[2](particles, copies, 0.5)
    assert particles["position"].tolist() == [[1, 2], [1, -2]]
    assert particles[["is_lost", "size", "value"]].tolist() == [(False, 3, 1.5), (True, 4, 2.0)]
    assert (copies[::-1] == particles).all()


def test_pythons_integers_are_exact_up_to_64_bits(agrees):
    def row(i, a, modulus, shift):
        state = i - shift
        for _ in range(i):
            state = (state * 0x1851F42D4C957F2D + 1) % 2**64
        mixed = (state ^ state >> 31) * 0x94D049BB133111EB & 0xFFFFFFFFFFFFFFFF
        signed = int(a[i])
        found = [state >> 33, state > 0, int(state / 2**60), state.bit_length(), max(state, 0) % 7]
        found += [mixed % modulus, mixed % -modulus, mixed // -modulus, mixed >> shift, mixed.bit_count()]
        found += [signed // mixed, signed % mixed >> 2, max(mixed, signed) >> 1, mixed > signed, signed.bit_length()]
        found += [signed % 2**64 >> 40, (1 << i + 40) >> 1, (i + 99999) ** 3, i ** (shift - 15), round(2**-i * 2**30)]
        return found

    agrees(row, INTEGERS, 1000003, 17, dtype=np.int64)


def test_a_common_type_holds_both_values(agrees):
    def row(i, small, unsigned, n):
        found = -1
        for k in range(i):
            if small[k] > 200:
                found = small[k]
        either = 1000 if i % 2 else small[i]
        return found, either, min(small[i], 300), max(unsigned[i], i - 5), min(unsigned[i], n), ~(0 < small[i] < 99)

    agrees(row, INTEGERS.astype(np.uint8), INTEGERS.astype(np.uint32), -3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-6), (np.float64, 1e-13)])
def test_math(agrees, dtype, tolerance):
    def row(i, a):
        x = a[i]
        return (
            *(math.sin(x), math.exp(x), math.expm1(x), math.log10(abs(x)), math.atan2(x, -1), math.pow(2, x)),
            *(math.erf(x), math.erf(x / 1000) * 1000, math.erf(1.75 + x / 1000), math.erf(2.5 + x / 1000)),
            *(math.copysign(2, x), math.degrees(x), math.dist((x, 1), (0, i)), math.isnan(x), math.isinf(x / 0)),
            *(math.floor(x), math.ceil(x), int(x), round(x), round(i / 2), round(x, 1), x // 0.75, x % -0.75),
            *(np.exp2(x), np.hypot(x, 2), np.sign(x), np.maximum(x, np.nan), np.fmax(x, np.nan), x**-2, x**i / 4**i),
        )

    agrees(row, FLOATS.astype(dtype), dtype=dtype, tolerance=tolerance)


def test_math_of_pythons_numbers_runs_on_any_device(agrees):
    agrees(lambda i: (math.sin(i / 7), 1.1**i, math.log(i + 1, 3)), dtype=np.float32, tolerance=1e-5)


def test_every_type(agrees):
    def row(i, arrays, halves, flags):
        found = []
        for a in arrays:
            x, y = a[i], a[i - 1]
            found += [x + y, x * y, x // y, x % y, -x, ~x, x >> 2, x << y, abs(x), x < y, x.astype(np.int8)]
        h, flag = halves[i], flags[i]
        bits = (h * h).view(np.uint16), (h / 3).view(np.int16), h.astype(np.float32).view(np.uint32)
        return [it.astype(np.int64) for it in (*found, *bits, ~flag, flag + flags[0], flag + 1, flag ^ (h > 0))]

    arrays = [(INTEGERS * (i % 2 + 1) // 4).astype(kind) for i, kind in enumerate("bBhHiIqQ")]
    agrees(row, arrays, FLOATS.astype(np.float16), INTEGERS > 0, dtype=np.int64)


def test_stores_to_every_type(device):
    @kw.kernel(device=device)
    def fill(arrays):
        i = kw.index()
        for a in arrays:
            a[i] = i * 1.5

    arrays = [np.zeros(5, kind) for kind in "?bBhHiIqQefd"]
    fill[5](arrays)
    for a in arrays:
        np.testing.assert_array_equal(a, (np.arange(5) * 1.5).astype(a.dtype))


def test_what_python_would_raise_for(device):
    @kw.kernel(device=device)
    def edges(a, out):
        i = kw.index()
        out[:6] = a[i + 4], a[i - 5], a[i, ...] // i, 7 // i, 7 % i, int(np.float32(1e20) + a[i].astype(np.float32))
        out[i + 7] = out[i - 8] = 9

    out = np.full(7, -1)
    edges[1](np.array([1, 2, 3, 4], np.int32), out)
    assert out.tolist() == [0, 0, 0, 0, 0, 2**31 - 1, -1]


@pytest.mark.parametrize("shape", [(7,), (3, 5), (2, 3, 5), (3, 2, 4, 5)])
def test_grids(device, shape):
    @kw.kernel(device=device)
    def number(out):
        at = kw.index() if out.ndim > 1 else (kw.index(),)
        out[at] = sum(own * 10**axis for axis, own in enumerate(at))

    out = np.zeros(shape, np.int32)
    number[shape](out)
    np.testing.assert_array_equal(out, sum(own * 10**axis for axis, own in enumerate(np.indices(shape))))


def test_random_numbers(device):
    @kw.kernel(device=device)
    def draw(out, seed):
        i = kw.index()
        if i >= 0:
            rng = kw.random.Generator(seed)
        out[i, :4] = rng.random(), rng.normal(3, 2), rng.integers(-2, 4), rng.uniform(5, 7)
        for _ in range(12):
            out[i, 4] += rng.random()

    first, again, other = np.zeros((3, 20_000, 5), np.float32)
    for out, seed in ((first, 1), (again, 1), (other, 2)):
        draw[len(out)](out, seed)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[:, 0], kw.random.uniform(len(first), 1))
    np.testing.assert_allclose(first.mean(0), [0.5, 3, 0.5, 6, 6], atol=0.05)
    np.testing.assert_allclose(first.var(0), [1 / 12, 4, 35 / 12, 1 / 3, 1], rtol=0.05)
    assert set(first[:, 2]) == set(range(-2, 4))
    assert abs(np.corrcoef(first[:, 0], other[:, 0])[0, 1]) < 0.05


def test_print(capfd):
    @kw.kernel(device="reference")
    def show(a, gain):
        i = kw.index()
        print("at", i, f"{a[i]:.2f} {i + 10:04x} {gain}", kw.vec(i, 2), (a[i], i > 0))

    show[2](np.array([0.5, 2.0], np.float32), 3)
    lines = "".join(capfd.readouterr()).splitlines()
    assert lines == ["at 0 0.50 000a 3 [0 2] (0.5, 0)", "at 1 2.00 000b 3 [1 2] (2.0, 1)"]


@pytest.mark.parametrize("device", ["reference"])
def test_complex_numbers(agrees):
    shift = 0.3 - 0.1j

    def row(i, a, given):
        c, z, w = complex(i / 10 - 2, a[i] / 9), 0j, 0
        for _ in range(12):
            z = z * z + c
            w += z
            if abs(z) > 2:
                break
        q = (1 - c) ** 3 / (c.conjugate() + shift) + 2 * c**-2 - i * 1j + given
        total = sum(c * k for k in range(i)) + sum([c, -c / 2])
        return (
            np.real(z),
            np.imag(z),
            pow(w, 2).real,
            q.real,
            q.imag,
            np.abs(np.float64(2) * c),
            total.imag,
            i == 0j,
            c != z,
        )

    agrees(row, FLOATS, 2j, tolerance=1e-5)


@pytest.mark.parametrize("count", [1, 2, 6, 9])
@pytest.mark.parametrize("device", ["reference"])
def test_sorts_and_medians(agrees, count):
    def row(i, a, n):
        window = [n[(i + k) % N] for k in range(count)]
        floats = np.array([a[(i + k) % N] for k in range(count)])
        ordered = sorted([*window, 3], reverse=True)
        window.sort()
        return *ordered, *window, *np.sort(floats), np.median(floats), np.median(window), np.array(a[i])[()]

    agrees(row, np.where(np.arange(N) == 5, np.nan, FLOATS), INTEGERS)


@pytest.mark.parametrize("device", ["reference"])
def test_slices_that_move_with_the_thread(agrees):
    def row(i, n, m):
        around = 0
        if 0 < i < N - 2:
            around = (n[i - 1 : i + 2] * np.array([1, 2, 4])).sum() + n[i : 3 + i : 2][1]
        j = i % 2
        return around, m[..., j : j + 2][i, 1, 1], m[i, None, j : j + 2, j + 1 : j + 2].max()

    agrees(row, INTEGERS, MATRICES)
    agrees(lambda i, m: (m[i].var(), np.std(m[i, 0])), MATRICES, tolerance=1e-12)


@pytest.mark.parametrize("device", ["reference"])
def test_folds_of_a_length_that_only_the_run_knows(agrees):
    def row(i, n):
        pairs = sum(n[j] * k for j in range(i) if n[j] > 0 for k in range(j % 3))
        return (
            pairs,
            any(n[j] > 30 for j in range(i)),
            all(n[j] != n[5] for j in range(i, N)),
            sum(x for x in n if x > i),
        )

    agrees(row, INTEGERS)


def test_a_kernel_is_a_method():
    class Field:
        def __init__(self):
            self.u, self.gain = np.arange(3.0), 2.0

        @kw.kernel(device="reference")
        def grow(self, offset):
            i = kw.index()
            self.u[i] = self.u[i] * self.gain + offset

        @kw.jit(device="reference")
        def step(self):
            self.grow[self.u.shape](offset=1)

    field, other = Field(), Field()
    field.step()
    field.grow[3](0.5)
    field.gain = 1.0
    field.grow[3](0.5)
    other.grow[3](0.5)
    assert field.grow[3].check(1.0).passed
    assert (field.u.tolist(), other.u.tolist()) == ([3, 7, 11], [0.5, 2.5, 4.5])


@pytest.mark.parametrize("device", ["reference"])
def test_a_dataclass_that_is_an_argument_keeps_its_methods(agrees):
    @dataclass
    class Table:
        values: np.ndarray
        gain: float

        @property
        def half(self):
            return self.gain / 2

        def at(self, i):
            return self.values[i] * self.gain

        def __call__(self, i):
            return self.at(i) + 1

        def __mul__(self, other):
            return self.gain * other

    agrees(lambda i, table: (table.at(i), table.half, table(i), table * i), Table(INTEGERS, 2.0))


@pytest.mark.parametrize("device", ["reference"])
def test_reductions_of_long_rows(agrees):
    def row(i, a, n):
        line = a[i % 2]
        return line.sum(), line.max(), np.dot(line, a[0]), line @ n, np.linalg.norm(line), n.sum(), n.mean(), n.all()

    agrees(row, RNG.random((2, 1100)), RNG.integers(0, 255, 1100, np.uint8), tolerance=1e-12)
