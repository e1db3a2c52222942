"""Loops and branches of the graph, against the same in Python."""

import numpy as np
import pytest

import kernweld as kw

interpreted = kw.jit(device="reference")


def ramp(count=4):
    return np.arange(1, count + 1, dtype=np.float32)


def test_jacobi_with_slices(device):
    def jacobi(u, steps, loop):
        for _ in loop(steps):
            u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])

    ours = np.random.default_rng(0).random((9, 11), np.float32)
    numpys, compiled = ours.copy(), kw.jit(jacobi, device=device)
    for steps in (5, 0, -3, 2):
        compiled(ours, steps, kw.repeat)
        jacobi(numpys, steps, range)
        np.testing.assert_allclose(ours, numpys, rtol=1e-5)


def test_conjugate_gradients(device):
    @kw.jit(device=device)
    def solve(a, b, tolerance):
        x, r, p = np.zeros_like(b), b.copy(), b.copy()
        old, steps = r @ r, kw.zeros((), np.int32)
        for _ in kw.repeat(1000):
            ap = a @ p
            alpha = old / (p @ ap)
            x = x + alpha * p
            r -= alpha * ap
            new = r @ r
            kw.until(np.sqrt(new) < tolerance)
            p = r + new / old * p
            old = new
            steps += 1
        return x, steps

    a, b = (np.diag(ramp(12) + 2) - np.eye(12, k=1) - np.eye(12, k=-1)).astype("f4"), ramp(12)
    x, steps = solve(a, b, 1e-4)
    np.testing.assert_allclose(a @ x, b, atol=1e-3)
    assert 3 < steps < 20


@pytest.mark.parametrize("count", [0, 1, 5])
def test_arrays_that_are_rebound_are_carried(count):
    def function(x, count, loop):
        state, last = {"sum": x * 0}, x * 9
        a, b = x * 0, x * 0 + 1
        for outer in loop(count):
            a, b = b.copy(), a + b
            last = a * 2
            for inner in loop(outer):
                x = (x + inner)[::-1]
                state["sum"] = state["sum"] + x
        return x, a, b, last, state["sum"]

    np.testing.assert_array_equal(interpreted(function)(ramp(), count, kw.repeat), function(ramp(), count, range))


def test_a_rebound_array_that_a_closure_or_a_late_branch_reads():
    def function(x, loop, restarts=False):
        y = x + 1

        def doubled():
            return x * 2

        for _ in loop(3):
            x = doubled()
            if restarts:
                y = x
            y = y + 1
        return x, y

    np.testing.assert_array_equal(interpreted(function)(ramp(), kw.repeat), function(ramp(), range))


def test_until():
    @interpreted
    def halve(x):
        for _ in kw.repeat(100):
            previous = x
            x = x / 2
            kw.until((previous - x).max() < 0.3)
        done = kw.zeros((), bool)
        for _ in kw.repeat(100, until=done):
            x += 1
            done = x[0] > 3
        for step in kw.repeat(100):
            x += 10
            kw.until(step == 1)
        return x

    np.testing.assert_array_equal(halve(ramp()), ramp() / 16 + 23)


def test_counters_index_and_compute_as_in_python(device):
    def function(x, out, count, loop):
        for step in loop(count):
            out[step] = x[-1 - step] * (step * 0.5) + x[(step - 3) % 4] + (step - 3) // 2

    ours, numpys = np.zeros((2, 4), np.float32)
    kw.jit(function, device=device)(ramp(), ours, 4, kw.repeat)
    function(ramp(), numpys, 4, range)
    np.testing.assert_array_equal(ours, numpys)


def test_a_count_that_the_device_finds():
    @interpreted
    def function(x):
        total = kw.zeros(())
        for step in kw.repeat((x > 1).sum()):
            total += x[step]
        for _ in kw.repeat(-(x > 1).sum()):
            total += 100
        return total

    assert function(ramp()) == 6


def test_zeros_in_a_loop_are_new_each_time():
    @interpreted
    def function(x):
        for step in kw.repeat(3):
            fresh = kw.zeros_like(x)
            fresh[step] = 1
            x += fresh + kw.histogram(kw.full(1, step), 4)

    function(x := ramp())
    assert x.tolist() == [3, 4, 5, 4]


