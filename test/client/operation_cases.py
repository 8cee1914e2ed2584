"""The operations against PyTorch's. Each case takes a device, so that it runs on a GPU and on the simulated one."""

import copy

import torch
from torch import nn
from torch.nn import functional

import warptune

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def integers(device, *shape, dtype=torch.float16):
    """Sums of their products are exact, so there is one right answer."""
    return torch.randint(-2, 3, shape, device=device).to(dtype)


def reals(device, *shape):
    return torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True)


def assert_equal(found, wanted):
    torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=1e-9)


def check_gradients(function, *tensors):
    assert torch.autograd.gradcheck(function, tensors, nondet_tol=1e-12, fast_mode=True)


@case
def matmul_of_slices_leaves_the_rest_of_out_alone(device):
    a, b, whole = integers(device, 50, 70)[1:41, 3:67], integers(device, 24, 64).T, integers(device, 60, 40)
    wanted = whole.clone()
    wanted[5:45, 1:25] = a.double() @ b.double()
    out = whole[5:45, 1:25]
    assert warptune.matmul(a, b, out=out) is out
    assert_equal(whole, wanted)


@case
def matmul_broadcasts_batches(device):
    a, b = integers(device, 2, 1, 24, 16), integers(device, 3, 16, 8)
    assert_equal(warptune.matmul(a, b), a.double() @ b.double())


@case
def matmul_takes_vectors(device):
    a, v = integers(device, 3, 24, 16), integers(device, 16)
    assert_equal(warptune.matmul(a, v), a.double() @ v.double())
    assert_equal(warptune.matmul(v, a.mT), v.double() @ a.mT.double())


@case
def matmul_takes_empty_arrays(device):
    assert warptune.matmul(integers(device, 0, 16), integers(device, 16, 8)).shape == (0, 8)
    assert_equal(warptune.matmul(integers(device, 8, 0), integers(device, 0, 8)), torch.zeros(8, 8, device=device))


@case
def matmul_of_integers_has_the_type_asked_for(device):
    a, b = integers(device, 32, 64, dtype=torch.int8), integers(device, 48, 64, dtype=torch.int8).T
    product = warptune.matmul(a, b, dtype=torch.int32)
    assert product.dtype == torch.int32
    assert_equal(product, a.double() @ b.double())


@case
def linear_has_a_bias_and_an_epilogue(device):
    x, w, bias = integers(device, 5, 3, 32).transpose(0, 1), integers(device, 24, 32), integers(device, 24)
    skip, gain = integers(device, 5, 24), integers(device, 24, dtype=torch.float32)
    for low in 1, -2.5:
        found = warptune.linear(x, w, bias, epilogue="max(acc * gain[j], low) + skip", skip=skip, gain=gain, low=low)
        assert_equal(found, (functional.linear(x.double(), w.double(), bias.double()) * gain).clamp(min=low) + skip)


@case
def linear_accumulates_in_place(device):
    x, w, total = integers(device, 16, 32), integers(device, 24, 32), integers(device, 16, 24)
    wanted = total + 2 * x.double() @ w.double().T
    warptune.linear(x, w, epilogue="alpha * acc + c", alpha=2, c=total, out=total)
    assert_equal(total, wanted)


@case
def conv_keeps_channels_last(device):
    x = integers(device, 2, 16, 9, 8).contiguous(memory_format=torch.channels_last)
    w = integers(device, 24, 16, 3, 3).contiguous(memory_format=torch.channels_last)
    bias, skip = integers(device, 24), integers(device, 2, 24, 5, 6)
    found = warptune.conv(x, w, bias, (2, 1), [1, 0], epilogue="relu(acc + skip)", skip=skip)
    assert found.is_contiguous(memory_format=torch.channels_last)
    assert_equal(found, (torch.conv2d(x.double(), w.double(), bias.double(), (2, 1), (1, 0)) + skip).relu())


@case
def conv_of_one_axis_has_groups(device):
    x, w = integers(device, 2, 16, 21), integers(device, 8, 8, 3)
    found = warptune.conv(x, w, padding="same", dilation=2, groups=2)
    assert found.is_contiguous()
    assert_equal(found, torch.conv1d(x.double(), w.double(), padding="same", dilation=2, groups=2))


@case
def einsum_permutes(device):
    q, k = integers(device, 2, 12, 3, 16), integers(device, 2, 8, 3, 16)
    found = warptune.einsum("bqhd,bkhd->bhqk", q, k, epilogue="where(k <= q, acc, 0)")
    assert_equal(found, torch.einsum("bqhd,bkhd->bhqk", q.double(), k.double()).tril())


@case
def elementwise_broadcasts_and_transposes(device):
    x, y, z = integers(device, 20, 1), integers(device, 30, 20), integers(device, 30, dtype=torch.float32)
    found = warptune.elementwise("x * y[j,i] + z[j] - s[]", x=x, y=y, z=z, s=z[3])
    assert found.dtype == torch.float16
    assert_equal(found, x * y.T + z - z[3])


@case
def a_new_activation_has_gradients(device):
    def activation(x, slope):
        return warptune.elementwise("x * sigmoid(slope[j] * x) + alpha * sin(x) ** 2", x=x, slope=slope, alpha=0.25)

    check_gradients(activation, reals(device, 5, 6), reals(device, 6))


@case
def linear_has_gradients(device):
    def layer(x, w, bias, skip):
        return warptune.linear(x, w, bias, epilogue="gelu(acc) + beta * skip", skip=skip, beta=0.5)

    check_gradients(layer, reals(device, 2, 3, 8), reals(device, 4, 8), reals(device, 4), reals(device, 3, 1))


@case
def conv_has_gradients(device):
    def layer(x, w, bias):
        return warptune.conv(x, w, bias, stride=2, padding=1)

    check_gradients(layer, reals(device, 2, 4, 6, 5), reals(device, 6, 4, 3, 3), reals(device, 6))


@case
def einsum_has_gradients(device):
    check_gradients(lambda a, b: warptune.einsum("bik,jkb->ijb", a, b), reals(device, 2, 3, 4), reals(device, 5, 4, 2))


def small_model(device, dtype=torch.float32):
    layers = nn.Conv2d(8, 16, 3, padding=1), nn.Identity(), nn.ReLU(inplace=True), nn.Conv2d(16, 16, 3, groups=16)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 4 * 4, 8))
    x = torch.randn(4, 8, 6, 6, device=device, dtype=dtype).contiguous(memory_format=torch.channels_last)
    return model.to(device, dtype, memory_format=torch.channels_last), x


@case
def an_accelerated_model_infers(device):
    model, x = small_model(device, torch.float16)
    fast = warptune.torch.accelerate(copy.deepcopy(model), untuned=True)
    with torch.inference_mode():
        torch.testing.assert_close(fast(x), model(x), rtol=1e-2, atol=1e-2)
    routes = warptune.torch.routes()
    assert [launch is not None for line, launch in routes.items() if "n=4 c=8" in line and "relu" in line] == [True]


@case
def an_accelerated_model_trains(device):
    model = nn.Sequential(nn.Linear(16, 24), nn.Tanh()).to(device, torch.float64)
    fast, x = warptune.torch.accelerate(copy.deepcopy(model), untuned=True), reals(device, 3, 5, 16)
    assert "WithGradients" in type(fast[0](x).grad_fn).__name__
    found, wanted = (torch.autograd.grad(each(x).sum(), [x, *each.parameters()]) for each in (fast, model))
    torch.testing.assert_close(found, wanted)
