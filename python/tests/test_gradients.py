"""Gradients, against values derived by hand and finite differences in float64."""

import dataclasses
import math

import numpy as np
import pytest

import kernweld as kw

X = np.array([0.3, -1.2, 0.8, 2.0])


def differences(function, *arguments, at=0, step=1e-6):
    function, x = kw.jit(function), np.array(arguments[at], float)

    def moved(place, by):
        own = [np.copy(it) if isinstance(it, np.ndarray) else it for it in arguments]
        (new := x.copy())[place] += by
        own[at] = new if isinstance(arguments[at], np.ndarray) else float(new)
        return function(*own)

    return np.reshape([(moved(it, step) - moved(it, -step)) / (2 * step) for it in np.ndindex(x.shape)], x.shape)


def agrees(function, *arguments, argnums=(0,)):
    for at, found in zip(argnums, kw.grad(function, argnums)(*arguments), strict=True):
        np.testing.assert_allclose(found, differences(function, *arguments, at=at), rtol=1e-6, atol=1e-7)


@kw.kernel
def diffuse(src, dst, rate):
    y, x = kw.index()
    h, w = src.shape
    around = src[y - 1, x] + src[(y + 1) % h, x] + src[y, x - 1] + src[y, (x + 1) % w]
    dst[y, x] = src[y, x] + rate * (around - 4 * src[y, x])


@kw.jit
def smooth(field, rate, steps):
    spare = kw.empty_like(field)
    for _ in kw.repeat(steps):
        diffuse[field.shape](field, spare, rate)
        kw.swap(field, spare)
    return kw.sum(field * field)


def test_a_simulation_leaves_its_arguments():
    field = np.random.default_rng(0).random((3, 4))
    before = field.copy()
    agrees(smooth, field, 0.1, 7, argnums=(0, 1))
    value, found = kw.value_and_grad(smooth, memory=1000)(field, 0.1, 7)
    np.testing.assert_allclose(found, kw.grad(smooth)(field, 0.1, 7))
    assert kw.grad(smooth, 1)(field.astype(np.float32), 0.1, 7).dtype == np.float32
    assert (field == before).all() and np.isclose(value, smooth(field, 0.1, 7))


def test_reports(device):
    function, field = kw.grad(kw.jit(smooth, device=device), (0, 1)), np.float32(np.eye(4))
    assert function.explain(field, 0.1, 3).launches and function.check(field, 0.1, 3).passed
    assert str(function.profile(field, 0.1, 3))


def test_new_numbers_trace_nothing(capsys):
    def loss(x, a):
        print("traced")
        return (x * np.exp(a)).sum()

    for a in (0.5, 1.5):
        assert np.isclose(kw.grad(loss, 1)(X, a), X.sum() * math.exp(a))
    assert capsys.readouterr().out == "traced\n"


def looped(x, y):
    i, total = kw.index(), 1.0
    for _ in range(i + 2):
        total = total * x[i] + 0.5
    y[i] = total


def multiplied(x, y):
    i = kw.index()
    y[i] = x[i]
    y[i] *= x[i - 1]
    y[i] *= y[i]


def set_twice(x, y):
    i = kw.index()
    v = kw.vec(x[i], 1.0)
    v[1] = 3 * x[i]
    v[1] = v[1] * v[0]
    y[i] = v.dot(v)


def overwritten(x, y):
    i = kw.index()
    x[i] = math.sin(x[i])
    y[i] = x[i] * x[i]
    x[i] = 0


@pytest.mark.parametrize("body", [looped, multiplied, set_twice, overwritten])
def test_what_a_tape_gets_wrong(body):
    kernel = kw.kernel(body)

    def loss(x):
        kernel[x.shape](x, y := kw.empty_like(x))
        return (y * y + x).sum()

    agrees(loss, X)


