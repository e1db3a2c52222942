"""Operations on whole arrays, against NumPy's."""

import copy
import pickle
import random

import numpy as np
import pytest

import kernweld as kw

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 4, 6)).astype(np.float32)
N = RNG.integers(-9, 9, (4, 6)).astype(np.int32)
PICKS = np.array([3, 0, -1])


def assert_same(got, expected):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    np.testing.assert_allclose(got, expected, rtol=2e-5, atol=2e-5)


def assert_like_numpy(function, *arguments, device="reference"):
    """Compares the results, and what becomes of the arguments."""
    ours, numpys = ([np.copy(it) if isinstance(it, np.ndarray) else it for it in arguments] for _ in range(2))
    got, expected = kw.jit(function, device=device)(*ours), function(*numpys)
    got, expected = ((it if isinstance(it, tuple | list) else [] if it is None else [it]) for it in (got, expected))
    for pair in zip([*got, *ours], [*expected, *numpys], strict=True):
        assert_same(*pair)


EXPRESSIONS = """
a + b * 2 - 1.5 / (b * b + 1); -a, +a, abs(a), a ** 2, 2 ** a, a // 0.3, a % 0.3; divmod(n, 4), 7 // (n | 1)
n << 2, n >> 1, n & 5, n ^ 3, ~n, n / 2, n ** 2; a < b, a == a, n != 0, (a > 0) & (b > 0), ~(a > 0); a + n, n + 0.5
a + a[0], a[:, :1] * b[:1], a[None] + b[:, None]; a + [1, 2, 3, 4, 5, 6]; np.float64(2) * a, np.ones(6, "f4") + a
np.exp(a), np.log1p(abs(a)), np.tanh(a), np.arctan2(a, b), np.hypot(a, b), np.sign(a), np.isnan(a), np.square(n)
np.maximum(a, 0), np.minimum(a, b), np.floor(a), np.rint(a), np.logical_or(n, a > 0), np.sqrt(abs(n))
a.T, a[::-1, 1::2], a[1], a[1, 2], a[..., -1], a[None, :, None], a.mT, a.swapaxes(0, 1), a[5:], np.transpose(a, (1, 0))
a.reshape(3, -1), a.T.reshape(-1), a[:, ::2].reshape(2, 6), a.T.ravel(), a.flatten(), a[:1].squeeze(), np.reshape(a, 24)
np.flip(a), np.flip(a, 1), np.expand_dims(a, 1), np.broadcast_to(a[0], (2, 6)), np.moveaxis(a[None], 0, 2)
np.diagonal(a), np.lib.stride_tricks.sliding_window_view(a, 3, axis=1).sum(-1)
a[p], a[:, p], a[p, p], a[p, :], a[..., p], a[p, 1], a[[0, 2]], a[p[:, None], p], np.take(a, p), np.take(a, p, axis=1)
a.ravel()[a.argmax()]; a.sum(), a.sum(0), a.sum(1, keepdims=True), n.sum(), (a > 0).sum(), np.sum(a, axis=(0, 1))
a.reshape(2, 3, 4).sum((0, 2)), a.T.sum(-1), a.sum(()), a[1, 2].sum(), np.add.reduce(a), n.astype("u1").sum()
a.mean(), a.mean(0), n.mean(), a.var(1), a.std(ddof=1), n.var(); a.min(), a.max(0), n.min(1), (a > 0).max(), np.amax(a)
a.argmin(), a.argmax(0), n.argmax(1, keepdims=True); n.any(), n.all(0), (a > 9).any(1), np.all(a < 9)
np.linalg.norm(a), np.linalg.norm(a, axis=1), np.linalg.norm(a[0], 1), np.linalg.norm(a[0], np.inf)
np.linalg.norm(n[0], 2); a.cumsum(), a[0].cumsum(0), n.cumsum(), np.sort(a[0]), np.sort(a, axis=None)
a[:, 0].argsort(), np.sort(n[1])
a @ b.T, a.T @ b, a @ b[0], a[:, 0] @ b, a[0] @ b[0], np.dot(a[0], b[1]), a.dot(b.T), n @ n.T, np.outer(a[0], n[1])
a.reshape(2, 2, 6) @ b.T, a[::2] @ b[:, ::-1].T, (a > 0) @ (b > 0).T; a @ n.T, n[0].dot(n[1]), a @ b.T.astype("f8")
np.where(a > 0, a, 0), np.where(n, n, a), np.where(a > 0, 1, 2), a.clip(-0.5, 0.5), np.clip(n, None, 2), a.clip(min=b)
np.roll(a, 1), np.roll(a, -1, 0), np.roll(a, (1, 8), (0, 1)); np.concatenate([a, n]), np.stack([a, b], -1)
np.diff(a), np.diff(n, 2, axis=0), np.pad(a, 1), np.pad(a, ((0, 2), (1, 0)), "edge"), np.pad(n, (1, 2), mode="wrap")
a.astype("i2"), n.astype(bool), a.astype("f8"), a.copy(), np.copy(a.T), (a > 0).astype("f4"), (a > 0) + (b > 0)
np.zeros_like(a), np.ones_like(n), np.full_like(a, -0.0), np.full_like(n, 7), np.zeros_like(a, bool); a - [a[0, 0]] * 6
np.round(a, 1), np.round(n), np.round(n * 7, -1), np.count_nonzero(n), np.vdot(a, b), np.trace(a)
np.hstack([a, b]), np.hstack([a[0], n[0]]), np.vstack([a, b[0]]), a.astype(a.dtype, copy=False)
a[:0] + 1, a[:0].sum(), a[:0].sum(0), a[:0].sum(1), a[:0].T @ b[:0], a[0, :0].cumsum(), np.sort(a[0, :0]), a[:0].any()
a[0, 0] * b[1, 1], a[0, 0, ...] + 1, a[0, 0].reshape(1, 1), len(a) * a, sum(a), np.concatenate([a[:0], b])
"""


