"""Gradients, integers, transforms and torch.compile. Each case takes a device: a GPU, or the simulated one."""

import numpy
import pytest
import torch
from operation_cases import assert_equal, integers, reals
from torch import nn
from torch.nn import functional

import warptune

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def full(device, shape, value, dtype=torch.float16):
    return torch.full(shape, value, dtype=dtype, device=device, requires_grad=True)


def gradient(result, tensor, grad=None):
    return torch.autograd.grad(result, tensor, torch.ones_like(result) if grad is None else grad)[0]


@case
def a_mask_selects(device):
    x = torch.tensor([-1.0, 0.0, 4.0], device=device, requires_grad=True)
    assert gradient(warptune.elementwise("sqrt(relu(x))", x=x), x).tolist() == [0, 0, 0.25]


@case
def the_gradient_of_a_product_does_not_overflow_or_vanish_in_f16(device):
    for gain, weight in (2.0**20, 2.0**-14), (2.0**-30, 2.0**15):
        x, w = full(device, (16, 16), 0.0), full(device, (16, 16), weight)
        gains = torch.full((16,), gain, device=device)
        for y in (
            warptune.linear(x, w, epilogue="acc * g[j]", g=gains),
            warptune.linear(x, w, epilogue="acc * g", g=gain),
        ):
            assert gradient(y, x).unique().tolist() == [16 * gain * weight]


@case
def the_gradient_of_a_wider_result_is_not_rounded(device):
    x, w = full(device, (16, 16), 1.0, torch.bfloat16), full(device, (16, 16), 1.0, torch.bfloat16)
    grad = torch.tensor([257.0, -256.0], device=device).repeat(16, 8)
    assert gradient(warptune.matmul(x, w, dtype=torch.float32), x, grad).unique().tolist() == [8]


@case
def the_gradient_of_a_broadcast_tensor_is_rounded_after_its_sum(device):
    x = torch.tensor([[300.0], [-299.75]], dtype=torch.float16, device=device).repeat(1, 8)
    gain = full(device, (8,), 0.0)
    y = warptune.elementwise("x * gain[j] * 1024", x=x, gain=gain)
    assert gradient(y, gain).unique().tolist() == [256]
    bias = full(device, (8,), 0.0, torch.float32)
    y = warptune.linear(integers(device, 4099, 8), integers(device, 8, 8), bias)
    assert gradient(y, bias).unique().tolist() == [4099]


@case
def the_gradient_of_a_broadcast_operand_is_rounded_after_its_sum(device):
    b = torch.tensor([6000.0, -5996.0], dtype=torch.float16, device=device).view(2, 1, 1).repeat(1, 16, 16)
    a = full(device, (1, 16, 16), 0.0)
    for y in warptune.matmul(a, b), warptune.einsum("zik,zkj->zij", a, b):
        assert gradient(y, a).unique().tolist() == [64]


@case
def the_backward_pass_of_an_f64_problem_stays_in_f64(device):
    x, y = full(device, (8,), 1.0, torch.float32), torch.zeros(8, dtype=torch.float64, device=device)
    result = warptune.elementwise("x * (x + alpha - 2) + y", x=x, y=y, alpha=2.0**-30, dtype=torch.float32)
    assert gradient(result, x).unique().tolist() == [2.0**-30]


@case
def integer_scalars_are_exact(device):
    x, n = torch.arange(8, device=device), 2**24 + 1
    for value in n, numpy.int64(n), -(2**53):
        assert torch.equal(warptune.elementwise("x + n", x=x, n=value, dtype=torch.int64), x + int(value))
    assert warptune.elementwise("x < n", x=x + 2**24, n=n, dtype=torch.float32).tolist() == [1] + [0] * 7
    with pytest.raises(warptune.InvalidArgumentError, match=r"n is beyond 2\*\*53"):
        warptune.elementwise("x + n", x=x, n=2**53 + 1, dtype=torch.int64)


@case
def integer_scalars_are_exact_in_gradients(device):
    x = full(device, (8,), 1.0, torch.float32)
    y = warptune.elementwise("where(i + 16777216 < n, x, 0) + x * (n - m)", x=x, n=2**24 + 1, m=2**24)
    assert y.tolist() == gradient(y, x).tolist() == [2] + [1] * 7


@case
def a_frozen_layers_input_may_be_updated_in_place(device):
    layer = nn.Linear(16, 16).to(device, torch.float64).requires_grad_(False)
    w, bias, x = layer.weight, layer.bias, reals(device, 4, 16)
    pairs = [
        (warptune.torch.accelerate(layer, untuned=True), lambda h: functional.linear(h, w, bias)),
        (lambda h: warptune.linear(h, w, bias, epilogue="gelu(acc)"), lambda h: functional.gelu(h @ w.T + bias)),
        (lambda h: warptune.elementwise("tanh(h + b[j])", h=h, b=bias), lambda h: torch.tanh(h + bias)),
    ]
    for pair in pairs:
        found = []
        for function in pair:
            h = x.clone()
            h += function(h)
            found.append(gradient(h, x))
        assert_equal(*found)


@case
def per_sample_gradients_are_pytorchs(device):
    def ours(w, x):
        return warptune.linear(x, w, epilogue="tanh(acc) * j").sum()

    def theirs(w, x):
        return (torch.tanh(x @ w.T) * torch.arange(6, device=device)).sum()

    w, x = reals(device, 6, 4), reals(device, 3, 2, 4)
    assert_equal(*(torch.vmap(torch.func.grad(loss), (None, 0))(w, x) for loss in (ours, theirs)))


@case
def einsum_takes_an_ellipsis(device):
    a, b = integers(device, 2, 1, 8, 16), integers(device, 3, 16, 8)
    assert_equal(warptune.einsum("...ik,...kj", a, b), a.double() @ b.double())
    assert_equal(warptune.einsum(",", a[0, 0, 0, 0], b[0, 0, 0]), a[0, 0, 0, 0] * b[0, 0, 0])


def check_compiling(device, values=(2.0, 3.0, 4.0, 5.0), **options):
    """Each value gives its own result and gradient, and the third and later ones compile nothing."""

    def program(x, s):
        return warptune.elementwise("alpha * x", x=x * s, alpha=s + 1.0)

    torch.compiler.reset()
    compiled = torch.compile(program, fullgraph=True, **options)
    for count, s in enumerate(values):
        x = full(device, (8,), 1.0, torch.float32)
        with torch.compiler.set_stance("fail_on_recompile" if count >= 2 else "default"):
            y = compiled(x, s)
        assert y.tolist() == [s * (s + 1)] * 8
        assert gradient(y, x).tolist() == [s * (s + 1)] * 8


def check_compiled_integers(device, **options):
    def program(x, n):
        return warptune.elementwise("x + n * alpha", x=x, n=n + 1, alpha=2, dtype=torch.int64)

    torch.compiler.reset()
    compiled, x = torch.compile(program, fullgraph=True, **options), torch.arange(8, device=device)
    for count, n in enumerate((2**24, 2**24 + 2, 2**40, 2**53 - 2, 2**24)):
        with torch.compiler.set_stance("fail_on_recompile" if count >= 2 else "default"):
            assert torch.equal(compiled(x, n), x + 2 * (n + 1))
