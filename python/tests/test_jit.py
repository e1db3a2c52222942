"""What `jit` compiles and when, what it keeps, and what it reports."""

import dataclasses
import gc
import linecache
import math
import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import kernweld as kw

interpreted = kw.jit(device="reference")
GAIN = 2.0


def kernels_made(device):
    statistics = kw.device(device).cache_statistics()
    return statistics.compiler_calls + statistics.disk_hits


def ramp(count=4):
    return np.arange(1, count + 1, dtype=np.float32)


@kw.kernel
def scale(x, y, gain):
    i = kw.index()
    y[i] = gain * x[i]


def energy(x, gain):
    y = kw.empty_like(x)
    scale[x.shape](x, y, gain)
    return kw.sum(y * y)


def test_new_numbers_compile_nothing(device):
    def function(x, gain, count, index, flag):
        return x * (gain / count) + math.sqrt(abs(gain)) * x[index] + flag

    compiled = kw.jit(function, device=device)
    compiled(ramp(), 1.0, 1, 0, True)
    before = kernels_made(device)
    for numbers in [(0.0, 2, 1, False), (-2.5, -7, -1, True), (1e30, 10**6, 3, False)]:
        np.testing.assert_allclose(compiled(ramp(), *numbers), function(ramp(), *numbers), rtol=1e-6)
    assert kernels_made(device) == before
    with pytest.raises(IndexError):
        compiled(ramp(), 1.0, 1, 4, True)


def test_new_shapes_seldom_compile(device):
    compiled = kw.jit(lambda x: x[1:] * 3 - x[:-1], device=device)
    seen = []
    for count in range(100, 120):
        np.testing.assert_array_equal(compiled(x := ramp(count)), x[1:] * 3 - x[:-1])
        seen.append(kernels_made(device))
    assert len(set(seen)) <= 4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_numbers_at_the_edges(dtype):
    compiled, x = interpreted(lambda x, k: x * k), ramp().astype(dtype)
    for k in [1.0, math.inf, -math.inf, math.nan, 1e300, 1e-300, -0.0, 2**31, -(2**63), 2**64 - 1, True, np.int8(-3)]:
        got = compiled(x, k)
        np.testing.assert_array_equal(got, x * k, strict=True)
        assert math.isnan(k) or np.array_equal(np.signbit(got), np.signbit(x * k))


def test_an_integer_that_does_not_fit_is_not_cut():
    with pytest.raises(OverflowError):
        interpreted(lambda x, k: x + k)(np.zeros(2, "u1"), 300)
    with pytest.raises(kw.InputError):
        interpreted(lambda x, k: x + k)(ramp(), 2**64)
    assert interpreted(lambda x, k: x + k * k * k)(np.zeros(1), 2**30) == 2.0**90


def test_a_number_that_python_needs_chooses_the_graph():
    def function(x, count, negates):
        for _ in range(count):
            x = x[1:] + 1
        return -x if negates else x, count * 2, f"{count:03}"

    compiled = interpreted(function)
    for numbers in [(1, False), (2, False), (1, True), (1, False)]:
        np.testing.assert_equal(compiled(ramp(), *numbers), function(ramp(), *numbers))


def test_structures_go_in_and_out():
    @dataclasses.dataclass
    class State:
        x: np.ndarray
        gain: float

    @interpreted
    def function(state, more, *, how="add"):
        state.x *= state.gain
        return {"same": state.x, "new": State(state.x + more["y"][0] if how == "add" else -state.x, 1.0), "none": None}

    state = State(ramp(2), 2.0)
    result = function(state, {"y": [ramp(2)]})
    assert result["same"] is state.x and result["new"].x.tolist() == [3, 6] and result["none"] is None
    assert function(state, {"y": [ramp(2)]}, how="negate")["new"].x.tolist() == [-4, -8]


def test_results_are_new_each_time(device):
    compiled = kw.jit(lambda x: (x + 1, kw.zeros(2), x[1:], np.zeros(2, "f4")), device=device)
    first = compiled(x := ramp())
    first[1][:] = first[3][:] = 7
    assert not np.any(compiled(x * 2)[1::2]) and first[0].tolist() == [2, 3, 4, 5]


def gained(x):
    return x * GAIN