@pytest.mark.parametrize("text", [it.strip() for line in EXPRESSIONS.strip().splitlines() for it in line.split(";")])
def test_an_expression_is_numpys(text):
    assert_like_numpy(eval(f"lambda a, b, n, p: ({text})"), A, B, N, PICKS)


STATEMENTS = [
    "a[1:] = a[:-1]",
    "a[:-1] = a[1:]",
    "a[:, 1:] += a[:, :-1]",
    "a[...] = a[::-1, ::-1]",
    "a[:4, :4] = a[:4, :4].T",
    "a -= a[0]",
    "a /= a[1, 1]",
    "a[0] = 0; a[1] = -0.0; a[2, ::2] = 3; a[3] = [1, 2, 3, 4, 5, 6]",
    "a[a > 0] = 0; n[n[:, 0] > 0] = 5; b[a < -1] = a[0, 0]",
    "n[...] = a * 3; n **= 2; n >>= 1; a.fill(2)",
    "a[0, 0], a[1, 1] = a[1, 1], a[0, 0]",
    "np.add(a, b, out=b); np.copyto(a, n)",
    "a[:, ::2].reshape(-1)[3:7] = 0; b.T[None].squeeze()[0] = 1; n.T.reshape(2, 3, 4)[1] = 9",
    "a.T.reshape(-1)[...] = 0; b.T.ravel()[...] = 0",
    "c = a * 2; a[...] = 1; b[...] = c",
]


@pytest.mark.parametrize("text", STATEMENTS)
def test_a_statement_is_numpys(text):
    exec(f"def function(a, b, n): {text}", scope := {"np": np})  # noqa: S102
    assert_like_numpy(scope["function"], A, B, N)


def random_chain(seed):
    def chain(x):
        choice = random.Random(seed)
        for _ in range(7):
            axis = choice.randrange(x.ndim)
            part = (*[slice(None)] * axis, slice(choice.choice([None, 0, -1]), None, choice.choice([1, -1, 2, -2])))
            match choice.randrange(10):
                case 0 | 1:
                    x = x[part]
                case 2:
                    x = x.transpose(choice.sample(range(x.ndim), x.ndim))
                case 3:
                    x = x.reshape(choice.choice([(-1,), (x.shape[0], -1), (-1, 1, x.shape[-1])]))
                case 4:
                    x = x * 2 - np.flip(x, axis)
                case 5:
                    x = x + choice.choice([np.sum, np.max])(x, axis, keepdims=True) // 3
                case 6:
                    x[part] += 1
                case 7:
                    x[...] = np.flip(x, axis)
                case 8:
                    x = np.where(x > 0, np.roll(x, 1, axis), -x)
                case 9:
                    x = np.concatenate([x, x[part]], axis).copy()
            # NumPy keeps its operands' order of axes, and so may copy in a later `reshape` where kernweld does not.
            x = x if np.shape(x) and getattr(x, "base", x) is not None else np.ascontiguousarray(x)
        return x

    return chain