UNARY = """sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt arcsin arccos arctan arcsinh arctanh
square reciprocal sign floor degrees"""
BINARY = "hypot arctan2 logaddexp copysign maximum fmin fmod"
FUNCTIONS = [
    *(f"np.{name}(a)" for name in UNARY.split()),
    *(f"np.{name}(a, b)" for name in BINARY.split()),
    *("a * b - a / b", "a ** b", "b ** 3", "b ** -2", "2 ** b", "b % a", "b // a", "abs(b)", "np.arccosh(a + 1)"),
]


@pytest.mark.parametrize("make", [float, np.atleast_1d], ids=["numbers", "arrays"])
def test_functions(make):
    function = eval(f"lambda a, b: kw.sum(kw.ones(1, float) * ({' + '.join(FUNCTIONS)}))")
    agrees(function, make(0.4), make(-1.3), argnums=(0, 1))


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        *((text, 0, 1) for text in ("np.expm1(x)", "np.log1p(x)", "x**1", "x % 2", "np.fmod(x, 2)", "np.arcsinh(x)")),
        *((text, 0, 0) for text in ("abs(x)", "x**2", "x**0", "x**2.5", "np.hypot(x, x)", "x // 2", "np.sign(x)")),
        *((text, 0, 0.5) for text in ("np.maximum(x, 0)", "np.minimum(0, x)", "np.logaddexp(x, 0)", "x.clip(0, 1)")),
        ("np.hypot(x, 1)", 0, 0),
        ("np.hypot(x, 0)", -2, -1),
        ("np.hypot(x, 2)", 2, math.sqrt(0.5)),
        ("np.expm1(x)", 1e-20, 1),
        ("np.expm1(x)", -30, math.exp(-30)),
        ("np.log1p(x)", 1e-12, 1),
        ("np.cbrt(x)", -8, 1 / 12),
        ("np.copysign(x, -1)", 2, -1),
        ("np.copysign(2, x)", 2, 0),
        ("4 % x", 2, -2),
        ("x**11", -1, 11),
        ("0.0**x", 2, 0),
        ("np.logaddexp(x, -np.inf)", 0, 1),
        ("kw.where(x > 0, np.sqrt(x), 3 * x)", -1, 3),
        ("kw.norm(x)", 0, 0),
    ],
)
@pytest.mark.filterwarnings("ignore:this gradient is zero")
def test_special_places(text, x, expected):
    found = kw.grad(eval(f"lambda x: ({text}).sum()"))(np.float64([x]))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(np.float32, 2e-6), (np.float64, 1e-13)],
)
def test_erf(dtype, tolerance):
    @kw.kernel
    def erf(x):
        x[kw.index()] = math.erf(x[kw.index()])

    def loss(x):
        erf[x.shape](x)
        return x.sum()

    x = dtype([0, 1e-9, -0.5, 1.7, 1.8, 2.4, -2.6, 5, 1e10])
    np.testing.assert_allclose(kw.grad(loss)(x), 2 / math.sqrt(math.pi) * np.exp(-x * x), atol=tolerance)


def test_halves():
    found = kw.grad(lambda x: (np.maximum(x, 0) * abs(x) + x % 2 + kw.stop_gradient(x)).sum())(np.float16([-1, 2, 3]))
    assert found.dtype == np.float16 and found.tolist() == [1, 5, 7]


def test_numbers_in_kernels_and_loops():
    @kw.kernel
    def scale(x, a, b: float):
        x[kw.index()] *= math.exp(a * b) + max(a, 0.1) + math.erf(b) + math.log(a, 3)

    def loss(x, a, b):
        for step in kw.repeat(3):
            scale[x.shape](x, a, b * step if a > 0 else 0.0)
        return x.sum() * (a / b)

    agrees(loss, X, 0.7, 0.2, argnums=(0, 1, 2))
    assert kw.grad(lambda a: a * a)(3.0) == 6 and kw.grad(lambda a, b: b, 0)(1.0, 2.0) == 0


