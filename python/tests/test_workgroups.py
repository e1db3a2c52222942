"""Threads that work together: workgroup memory, barriers, atomics and subgroups."""

import numpy as np
import pytest

import kernweld as kw

TILE = 8


def test_a_tiled_product(device):
    @kw.kernel(workgroup=(TILE, TILE), device=device)
    def product(a, b, c):
        (row, column), (y, x) = kw.index(), kw.workgroup.index()
        left, right = kw.workgroup.shared((TILE, TILE)), kw.workgroup.shared((TILE, TILE))
        total = 0.0
        for start in range(0, a.shape[1], TILE):
            left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
            kw.workgroup.barrier()
            total += np.dot(left[y], right[:, x])
            kw.workgroup.barrier()
        c[row, column] = total

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((13, 21), (21, 19)))
    c = np.zeros((13, 19), np.float32)
    product[c.shape](a, b, c)
    np.testing.assert_array_equal(c, a @ b)


def test_a_reduction_in_blocks(device):
    @kw.kernel(workgroup=64, device=device)
    def total(x, sums, whole):
        lane, partial = kw.workgroup.index(), kw.workgroup.shared(64, np.int32)
        for i in range(kw.index(), len(x), kw.workgroup.count() * kw.workgroup.shape()):
            partial[lane] += x[i]
        stride = 32
        while stride > 0:
            kw.workgroup.barrier()
            if lane < stride:
                partial[lane] += partial[lane + stride]
            stride //= 2
        if lane == 0:
            sums[kw.workgroup.id()] = partial[0]
            kw.atomic.add(whole, (), partial[0])

    x, sums, whole = np.arange(192 * 5, dtype=np.int32), np.zeros(3, np.int32), np.zeros((), np.int32)
    total[192](x, sums, whole)
    np.testing.assert_array_equal(sums, x.reshape(5, 3, 64).sum((0, 2)))
    assert whole == x.sum()


def test_a_scan_that_swaps_two_shared_arrays(device):
    @kw.kernel(workgroup=32, device=device)
    def scan(x):
        lane = kw.workgroup.index()
        old, new = kw.workgroup.shared(32, x.dtype), kw.workgroup.shared(32, x.dtype)
        old[lane] = x[kw.index()]
        for step in range(5):
            kw.workgroup.barrier()
            new[lane] = old[lane] + (old[lane - 2**step] if lane >= 2**step else 0)
            old, new = new, old
        x[kw.index()] = old[lane]

    x = np.arange(64, dtype=np.int32)
    scan[64](x)
    np.testing.assert_array_equal(x, np.arange(64).reshape(2, 32).cumsum(1).ravel())


def test_a_histogram_in_workgroup_memory(device):
    @kw.kernel(workgroup=64, device=device)
    def count(x, bins):
        i, lane, own = kw.index(), kw.workgroup.index(), kw.workgroup.shared(len(bins), np.uint32)
        if i < len(x):
            kw.atomic.add(own, x[i], 1)
        kw.workgroup.barrier()
        if lane < len(bins):
            kw.atomic.add(bins, lane, own[lane])

    x, bins = np.random.default_rng(0).integers(0, 10, 500, np.uint8), np.zeros(10, np.uint32)
    count[len(x)](x, bins)
    np.testing.assert_array_equal(bins, np.bincount(x))


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_atomics_of_integers(device, dtype):
    @kw.kernel(device=device)
    def update(x, cells, tickets):
        i = kw.index()
        tickets[i] = kw.atomic.add(cells, 0, 1)
        for at, atomic in enumerate((kw.atomic.sub, kw.atomic.min, kw.atomic.max, kw.atomic.and_, kw.atomic.or_), 1):
            atomic(cells, at, x[i])
        kw.atomic.xor(cells, 6, x[i])
        if kw.atomic.compare_exchange(cells, 7, 0, 5) == 0:
            kw.atomic.add(cells, 8, kw.atomic.load(cells, 7))
        if kw.atomic.exchange(cells, 9, 1) == 0:
            kw.atomic.store(cells, -1, 8)

    x, tickets = np.arange(3, 403, 2, dtype), np.zeros(200, dtype)
    cells = np.array([0, 10**6, 999, 0, 255, 0, 0, 0, 0, 0, 0], dtype)
    update[200](x, cells, tickets)
    assert cells.tolist() == [200, 10**6 - x.sum(), 3, 401, 1, 511, np.bitwise_xor.reduce(x), 5, 5, 1, 8]
    assert sorted(tickets) == list(range(200))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atomics_of_floats(device, dtype):
    @kw.kernel(workgroup=50, device=device)
    def update(points, sums, box, most):
        i = kw.index()
        kw.atomic.add(sums, i % 2, points[i])
        kw.atomic.min(box, 0, points[i])
        kw.atomic.max(box, 1, points[i] - (0, 100))
        kw.atomic.min(box, (i + 2, 0), -1000)
        own = kw.workgroup.shared(1, dtype)
        kw.atomic.max(own, 0, points[i, 0])
        kw.workgroup.barrier()
        most[i] = own[0]

    points = (np.random.default_rng(0).integers(-300, 300, (5000, 2)) / 4).astype(dtype)
    sums, box, most = (
        np.zeros((2, 2), dtype),
        np.array([[np.inf, np.nan], [-np.inf, -np.inf]], dtype),
        np.zeros(5000, dtype),
    )
    update[len(points)](points, sums, box, most)
    np.testing.assert_array_equal(sums, points.reshape(-1, 2, 2).sum(0))
    np.testing.assert_array_equal(box, [points.min(0), points.max(0) - [0, 100]])
    np.testing.assert_array_equal(most, points[:, 0].reshape(-1, 50).max(1).repeat(50))


def test_subgroups(device):
    group = kw.subgroup

    @kw.kernel(workgroup=64, device=device)
    def across(x, out):
        i = kw.index()
        own = x[i]
        out[:4, i] = group.size(), group.lane(), group.id(), group.count()
        out[4:9, i] = group.sum(own), group.min(own), group.max(own), group.inclusive_sum(own), group.exclusive_sum(own)
        out[9:12, i] = group.first(own), group.shuffle(own, group.size() - 1), group.shuffle_xor(own, group.size() - 1)
        out[12:15, i] = group.any(own > 40), group.all(own > -40), group.sum(own > 0)
        out[15, i] = np.bitwise_count(group.ballot(own > 0)).sum()
        out[16, i] = group.sum(i)

    x, out = np.random.default_rng(0).integers(-50, 50, 128, np.int32), np.zeros((17, 128), np.int32)
    across[128](x, out)
    size, i = out[0, 0], np.arange(128)
    rows = x.reshape(-1, size)
    places = [size, i % size, i % 64 // size, 64 // size]
    np.testing.assert_array_equal(out[:4], np.broadcast_arrays(*places))
    expected = [rows.sum(1), rows.min(1), rows.max(1), rows.cumsum(1), rows.cumsum(1) - rows]
    expected += [rows[:, 0], rows[:, -1], rows[:, ::-1], (rows > 40).any(1), (rows > -40).all(1)]
    expected += [(rows > 0).sum(1), (rows > 0).sum(1), i.reshape(-1, size).sum(1)]
    for found, own in zip(out[4:], expected, strict=True):
        np.testing.assert_array_equal(found, np.broadcast_to(own.reshape(len(rows), -1), rows.shape).ravel())