@pytest.mark.parametrize("seed", range(60))
def test_a_random_chain_is_numpys(seed):
    assert_like_numpy(random_chain(seed), np.arange(-20, 40).reshape(3, 4, 5))


@pytest.mark.parametrize("seed", range(60, 64))
def test_a_random_chain_is_numpys_on_the_device(seed, device):
    assert_like_numpy(random_chain(seed), np.arange(-20, 40).reshape(3, 4, 5), device=device)


def test_softmax(device):
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    assert_like_numpy(softmax, A, device=device)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "u4", "i8", "u8", "f2", "f8"])
def test_each_type(dtype):
    def function(x):
        return x + x, x.T.copy(), x.max(0), x.argmin(), np.sort(x[0]), x.sum(1), x[0].cumsum(), np.where(x, x, x[0])

    assert_like_numpy(function, abs(N).astype(dtype))


def test_kernwelds_own_operations():
    @kw.jit(device="reference")
    def function(x, n):
        made = kw.zeros(2), kw.ones((1, 2), int), kw.full(2, 1.5), kw.arange(1, 8, 3), kw.arange(0, 1, 0.25)
        ordered = kw.top_k(x, 2), kw.sort_by_key(n, x), kw.compact(x, x > 2)
        return made, ordered, kw.histogram(n, 3), kw.cumsum(n, exclusive=True)

    made, ordered, counts, sums = function(np.float32([3, 1, 4, 2]), np.int32([2, -1, 0, 2]))
    assert [it.tolist() for it in made] == [[0, 0], [[1, 1]], [1.5, 1.5], [1, 4, 7], [0, 0.25, 0.5, 0.75]]
    assert [it.tolist() for pair in ordered for it in pair] == [
        [4, 3],
        [2, 0],
        [-1, 0, 2, 2],
        [1, 4, 3, 2],
        [3, 4, 0, 0],
        2,
    ]
    assert (counts.tolist(), sums.tolist()) == ([1, 0, 2], [0, 2, 1, 1])


def test_random_arrays_follow_their_seed():
    draw = kw.jit(
        lambda x, seed: (kw.random.uniform(x.shape, seed), kw.random.normal(x.shape, seed + 1)), device="reference"
    )
    seeds = [0, 1, 2**32, 2**40 + 1, 2**63 + 5]
    uniforms, normals = np.array([draw(np.zeros(1000, "f4"), seed) for seed in seeds]).swapaxes(0, 1)
    assert len({it.tobytes() for it in uniforms}) == len(seeds)
    assert np.array_equal(draw(np.zeros(1000, "f4"), 1)[0], uniforms[1])
    assert 0 <= uniforms.min() and uniforms.max() < 1 and abs(normals.std() - 1) < 0.05


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def in_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "transposed": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "field": in_records,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written_in_place(layout, device):
    @kw.jit(device=device)
    def function(x):
        x[1:] += x[0]
        return x.sum(0)

    array, expected = LAYOUTS[layout](A), np.concatenate([A[:1], A[1:] + A[0]])
    assert_same(function(array), expected.sum(0))
    assert_same(array.astype("f4"), expected)


def test_overlapping_arguments_see_each_other(device):
    def function(x, y):
        y[...] = x * 2
        return x + 1

    compiled = kw.jit(function, device=device)
    for first, second in [np.s_[:4, 4:], np.s_[:4, 1:5], np.s_[:4, :4], np.s_[::2, 1::2]]:
        ours, numpys = np.arange(8, dtype="f4"), np.arange(8, dtype="f4")
        assert_same(compiled(ours[first], ours[second]), function(numpys[first], numpys[second]))
        assert_same(ours, numpys)


def test_a_read_only_array_is_read_and_not_written():
    wide = np.broadcast_to(A[0], (3, 6))
    assert_same(kw.jit(lambda x: x * 2, device="reference")(wide), wide * 2)
    with pytest.raises(kw.InputError, match="`x` is read-only"):
        kw.jit(lambda x: x.fill(1), device="reference")(wide[0])
    array = A.copy()
    (view := array[::-1]).flags.writeable = False
    kw.jit(lambda x, y: np.copyto(y, x), device="reference")(view, array)
    assert_same(array, A[::-1])


