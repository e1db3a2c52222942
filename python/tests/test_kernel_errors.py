"""What a kernel cannot do raises an exception that shows the line and says what to write."""

import math
import random
import runpy
import textwrap

import numpy as np
import pytest

import kernweld as kw

#: Each body, of which the last line is at fault, with a part of the message.
CASES = [
    ("raise ValueError", "Store a flag"),
    ("import os", "Import it outside"),
    ("assert a[i] > 0", "Write an `if`"),
    ("assert a.ndim == 2, 'two axes'", "two axes"),
    ("a[i / 2] = 0", "divide with `//`"),
    ("a[i, 0] = 0", "has 1 axes"),
    ("a[kw.vec(i)] = 0", "a[tuple(v)]"),
    ("a[i] = a[i : 2 * i].sum()", "ends of a slice"),
    ("a[i] = a[i - 1 : i + 2].sum()", "may pass an end"),
    ("a[i] = missing", "`missing` is not defined"),
    ("y, x = kw.index()", "2 values from one number"),
    ("a[i] = 1 if a else 0", "`any()` or `all()`"),
    ("a[i] = None", "a number is needed"),
    ("b[i] += 300", "does not fit in uint8"),
    ("a[i] = i % 2**70 // 3**50", "at most 64 bits"),
    ("a[i] = 2 ** (i - 2)", "float(b) ** e"),
    ("a[i] = a[i] * 1j", "a number is needed"),
    ("a[i] = np.exp(complex(a[i], 1)).real", "no `exp` of complex"),
    ("a[i] = math.gamma(a[i])", "Write it out"),
    ("a[i] = max(a, key=abs)", "not as `max(..., key=...)`"),
    ("a[i] = random.random()", "kw.random.Generator"),
    ("a[i] = np.random.rand()", "kw.random.Generator"),
    ("a[i] = {0: 1}.get(i, 0)", "a key has to be a constant"),
    ("a[i] = max(x for x in a if x > 0)", "x if test else 0"),
    ("a[i] = max(a[k] for k in range(i))", "Write a `for` statement"),
    ("a[i] = kw.argsort(a)[0]", "belongs in a `jit` function"),
    ("TABLE[0] = a[i]", "Give this to it as an argument"),
    ("SEEN.append(i)", "cannot change what it did not make"),
    ("kw.workgroup.barrier()", "@kw.kernel(workgroup=256)"),
    ("kw.atomic.add(a[i], 0, 1)", "kw.atomic.add(a, i, value)"),
    ("kw.atomic.add(b, i, 1)", "32 or 64 bits"),
    ("kw.atomic.xor(a, i, 1)", "only integers"),
    ("a[i] = kw.atomic.min(a, 0, 1) < 1", "no old value"),
    ("total = a[0, ...]\ntotal += 1", "Update `total[()]`"),
    ("v = kw.vec(0, 0)\nv += a[i]", "kw.vec(0.0, 0.0)"),
    ("x = None\nif i > 1:\n    x = i\na[i] = x", "`x` is an `int` or None"),
    ("x = (1, 2) if i else (1, 2, 3)", "a `tuple` of 2 or a `tuple` of 3"),
    ("xs = []\nfor k in range(i):\n    xs.append(k)", "Use `kw.local`"),
    ("for k in range(5000):\n    a[k] = math.gamma(k)", "`gamma` only of constants"),
    ("row = a[:2] if i else a[2:]\nrow[0] = 1", "Choose an index"),
    ("v = w = kw.local(2)\nif i:\n    v = v + 1\nv[0] = 5\na[i] = w[0]", "its own `copy()`"),
    ("v = w = kw.local(2)\nfor k in range(i):\n    v = v + 1\nw[0] = 5\na[i] = v[0]", "its own `copy()`"),
    ("def f(n):\n    return n * f(n - 1) if n else 1\na[i] = f(i)", "cannot recurse"),
]


def failure(function):
    with pytest.raises(kw.KernelError) as caught:
        kw.kernel(function, device="reference")[4](np.ones(4, np.float32), np.ones(4, np.uint8))
    return str(caught.value)


@pytest.mark.parametrize(("body", "advice"), CASES)
def test_the_line_and_the_advice(body, advice, tmp_path):
    path = tmp_path / "faulty.py"
    path.write_text(text := f"def faulty(a, b):\n    i = kw.index()\n{textwrap.indent(body, '    ')}")
    scope = {"kw": kw, "np": np, "math": math, "random": random, "TABLE": np.zeros(2), "SEEN": []}
    message = failure(runpy.run_path(str(path), scope)["faulty"])
    assert f'faulty.py", line {len(text.splitlines())}\n    {body.splitlines()[-1].strip()}' in message
    assert advice in message


def test_a_helpers_fault_shows_each_call_once():
    def inner(x):
        return x.missing

    def outer(a, b):
        a[0] = inner(a[1])

    lines = failure(outer).splitlines()
    assert [line.strip() for line in lines[2::2]] == ["a[0] = inner(a[1])", "return x.missing"]


def test_a_kernel_returns_nothing():
    assert "Store it to an array" in failure(lambda a, b: a[0])


def test_a_function_with_no_source():
    with pytest.raises(kw.KernelError, match="in a file or a notebook"):
        kw.kernel(eval("lambda a: None"))


def test_the_functions_of_kernels_elsewhere():
    for function in (kw.index, kw.workgroup.barrier, kw.subgroup.lane, lambda: kw.random.Generator(1)):
        with pytest.raises(kw.KernelError, match="only inside a kernel"):
            function()