def test_no_stale_code_runs(monkeypatch):
    settings, offsets, weights, shift = SimpleNamespace(power=1), {"all": [0]}, np.ones(4, "f4"), 0

    def function(x):
        return gained(x) ** settings.power * (weights * 2) + weights + offsets["all"][0] + shift

    def check():
        np.testing.assert_allclose(compiled(ramp()), function(ramp()))

    compiled = interpreted(function)
    check()
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    check()
    monkeypatch.setitem(globals(), "gained", lambda x: x - 1)
    check()
    settings.power = 2
    check()
    offsets["all"][0] = 5
    check()
    weights[2] = 7
    check()
    weights, shift = weights + 1, 4
    check()


def test_a_kernel_follows_its_scope_and_its_definition():
    step = 1

    @kw.kernel(device="reference")
    def change(x):
        x[kw.index()] += step

    compiled, x = interpreted(lambda x: change[1](x)), np.zeros(1)
    for step in (1, 10):  # noqa: B007
        compiled(x)
        change[1](x)
    assert x == 22

    @kw.kernel
    def change(x):
        x[kw.index()] = -1

    compiled(x)
    assert x == -1


def test_a_constant_that_changes_reaches_the_device(device):
    weights, own = np.ones(4, "f4"), kw.asarray(ramp(), device=device)
    compiled = kw.jit(lambda x, at: x * weights + own[at], device=device)
    assert compiled(ramp(), 0).tolist() == [2, 3, 4, 5]
    weights[:] = 2
    assert compiled(ramp(), 3).tolist() == [6, 8, 10, 12]


class Spring:
    def __init__(self):
        self.x, self.parts = ramp(), [SimpleNamespace(v=np.zeros(4, "f4"))]
        self.dt, self.log, self.labels = 0.1, [], np.array(["unused"])

    def force(self):
        return -self.x

    def plain(self):
        self.parts[0].v += self.dt * self.force()
        self.x += self.dt * self.parts[0].v
        return self.x.sum()

    step = interpreted(plain)


def test_a_method_works_on_its_objects_arrays():
    ours, other, numpys = Spring(), Spring(), Spring()
    for step in range(6):
        ours.log.append(other.step())
        assert ours.step() == pytest.approx(numpys.plain())
        for spring in (ours, other, numpys):
            spring.dt *= 1 + step % 2
            spring.x = spring.x + 1 if step == 2 else spring.x
    np.testing.assert_allclose([ours.x, other.x], [numpys.x] * 2, rtol=1e-5)
    assert interpreted(ours.plain)() == pytest.approx(numpys.plain())
    assert ours.step.explain().launches > 0


def test_what_would_happen_only_once_is_refused():
    outside, kept, calls = ramp(), [], 0

    def counts(spring, x):
        nonlocal calls
        calls += 1

    def changes_a_constant(spring, x):
        weights = np.ones(4)
        x *= weights
        weights[:] = 2

    for function in [
        lambda spring, x: setattr(spring, "x", spring.x + 1),
        lambda spring, x: setattr(spring, "dt", spring.dt + spring.x.size),
        lambda spring, x: np.add(outside, 1, out=outside),
        lambda spring, x: np.add(outside, x, out=outside),
        lambda spring, x: np.zeros(4, "f4").__iadd__(x),
        lambda spring, x: kept.append(x + 1),
        lambda spring, x: SimpleNamespace(y=x + 1),
        counts,
        changes_a_constant,
    ]:
        with pytest.raises(kw.TraceError):
            interpreted(function)(Spring(), ramp())


def test_asarray_makes_a_constant_a_temporary():
    compiled = interpreted(lambda x: kw.asarray(np.ones(4, "f4")).__iadd__(x))
    assert compiled(ramp()).tolist() == compiled(ramp()).tolist() == [2, 3, 4, 5]


def test_a_function_keeps_no_array_of_its_callers(device):
    compiled = kw.jit(lambda x, k: (x * k, k + 1), device=device)
    gc.disable()
    try:
        for _ in range(2):
            x = ramp()
            references = [weakref.ref(x), weakref.ref(compiled(x, 2.0)[0])]
            del x
            assert [it() for it in references] == [None, None]
    finally:
        gc.enable()


def test_many_calls_take_no_more_memory(device):
    compiled, pool, x = kw.jit(energy, device=device), kw.device(device).pool, kw.asarray(ramp(), device=device)

    def after(calls):
        for call in range(calls):
            compiled(x, float(call))
        gc.collect()
        return sys.getallocatedblocks(), pool.statistics().bytes_in_use

    (blocks, used), (more_blocks, more_used) = after(10), after(1000)
    assert more_blocks - blocks < 200 and more_used <= used