def test_records():
    @kw.jit(device="reference")
    def move(particles, dt):
        particles["at"] += dt * particles["speed"][:, None]
        particles["age"] += 1
        return particles[::-1].copy()

    particles = np.zeros(3, [("at", "f4", 2), ("speed", "f4"), ("age", "i2")])
    particles["speed"] = [1, 2, 3]
    assert np.array_equal(move(particles, 0.5), particles[::-1])
    assert particles["at"].tolist() == [[0.5, 0.5], [1, 1], [1.5, 1.5]] and particles["age"].tolist() == [1, 1, 1]


def test_arguments_with_no_element_or_no_axis(device):
    def function(nothing, one):
        one += nothing.sum() + 1
        return nothing * 2, one * 2

    assert_like_numpy(function, np.zeros((0, 3), "f4"), np.array(2, "f4"), device=device)


def test_kernwelds_arrays_work_at_once(device):
    x = kw.asarray(A, device=device)
    x[1:] *= 2
    expected = np.concatenate([A[:1], 2 * A[1:]])
    total = (x.T + 1).sum()
    assert isinstance(total, kw.Array) and total.device is x.device is kw.device(device)
    assert float(total) == pytest.approx((expected + 1).sum(), abs=1e-4)
    assert_same(x[::-1, 2], expected[::-1, 2])
    assert_same(np.median(x), np.median(expected))
    duplicates = copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))
    x.fill(0)
    assert all(it.device is x.device and np.array_equal(it, expected) for it in duplicates)
    assert kw.asarray(x) is x and "device=" in repr(x)


@pytest.mark.parametrize("source", [A.T, A > 0, A.astype(">f4"), A[:0], np.float32(2), [[1, 2]], 1.5])
def test_asarray_copies(source, device):
    array = kw.asarray(source, device=device)
    assert_same(array, source)
    assert not np.shares_memory(array.numpy(), source)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: a[a > 0], kw.TraceError),
        (lambda a: a[4], IndexError),
        (lambda a: a[True], IndexError),
        (lambda a: a[a], IndexError),
        (lambda a: a + a.T, ValueError),
        (lambda a: a @ a, kw.InputError),
        (lambda a: a[:0].max(), kw.InputError),
        (lambda a: a.reshape(5), ValueError),
        (lambda a: a if a.sum() > 0 else -a, kw.TraceError),
        (lambda a: np.unique(a), kw.TraceError),
        (lambda a: a.astype("i4").__iadd__(a), TypeError),
        (lambda a: a.astype("u1") + 300, OverflowError),
        (lambda a: a.astype(complex), kw.UnsupportedError),
    ],
)
def test_what_cannot_be_done_raises(function, error):
    with pytest.raises(error):
        kw.jit(function, device="reference")(A)


COMPOSITES = """
a.cumsum(1), np.cumsum(n, 0), a[:1].cumsum(1), a[:, :1].cumsum(0); np.sort(a), np.sort(n, 0), np.sort(a[:, :1], 0)
np.argsort(n, kind="stable"), np.argsort(n, 0, kind="stable"); np.median(a), np.median(n, 1), np.median(a[:3], 0)
a.prod(), n.prod(1), np.prod(a[:3], 0, keepdims=True), a[:0].prod(0), np.multiply.reduce(n[:1])
np.tile(a, 2), np.tile(n[0], (2, 3)), np.repeat(a, 2), np.repeat(n, 3, -2); np.ptp(a, 0), a.round(1)
np.average(a), np.average(a, 0, b[:, 0]), np.average(n, weights=abs(n)); np.cross(a[:, :3], b[0, :3])
np.tril(a), np.triu(n, 1), np.tril(a[0] > 0, -1), np.diag(a), np.diag(n[0], -1), np.nan_to_num(a / (n // 5))
np.isclose(a, b, atol=0.5), np.isclose(n, 3), np.allclose(a, a); np.gradient(a, 0.5, 2.0); np.gradient(n[0])
np.convolve(a[0], b[0, :4], "same"), np.convolve([1, 2, 3], n[0]), np.convolve(a[0], b[0, :3], "valid")
"""


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("source", COMPOSITES.strip().replace("\n", "; ").split("; "))
def test_functions_that_are_made_of_others(source):
    assert_like_numpy(eval(f"lambda a, b, n: ({source})"), A, B, N)


