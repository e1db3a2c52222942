"""`jit` functions as nodes of `torch.autograd`."""

import pytest

import kernweld as kw

torch = pytest.importorskip("torch")


def tensor(*shape):
    return torch.linspace(-1, 2, torch.Size(shape).numel(), dtype=torch.float64).reshape(shape).requires_grad_()


@kw.jit
def layer(x, weights, gain):
    y = kw.tanh(x @ weights["w"]) * gain
    return y, y, x, y.argmax(), gain * 2


@kw.jit
def advance(u, spare, rate):
    for _ in kw.repeat(3):
        spare[...] = kw.sin(u) * rate
        u += kw.roll(spare, 1)
    return u.sum()


def test_results():
    assert torch.autograd.gradcheck(lambda x, w: layer(x.T, {"w": w}, gain=0.5)[:3], (tensor(3, 2), tensor(3, 2)))
    results = layer(x := tensor(2, 2), {"w": x}, 0.5)
    assert results[2] is x and not results[3].requires_grad and results[4] == 1
    assert layer.explain(x, {"w": x}, 0.5).launches


def test_second_derivatives():
    cube = kw.jit(lambda x: x * x * x)
    assert torch.autograd.gradgradcheck(cube, (tensor(4),))


def test_stores():
    def run(x, rate):
        u, spare = x.clone(), torch.zeros(3, dtype=x.dtype)
        return advance(u[1:], spare, rate), u, spare

    assert torch.autograd.gradcheck(run, (tensor(4), tensor(1)))
    with pytest.raises(kw.InputError, match="leaf"):
        advance(tensor(3), tensor(3).detach(), 0.5)
    with pytest.raises(kw.InputError, match="overlaps"):
        advance(u := tensor(3).clone(), u, 0.5)


def test_no_gradient_is_lost_or_stale():
    outside, gains = tensor(3), [2.0]
    with pytest.raises(kw.UnsupportedError, match="gradient"):
        kw.jit(lambda x: x * outside)(tensor(3))
    result = kw.jit(lambda x: x.sum() * gains[0])(tensor(3))
    gains[0] = 3.0
    with pytest.raises(kw.InputError, match="changed"):
        result.backward()


def test_a_backward_pass_sees_into_arrays_from_outside():
    gain, module = torch.ones(3, dtype=torch.float64), torch.nn.Linear(3, 1).requires_grad_(False)
    function = kw.jit(lambda x: (x * gain * module.weight).sum())
    # Neither store shows in a version that the function's own scopes lead to.
    for changed in (gain.numpy(), module.weight):
        function(tensor(3)).backward()
        result = function(tensor(3))
        changed[0] = 5
        with pytest.raises(kw.InputError, match="changed"):
            result.backward()


def test_a_backward_pass_refuses_to_draw_again():
    result = kw.jit(lambda x: (x * torch.rand(3)).sum())(tensor(3))
    with pytest.raises(kw.InputError, match="random"):
        result.backward()