def test_threads_share_a_function(device):
    compiled = kw.jit(energy, device=device)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: compiled(ramp(), float(k)), range(200))) == [30 * k * k for k in range(200)]


def script(tmp_path, text):
    (path := tmp_path / "script.py").write_text(
        "import os, signal, threading\nimport numpy as np, kernweld as kw\n" + text
    )
    return subprocess.Popen([sys.executable, path], stdout=subprocess.PIPE, text=True)


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_other_threads_go_on_and_ctrl_c_stops_a_run(tmp_path, device):
    child = script(
        tmp_path,
        f"""
@kw.jit(device="{device}")
def spin(x, count):
    for _ in kw.repeat(count):
        for _ in kw.repeat(count):
            x[...] = np.sin(x[::-1]) + 1
        kw.until(x[0] > 9)
spin(x := np.zeros(64, "f4"), 1)
# A shell's background jobs inherit a SIGINT that is ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, lambda: print("running", flush=True)).start()
try:
    spin(x, 10**5)
except KeyboardInterrupt:
    spin(x := np.zeros(64, "f4"), 1)
    print(x[0])
""",
    )
    try:
        assert child.stdout.readline() == "running\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=30)[0] == "1.0\n"
    finally:
        child.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only there")
def test_a_forked_process_goes_on(tmp_path):
    child = script(
        tmp_path,
        """
total = kw.jit(lambda x: (x + 1).sum())
own = kw.asarray(np.ones(1 << 20, "f4"))
total(own)
if os.fork() == 0:
    signal.alarm(20)
    print(total(own).item(), total(own.numpy()).item(), flush=True)
else:
    os.wait()
""",
    )
    try:
        assert child.communicate(timeout=30)[0] == "2097152.0 2097152.0\n"
    finally:
        child.kill()


def test_errors_are_of_their_kinds():
    with pytest.raises(kw.InputError):
        kw.device("abacus")
    with pytest.raises(kw.UnavailableError):
        kw.device("cuda:99")
    with pytest.raises(kw.UnsupportedError):
        kw.device("cpu").pool.prewarm(1 << 50)
    with pytest.raises(kw.UnsupportedError, match="mask"):
        interpreted(lambda x: x)(np.ma.array([1.0]))
    with pytest.raises(kw.TraceError):
        kw.when(True)


def test_reports(device):
    compiled, x = kw.jit(energy, device=device), ramp()
    explanation, profile, check = (report(x, 2.0) for report in (compiled.explain, compiled.profile, compiled.check))
    assert explanation.launches < explanation.original_node_count and "fused scale" in str(explanation)
    assert "scale" in explanation.emit("ir")
    assert "test_jit.py" in str(profile.data) and check.passed
    assert compiled(x, 2.0) == compiled(x, -2.0) == 120
    assert compiled.statistics().successful_executions == 2 <= kw.statistics().total_executions
    pool = kw.device(device).pool
    pool.prewarm(1 << 16, 2)
    assert pool.statistics().total_bytes_in_pool >= 1 << 17
    pool.trim()
    assert pool.statistics().total_bytes_in_pool == 0


def test_a_notebooks_cell_is_named_and_escaped(monkeypatch):
    name = "<cell <script>>"
    text = "@kw.kernel\ndef race(x):\n    x[0] = kw.index()  # <script>\nrun = kw.jit(lambda x: race[4](x))\n"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    exec(compile(text, name, "exec"), scope := {"kw": kw})  # noqa: S102
    run, x = scope["run"], ramp()
    check, profile = run.check(x), run.profile(x)
    assert not check.passed and f"{name}:3" in str(check) and x.tolist() == [1, 2, 3, 4]
    for page in (check._repr_html_(), run.explain(x)._repr_html_(), profile._repr_html_(), profile.html):
        assert "<script>" not in page


def test_explain_has_the_lines_and_the_variables_of_a_graph_that_fuses_whole():
    @kw.jit(device="reference")
    def run(x):
        doubled = kw.empty_like(x)
        doubled[...] = 2 * x
        return doubled + 1

    text, first = str(run.explain(np.ones(8))), run.__wrapped__.__code__.co_firstlineno
    assert f"{__file__}:{first + 3}: multiply, copy" in text and f"{__file__}:{first + 4}: add" in text
    assert "doubled" in text


