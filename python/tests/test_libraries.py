"""The arrays of PyTorch, CuPy, JAX and any library with DLPack, and the streams of the first two."""

import contextlib
import gc
import os
from types import SimpleNamespace

import numpy as np
import pytest

import kernweld as kw

# JAX would otherwise take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
#: It keeps a GPU busy for about a quarter of a second.
CYCLES = 500_000_000


def ramp(count=4):
    return np.arange(1, count + 1, dtype=np.float32)


@kw.jit
def affine(x, gain):
    return x * gain + 1


@kw.jit
def add_to(x, y):
    x += y


@kw.jit
def centred(x, steps):
    """It has several launches, a loop and temporaries."""
    for _ in kw.repeat(steps):
        x = np.roll(x, 1) - x.max()
    return x


def centred_by_numpy(x, steps):
    for _ in range(steps):
        x = np.roll(x, 1) - x.max()
    return x


def open_library(name, device):
    """`put` makes one of its arrays, `get` one of NumPy's, and `has` tells its own on that device."""
    if device not in ("cpu", "cuda") or (name, device) == ("cupy", "cpu"):
        pytest.skip(f"{name} has no arrays on {device}")
    module = pytest.importorskip(name)
    if name == "torch":
        return SimpleNamespace(
            module=module,
            put=lambda array: module.tensor(array, device=device),
            get=lambda array: array.cpu().numpy(),
            has=lambda array: isinstance(array, module.Tensor) and array.device.type == device,
        )
    if name == "cupy":
        return SimpleNamespace(
            module=module, put=module.array, get=module.asnumpy, has=lambda array: isinstance(array, module.ndarray)
        )
    place = module.devices(device)[0]
    return SimpleNamespace(
        module=module,
        put=lambda array: module.device_put(array.copy(), place),
        get=np.asarray,
        has=lambda array: isinstance(array, module.Array) and array.devices() == {place},
    )


@pytest.fixture(params=["torch", "cupy", "jax"])
def library(request, device):
    return open_library(request.param, device)


@pytest.fixture(params=["torch", "cupy"])
def mutable(request, device):
    return open_library(request.param, device)


@pytest.fixture
def torch(device):
    return open_library("torch", device).module


def test_results_are_of_the_callers_library(library):
    x = library.put(ramp(6).reshape(2, 3))
    results = kw.jit(lambda x: (x.T * 2, x.sum(), x > 2, x[:0] + 1, kw.zeros(3), x))(x)
    assert all(map(library.has, results)) and results[-1] is x
    expected = [[[2, 8], [4, 10], [6, 12]], 21, [[False, False, True], [True] * 3], [], [0, 0, 0]]
    assert [library.get(it).tolist() for it in results[:-1]] == expected


def test_numpys_arrays_go_with_any(library):
    result = kw.jit(lambda x, y: x + y)(ramp(), library.put(ramp()))
    assert library.has(result) and library.get(result).tolist() == [2, 4, 6, 8]


def test_a_result_outlives_its_function(library):
    function = kw.jit(lambda x: x * 3)
    results = [function(library.put(ramp() + call)) for call in range(3)]
    del function
    gc.collect()
    assert [library.get(it)[0] for it in results] == [3, 6, 9]


@pytest.mark.parametrize("view", [np.s_[1], np.s_[:, 1:4], np.s_[::2, ::3], np.s_[2, 2:3]])
def test_views_are_written_in_place_and_nothing_beside_them(mutable, view):
    expected = ramp(35).reshape(5, 7)
    x = mutable.put(expected)
    add_to(x[view], affine(x[view], 2.0))
    expected[view] += expected[view] * 2 + 1
    np.testing.assert_array_equal(mutable.get(x), expected)


def test_transposed_overlapping_and_small_elements(mutable):
    x, small = mutable.put(ramp(16).reshape(4, 4)), mutable.put(np.ones(40, np.uint8))
    add_to(x, x.T)
    add_to(small[3:20], small[2:19])
    kw.jit(lambda x: x.fill(0))(small[32:35])
    np.testing.assert_array_equal(mutable.get(x), ramp(16).reshape(4, 4) + ramp(16).reshape(4, 4).T)
    assert mutable.get(small).tolist() == [1] * 3 + [2] * 17 + [1] * 12 + [0] * 3 + [1] * 5


def test_products_of_new_arrays(mutable):
    product = kw.jit(lambda a, b: a @ b.T)
    arrays = [(ramp(64 * 64).reshape(64, 64) + call) % 5 for call in range(3)]
    results = [product(mutable.put(it), mutable.put(it + 1)) for it in arrays]
    for array, result in zip(arrays, results, strict=True):
        np.testing.assert_array_equal(mutable.get(result), array @ (array + 1).T)


def test_reports_leave_the_arrays_alone(mutable):
    x, y = mutable.put(ramp()), mutable.put(ramp())
    assert add_to.check(x, y).passed and "add" in str(add_to.profile(x, y))
    assert mutable.get(x).tolist() == [1, 2, 3, 4]


def test_jax_is_not_written(device):
    jax = open_library("jax", device)
    with pytest.raises(kw.InputError, match="JAX"):
        add_to(jax.put(ramp()), jax.put(ramp()))


def test_libraries_mix(device):
    torch, jax = open_library("torch", device), open_library("jax", device)
    x = torch.put(ramp())
    add_to(x, jax.put(ramp()) * 2)
    add_to(x, kw.asarray(ramp(), device=device))
    add_to(x, open_library("cupy", device).put(ramp()) if device == "cuda" else ramp())
    assert torch.get(x).tolist() == [5, 10, 15, 20]