CONDITIONS = [
    lambda step, k: (step - 3) % 2 == 1,
    lambda step, k: (step - 3) // 2 == -1,
    lambda step, k: (step > 1) & (step < k),
    lambda step, k: step * 0.4 > 1,
    lambda step, k: step - 2,
    lambda step, k: k - 4.5,
    lambda step, k: k > 9,
    lambda step, k: 0.5,
    lambda step, k: False,
]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_condition_is_pythons(condition):
    @interpreted
    def function(out, k):
        for step in kw.repeat(len(out)):
            with kw.when(condition(step, k)):
                out[step] = 1
            with kw.otherwise():
                out[step] = 2

    function(out := np.zeros(6), 4)
    assert out.tolist() == [1 if condition(step, 4) else 2 for step in range(6)]


def test_branches_on_arrays(device):
    @kw.jit(device=device)
    def function(x):
        z = x + 1
        with kw.when(x[0] > 0):
            x[0] = -1
            y = x * 2
            z = z * 10
        with kw.otherwise():
            y = x * 3
        return y, z

    x = ramp(2)
    assert np.array(function(x)).tolist() == [[-2, 4], [20, 30]]
    assert np.array(function(x)).tolist() == [[-3, 6], [0, 3]]


@pytest.mark.parametrize("count", [2, 3])
def test_swap(count):
    @interpreted
    def function(a, b, count):
        for _ in kw.repeat(count):
            kw.swap(a, b)
            kw.swap(a[::2], a[1::2])

    function(a := ramp(2), b := -ramp(2), count)
    assert [*a, *b] == ([2, 1, -2, -1] if count == 2 else [-1, -2, 2, 1])


def changes_a_number(x):
    t = 0.0
    for _ in kw.repeat(3):
        x += t
        t += 1


def exchanges_names(x):
    y = x + 1
    for _ in kw.repeat(3):
        y += x
        x, y = y, x


def starts_from_numpy(x):
    total = np.zeros(4, np.float32)
    for _ in kw.repeat(3):
        total = total + x
    return total


def starts_from_none(x):
    total = None
    for _ in kw.repeat(3):
        total = x * 1 if total is None else total + x
    return total


def appends(x):
    steps = []
    for _ in kw.repeat(3):
        steps.append(x * 2)
    return steps


def shares_its_start(x):
    y = x
    for _ in kw.repeat(3):
        y = y + x
    return y


def shares_its_start_with_a_callers_closure(x):
    def iterate(step, y):
        for _ in kw.repeat(3):
            y = step(y)
        return y

    return iterate(lambda y: y + x, x)


def keeps_the_one_before(x):
    previous = x
    for _ in kw.repeat(3):
        previous = x
        x = x * 2
    return previous


def changes_a_shape(x):
    for _ in kw.repeat(3):
        x = x[1:] * 2
    return x


def breaks(x):
    for _ in kw.repeat(3):
        break


def returns_from_a_branch(x):
    with kw.when(x[0] > 5):
        return x * 2
    return x * 3


def continues_from_a_branch(x):
    for step in kw.repeat(3):
        with kw.when(step == 1):
            continue
        x += 1


def sums_a_generator(x):
    return sum(x * step for step in kw.repeat(3))


def asks_for_the_counter(x):
    for step in kw.repeat(3):
        x[:step] = 0


def uses_the_counter_afterwards(x):
    for step in kw.repeat(3):
        x += step
    x += step


def ends_no_loop(x):
    kw.until(x[0] > 0)


def has_no_first_branch(x):
    with kw.otherwise():
        x += 1


@pytest.mark.parametrize(
    "function",
    [
        *(changes_a_number, exchanges_names, starts_from_numpy, starts_from_none, appends, changes_a_shape),
        *(shares_its_start, shares_its_start_with_a_callers_closure, keeps_the_one_before, breaks, sums_a_generator),
        *(returns_from_a_branch, continues_from_a_branch),
        *(asks_for_the_counter, uses_the_counter_afterwards, ends_no_loop, has_no_first_branch),
    ],
)
def test_what_one_pass_cannot_say_is_refused(function):
    with pytest.raises(kw.InputError if function is uses_the_counter_afterwards else kw.TraceError):
        interpreted(function)(ramp())