def test_a_number_does_not_lose_its_derivative():
    with pytest.raises(kw.TraceError, match="np.exp"):
        kw.grad(lambda a, x: (x * math.exp(a)).sum())(0.5, X)
    assert np.isclose(kw.grad(lambda a: a * math.exp(kw.stop_gradient(a)))(0.5), math.exp(0.5))
    assert kw.jit(lambda a: kw.grad(lambda b: a * b * b)(a))(3.0) == 18


def test_layouts_and_aliases():
    grid = np.arange(24.0).reshape(4, 6)
    for x in (grid.T, grid[::-1, ::2], np.broadcast_to(grid[0], (2, 6)), grid.astype(">f8"), grid[:0]):
        np.testing.assert_array_equal(kw.grad(lambda x: (x * x).sum())(x), 2 * x)
    product = kw.grad(lambda a, b: (a * b * b).sum(), (0, 1))
    for a, b in ((X, X), (X[1:], X[:-1])):
        np.testing.assert_allclose(product(a, b), (b * b, 2 * a * b))
    np.testing.assert_allclose(kw.jit(lambda x: kw.grad(lambda y: (x * y).sum())(x))(X), X)

    def stores(a, b):
        b *= a
        return b.sum()

    b = np.ones(4)
    assert kw.grad(stores)(X, b).tolist() == b.tolist() == [1] * 4
    with pytest.raises(kw.InputError, match="overlaps"):
        kw.grad(stores)(X[1:], X[:-1])


def test_structures_and_methods():
    @dataclasses.dataclass
    class Layer:
        weights: np.ndarray
        bias: float

    class Model:
        def __init__(self):
            self.x = X.copy()

        def loss(self, layers):
            self.x *= 2
            return (layers["a"].weights * self.x + layers["a"].bias).sum(), self.x

    model = Model()
    found, doubled = kw.grad(model.loss, has_aux=True)({"a": Layer(np.ones(4), 0.5)})
    assert (found["a"].weights == 2 * X).all() and found["a"].bias == 4
    assert (doubled == 2 * X).all() and (model.x == X).all()
    points = np.ones(2, [("x", float), ("v", float, 2)])
    assert kw.grad(lambda p: (3 * p["x"] + kw.stop_gradient(p)["x"]).sum())(points)["x"].tolist() == [3, 3]


def test_an_optimizer_in_one_graph():
    def loss(w, target):
        total = kw.zeros(())
        total += ((w - target) ** 2).sum()
        return total

    @kw.jit
    def fit(w, target):
        target = target * w
        for _ in kw.repeat(3):
            w = w - 0.25 * kw.grad(loss)(w, target)
        return w

    np.testing.assert_allclose(fit(np.ones(4), X), X + (1 - X) / 8)


def test_second_derivatives():
    assert np.isclose(kw.grad(kw.grad(lambda a: np.sin(a * a)))(0.5), 2 * math.cos(0.25) - math.sin(0.25))
    assert np.isclose(kw.grad(kw.grad(lambda x: np.logaddexp(x, 0)))(np.zeros(())), 0.25)


def test_second_derivatives_at_zero():
    assert kw.grad(lambda x: kw.grad(lambda y: (y * y).sum())(x).sum())(np.arange(2.0)).tolist() == [2, 2]


def test_vjp():
    def function(x, a, n):
        x *= a
        return {"y": x * x, "z": x[:2], "n": n}

    def both(x):
        results, pullback = kw.vjp(function, x, 2.0, 3)
        x[...] = 0
        return results, pullback({"z": np.ones(2), "y": X, "n": None})

    for run in (both, kw.jit(both)):
        results, (by_x, by_a, by_n) = run(X.copy())
        np.testing.assert_allclose(results["y"], 4 * X * X)
        np.testing.assert_allclose(by_x, 8 * X * X + [2, 2, 0, 0])
        assert np.isclose(by_a, 4 * (X**3).sum() + X[:2].sum()) and by_n is None