def test_kernwelds_arrays_go_out_and_come_in_without_the_host(torch, device):
    own = kw.asarray(torch.tensor(ramp(6), device=device))
    tensor = torch.from_dlpack(own[1::2])
    add_to(own, own)
    assert own.device is kw.device(device) and tensor.device.type == device
    del own
    gc.collect()
    assert kw.asarray(np.zeros(6, "f4"), device=device).size == 6 and tensor.tolist() == [4, 8, 12]


def test_any_array_with_dlpack():
    class Foreign:
        def __init__(self, array):
            self.__dict__["array"] = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    add_to(Foreign((x := ramp())[::-2]), ramp(2))
    assert x.tolist() == [1, 4, 3, 5]
    assert np.from_dlpack(affine(Foreign(x), 2.0)).tolist() == [3, 9, 7, 11]


def test_bfloat16(torch, device):
    x = torch.tensor(ramp(), device=device).bfloat16()
    result = affine(x, 0.5)
    assert result.dtype == torch.bfloat16 and torch.equal(result, x * 0.5 + 1)


def test_gradients_are_not_lost_in_silence(torch, device):
    weights, x = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    affine(weights, 2.0).sum().backward()
    assert weights.grad.tolist() == [2] * 4
    with torch.no_grad():
        assert affine(weights, 2.0).tolist() == [3] * 4
    loss = (weights * x).sum()
    add_to(x, x)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with torch.inference_mode():
        add_to(y := x.clone(), x)
    assert y.tolist() == [4] * 4


def test_tensors_of_a_scope_and_of_a_module(torch, device):
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.zeros(4, device=device)

        @kw.jit
        def forward(self, x):
            self.total += x * (weights * 2)
            return self.total * 1

    layer, x, weights = Layer(), torch.tensor(ramp(), device=device), torch.ones(4, device=device)
    assert layer(x).tolist() == [2, 4, 6, 8]
    assert layer(x).tolist() == [4, 8, 12, 16]
    weights += 1
    assert layer(x).tolist() == layer.total.tolist() == [8, 16, 24, 32]


@pytest.fixture(params=["torch", "cupy"])
def streams(request, device):
    """A library on CUDA, where `busy()` enters a new stream that has a long wait at its head."""
    if device != "cuda":
        pytest.skip("only CUDA has streams")
    library = open_library(request.param, device)
    cuda = library.module.cuda
    if request.param == "torch":
        new, enter, wait = cuda.Stream, cuda.stream, lambda: cuda._sleep(CYCLES)
        library.is_done, library.synchronize = lambda stream: stream.query(), cuda.synchronize
    else:
        code = f'extern "C" __global__ void spin() {{ for (long long t = clock64(); clock64() - t < {CYCLES};) {{}} }}'
        spin = library.module.RawKernel(code, "spin")
        new, enter, wait = lambda: cuda.Stream(non_blocking=True), lambda it: it, lambda: spin((1,), (1,), ())
        library.is_done, library.synchronize = lambda stream: stream.done, cuda.runtime.deviceSynchronize

    @contextlib.contextmanager
    def entered(stream, is_busy):
        with enter(stream):
            if is_busy:
                wait()
            yield

    library.new, library.entered = new, entered
    return library


@pytest.mark.parametrize(
    ("function", "reference"),
    [(affine, lambda x, gain: x * gain + 1), (centred, centred_by_numpy)],
    ids=["one", "many"],
)
def test_work_goes_in_the_callers_stream_with_no_wait(streams, function, reference):
    x, stream = streams.put(ramp(1000)), streams.new()
    streams.synchronize()
    # The first round compiles and allocates, which may wait for the device.
    for is_busy in (False, True):
        with streams.entered(stream, is_busy):
            x += 1
            # Each temporary is freed as soon as its call has returned, and each call has other numbers.
            results = [function(x * 2, number) - 1 for number in range(1, 9)]
            was_done = streams.is_done(stream)
        streams.synchronize()
        for number, result in enumerate(results, 1):
            np.testing.assert_array_equal(streams.get(result), reference((ramp(1000) + 1 + is_busy) * 2, number) - 1)
        del results, result
    assert not was_done


def test_two_streams_take_turns(streams):
    inputs, pair = [streams.put(ramp(1000) + at) for at in range(4)], [streams.new(), streams.new()]
    centred(inputs[0], 1)
    streams.synchronize()
    results = []
    for at, x in enumerate(inputs):
        with streams.entered(pair[at % 2], at == 0):
            results.append(centred(x, at + 1))
    streams.synchronize()
    for at, result in enumerate(results):
        np.testing.assert_array_equal(streams.get(result), centred_by_numpy(ramp(1000) + at, at + 1))


def test_a_run_with_other_arrays_follows_the_callers_stream(streams):
    x, stream, jax = streams.put(ramp()), streams.new(), open_library("jax", "cuda")
    add, ones = kw.jit(lambda x, y: x + y), np.ones(4, "f4")
    for turn, other in enumerate([ones, kw.asarray(ones, device="cuda"), jax.put(ones)], 1):
        add(x, other)
        streams.synchronize()
        with streams.entered(stream, True):
            x += 1
            np.testing.assert_array_equal(streams.get(add(x, other)), ramp() + turn + 1)


def test_a_tensor_of_another_stream_is_not_reused_too_early(torch, device):
    if device != "cuda":
        pytest.skip("only CUDA has streams")
    x, stream = torch.ones(1 << 16, device=device), torch.cuda.Stream()
    affine(x, 2.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        result = affine(x, 2.0)
    del x
    others = [torch.zeros(1 << 16, device=device) for _ in range(4)]
    torch.cuda.synchronize()
    assert bool((result == 3).all()) and not any(it.any() for it in others)