def test_a_method_that_another_function_calls_is_not_stale():
    scale = 1.0

    class Model:
        gain = 1.0

        @kw.jit
        def inner(self, x):
            return x * self.gain * scale

        @kw.kernel
        def kernel(self, x):
            x[0] *= self.gain * scale

        @kw.jit(device="reference")
        def outer(self, x):
            return self.inner(x)

    def launching(find):
        def function(x):
            find()[1](copy := x.copy())
            return copy

        return kw.jit(function, device="reference")

    model, x = Model(), np.ones(1)
    inner, kernel = model.inner, model.kernel
    functions = [model.outer, kw.jit(lambda x: inner(x), device="reference")]
    functions += [launching(lambda: model.kernel), launching(lambda: kernel)]
    assert [function(x)[0] for function in functions] == [1] * 4
    model.gain = 2.0
    assert [function(x)[0] for function in functions] == [2] * 4
    scale = 3.0
    assert [function(x)[0] for function in functions] == [6] * 4


def test_what_an_operator_of_a_class_reads_is_not_stale():
    class Gain:
        value = 1.0

        def __mul__(self, x):
            return x * self.value

    gain = Gain()
    function = kw.jit(lambda x: gain * x, device="reference")
    assert function(np.ones(1))[0] == 1
    gain.value = 2.0
    assert function(np.ones(1))[0] == 2


def test_keywords_and_structures_find_their_own_graphs():
    def function(a=0.0, b=0.0, how=None):
        return ramp() * sum(a if isinstance(a, list) else [a]) - b * (2 if how == "twice" else 1)

    compiled = interpreted(function)
    calls = [
        ((1.0, 2.0), {}),
        ((1.0,), {"b": 3.0}),
        ((), {"a": 1.0, "b": 4.0}),
        ((), {"b": 1.0, "a": 4.0}),
        ((), {"b": 5.0}),
        (([1.0, 2.0],), {}),
        ((), {"b": 1.0, "a": [2.0, 3.0]}),
        ((1.0, 2.0, "twice"), {}),
        ((1.0, 2.0, None), {}),
        ((), {"how": "twice", "b": ramp()}),
        ((), {"how": "once", "b": ramp()}),
    ]
    for arguments, keywords in calls * 2:
        np.testing.assert_array_equal(compiled(*arguments, **keywords), function(*arguments, **keywords))


def test_objects_that_come_and_go_are_not_mistaken():
    class Scaler:
        def __init__(self, gain):
            self.gain, self.offset = gain, ramp() * gain

        @interpreted
        def apply(self, x):
            return x * self.gain + self.offset

    for gain in range(80):
        scaler = Scaler(float(gain))
        for count in (1, 4, 1):
            np.testing.assert_array_equal(scaler.apply(x=ramp(count)), (ramp(count) + ramp()) * gain)
    scaler.offset = np.zeros(1, np.float32)
    np.testing.assert_array_equal(scaler.apply(x=ramp()), ramp() * gain)


@pytest.mark.parametrize("number", [1 << 64, -(1 << 63) - 1])
def test_an_integer_of_more_than_64_bits_is_refused_after_one_of_64(number):
    compiled = interpreted(lambda x, count: x * float(count > 0) + count % 2)
    for call in (lambda it: compiled(ramp(), it), lambda it: compiled(ramp(), count=it)):
        np.testing.assert_array_equal(call((1 << 63) + 1), ramp() + 1)
        with pytest.raises(kw.InputError, match="more than 64 bits"):
            call(number)


def test_a_bound_jit_method_can_be_compiled_again():
    class Counter:
        def __init__(self):
            self.total = ramp()

        @interpreted
        def add(self, amount):
            self.total += amount

    counter = Counter()
    add = kw.jit(counter.add, device="reference", optimize=False)
    for _ in range(3):
        add(2.0)
    np.testing.assert_array_equal(counter.total, ramp() + 6)


def test_a_proxy_of_an_array_does_not_make_its_class_a_constant():
    class Foreign:
        def __init__(self):
            self.export = ramp().__dlpack__

        def __dlpack__(self, **options):
            return self.export(**options)

        def __dlpack_device__(self):
            return 1, 0

    first = Foreign()
    interpreted(lambda _, x: x * 2)(weakref.proxy(first), ramp())
    compiled = interpreted(lambda x: x * 2)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(Foreign()), ramp() * 2)
    assert compiled._find((Foreign(),), {})[0] is compiled._find((Foreign(),), {})[0]