def test_a_pullback_refuses_what_has_changed():
    def run(x, gain):
        pullback = kw.vjp(lambda x: x * gain, x)[1]
        gain[0] = 5
        return pullback(x)

    def in_a_loop(x, total):
        pullback = kw.vjp(lambda y: x * y, x)[1]
        for _ in kw.repeat(2):
            total += pullback(total)[0]
            x[0] = 5

    for own in (run, kw.jit(run), kw.jit(in_a_loop)):
        with pytest.raises(kw.InputError, match="changed"):
            own(X.copy(), np.ones(4))


@pytest.mark.parametrize("make", [np.array, kw.asarray])
def test_a_pullback_sees_into_arrays_that_only_a_kernel_names(make):
    gain = make(np.r_[np.full(2000, 2.0), np.nan])

    @kw.kernel
    def scale(x):
        x[kw.index()] *= gain[kw.index()]

    def function(x):
        scale[4](x)
        return x

    pullback = kw.vjp(function, X)[1]
    assert pullback(X)[0].tolist() == (2 * X).tolist()
    with pytest.raises(kw.InputError, match="same `jit` function"):
        kw.jit(lambda weights: pullback(weights))(X)
    gain[0] = 5
    with pytest.raises(kw.InputError, match="changed"):
        pullback(X)


def test_a_pullback_sees_into_the_arrays_of_an_object(device):
    class Model:
        gain = kw.asarray(np.float32([1, 2, 3, 4]), device=device)[::2]

        def apply(self, x):
            return x * self.gain

    ones = np.ones(2, np.float32)
    pullback = kw.vjp(Model().apply, ones)[1]
    assert pullback(ones)[0].tolist() == [1, 3]
    Model.gain[0] = 5
    with pytest.raises(kw.InputError, match="changed"):
        pullback(ones)


def test_a_pullback_refuses_to_draw_again():
    generator = np.random.default_rng(0)
    for function in (lambda x: x * generator.random(4), lambda x: x * np.random.rand()):
        with pytest.raises(kw.InputError, match="random"):
            kw.vjp(function, X)[1](X)
    pullback = kw.vjp(lambda x: x * np.random.default_rng(0).random(4), X)[1]
    np.testing.assert_allclose(pullback(X)[0], X * np.random.default_rng(0).random(4))


def test_surrogates():
    @kw.kernel
    def held(x, y, a):
        i = kw.index()
        v = kw.stop_gradient(kw.vec(x[i], a))
        y[i] = (
            kw.with_gradient(round(x[i]), 3 * x[i]) + x[i] * kw.stop_gradient(x[i]) + v.sum() + a * kw.stop_gradient(a)
        )

    def loss(x, a):
        held[x.shape](x, y := kw.empty_like(x), a)
        for step in kw.repeat(2):
            y += kw.stop_gradient(a * step)
        return (y + kw.with_gradient(np.floor(x), 2 * x) + kw.stop_gradient(x)).sum()

    value, (by_x, by_a) = kw.value_and_grad(loss, (0, 1))(X, 0.5)
    assert np.isclose(value, (X.round() + X * X + 2 * X + np.floor(X) + 1.25).sum())
    assert np.allclose(by_x, 5 + X) and by_a == 2


def test_wgsl_leaves_its_arguments():
    module = kw.wgsl("""
        @group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @group(0) @binding(1) var<uniform> gain: f32;
        @compute @workgroup_size(4)
        fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= gain; }
    """)

    def loss(gain, x):
        module.main[4](x=x, gain=gain * gain)
        return x.sum()

    x = np.ones(4, np.float32)
    assert kw.grad(loss)(3.0, x) == 24 and x.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kw.grad(lambda x: x)(X), "one float"),
        (lambda: kw.grad(lambda x: x * 1.0)(3), "by floats"),
        (lambda: kw.grad(kw.sum, 1)(X), "argnums"),
        (lambda: kw.grad(diffuse), "kernel"),
        (lambda: kw.vjp(lambda x: x, X)[1](X[:2]), "shape"),
        (lambda: kw.vjp(lambda x: (x, x), X)[1](X), "form"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(kw.InputError, match=words):
        call()