def test_scatters():
    def scatter(a, b, picks, order):
        a[picks[:2]] = b[:2]
        a[:, picks] += 1
        b[picks[:2], picks[1:]] = 7
        a[0][a[0].argmax()] = 0
        a[order] = a
        np.add.at(b, picks, a[0])
        np.add.at(order, order // 2, 1)

    assert_like_numpy(scatter, A, B, PICKS, np.array([2, 0, 3, 1]))


def _in_place(a, b):
    a += b * a
    a[1:] -= a[:-1]
    b[...] = a[0]
    a[a > 1] = 0
    a[:, 0] = 0


def _through_a_view(a, b):
    doubled = a * 2
    doubled.T.reshape(-1)[1] = 7
    doubled.copy().ravel()[0] = 9
    return doubled, doubled.ravel(), (a + b).reshape(4, -1)


IN_ANY_ORDER = [
    lambda a, b: (a + b, a * a[0], np.where(a > 0, a, b), a.astype("i4"), np.clip(a, None, 0), a[:, :1] - a[::-1]),
    lambda a, b: [(a * a).sum(axis) for axis in (None, 0, 1, 2, (0, 2), (1, 2), ())],
    lambda a, b: (a.max((0, 1), keepdims=True), a.var(1), (a > 0).sum(0), (a > 1).any(2), (a + 1).prod(1)),
    lambda a, b: (a.argmax(), (a > 0).astype("i4").argmax(), a.argmin(0), a.argmax(2, keepdims=True)),
    lambda a, b: (np.roll(a, (1, -2), (0, 2)), np.roll(a, 5), np.sort(-a, 1), (-a).argsort(0), (-a).cumsum(1)),
    lambda a, b: ((a * 2) @ (b + 1).mT, np.concatenate([-a, b]), (-a)[PICKS % 2]),
    _in_place,
    _through_a_view,
]


@pytest.mark.parametrize("function", IN_ANY_ORDER)
@pytest.mark.parametrize("orders", [("210", "210"), ("120", "120"), ("201", "012"), ("012", "102")], ids="-".join)
def test_arrays_may_lie_in_any_order(function, orders):
    def lying(array, order):
        axes = list(map(int, order))
        return array.reshape(2, 3, 4).transpose(axes).copy().transpose(np.argsort(axes))

    assert_like_numpy(function, lying(A, orders[0]), lying(B, orders[1]))


def test_transposed_arrays_are_planned_as_their_memory_is():
    def steps(u, v):
        for _ in kw.repeat(5):
            u += 0.1 * (np.roll(u, 1, 0) + np.roll(u, 1, 1)) * (v > 0).astype(np.float32)
            kw.swap(u, v)
        return u.sum(), v.max()

    def transposed(u, v):
        return steps(u.T, v.T)

    u, v = RNG.normal(size=(2, 64, 64)).astype(np.float32)
    plain, turned = (kw.jit(it).explain(u, v) for it in (steps, transposed))
    assert (turned.original_node_count, turned.launches) == (plain.original_node_count, plain.launches)
    assert "copy" not in str(kw.jit(lambda u: (u.T * u.T).sum(1)).explain(u))


@pytest.mark.parametrize("order", ["012", "021", "102", "120", "201", "210"])
def test_a_reshaped_result_is_a_view_where_numpys_is(order):
    def marked(a, b):
        results = [a + other for other in (b, b[:1], b[:, :1], b[..., :1], b.T.copy().T, b.mT.copy().mT)]
        for result in results:
            for mark, shape in enumerate([(6, 4), (2, 12)]):
                result.reshape(shape)[0, mark] = 7
        return results

    axes = list(map(int, order))
    assert_like_numpy(marked, A.reshape(2, 3, 4).transpose(axes).copy().transpose(np.argsort(axes)), B.reshape(2, 3, 4))


def test_a_transposed_result_that_is_returned_twice_is_one_array():
    first, second = kw.jit(lambda a: (a.T * 2,) * 2, device="reference")(A)
    assert first is second
    assert_same(first, A.T * 2)


def test_a_kernel_reshapes_a_transposed_result():
    @kw.kernel
    def mark(a, shape):
        a.reshape(shape)[kw.index()] = 7

    def marked(a, shape):
        mark[1](result := a.T * 2, shape)
        return result

    a = np.ones((50, 60), np.float32)
    expected = a.T * 2
    expected.reshape(30, 2, 50)[0] = 7
    assert_same(kw.jit(lambda a: marked(a, (30, 2, 50)), device="reference")(a), expected)
    with pytest.raises(kw.KernelError, match="does not lie in C's order"):
        kw.jit(lambda a: marked(a, (3000,)), device="reference")(a)
