"""The backward passes against autograd's, with the GPU simulated."""

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from gradient_cases import check_elementwise, check_random_elementwise, check_random_epilogue  # noqa: E402
from operation_cases import assert_equal, check_gradients, integers, reals  # noqa: E402
from simulated_expressions import REAL_FUNCTIONS  # noqa: E402
from simulated_gpu import SimulatedGpu  # noqa: E402
from torch_cases import gradient  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    simulated = SimulatedGpu(monkeypatch)
    simulated.reads_lines = False
    yield simulated
    simulated.check_lines()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_function_has_pytorchs_gradient(dtype):
    texts = [f"{name}(x)" for name in (*REAL_FUNCTIONS, "relu", "abs", "floor")]
    texts += [f"x {operator} y" for operator in ("+", "-", "*", "/", "//", "%", "**")]
    texts += [f"x ** {power}" for power in (0, 1, 2, 3, -1, 0.5, -0.5, 2.5)]
    texts += ["min(x, y)", "max(x, y, u)", "clamp(x, y, t[j,i])", "where(u, x, y)", "2 ** x", "0 ** x", "x * (y > 0)"]
    texts += ["sqrt(relu(x))", "beta * log(x) * y", "x * sqrt(col[j])", "floor(sqrt(x))", "x * x[i,j] / s[]"]
    for text in texts:
        for seed in range(4):
            check_elementwise("cpu", text, seed, dtype, 1e-5)


def test_random_expressions_have_pytorchs_gradients():
    for seed in range(300):
        check_random_elementwise("cpu", seed)


def test_random_epilogues_have_pytorchs_gradients():
    for seed in *range(150), 572, 860:  # Those two have frozen operands and a beta of 0.
        check_random_epilogue("cpu", seed)


def test_a_derivative_past_the_limits_of_an_expression_is_cut_into_steps():
    nested = "x"
    for level in range(19):
        nested = f"{['gelu_tanh', 'silu'][level % 2]}({nested} + y)"
    for text in nested, " * ".join(["sin(x + y * col[j])"] * 30), " / ".join(["(x + 3)", *["max(y, x)"] * 36]):
        check_elementwise("cpu", text, 0)
    tensors = {name: reals("cpu", 3) for name in ("a", "b", "c", "d", "e", "f", "g", "grad")}
    check_gradients(
        lambda *t: warptune.elementwise(f"sin({' * '.join(tensors)})", **dict(zip(tensors, t, strict=True))),
        *tensors.values(),
    )


def test_comparisons_in_a_step_of_their_own_stay_in_f64():
    x, wide = torch.ones(2, requires_grad=True), torch.zeros(2, dtype=torch.float64)
    count = " + ".join(["(x + alpha > 1)"] * 30)
    y = warptune.elementwise(f"gelu_tanh(x * ({count})) + wide", x=x, wide=wide, alpha=1e-12, dtype=torch.float32)
    assert gradient(y, x).tolist() == [30, 30]


@pytest.mark.parametrize("frozen", [(), (0,), (1,), (0, 1)])
def test_every_product_has_gradients_through_indices_and_coordinates(frozen):
    def conv(x, w, gain):
        return warptune.conv(x, w, gain[0], epilogue="tanh(acc * g[q,k]) + p * acc", g=gain)

    def matmul(a, b, gain):
        return warptune.matmul(a, b, epilogue="sin(acc + z) * g[j,z] * i", g=gain)

    def linear(x, w, gain):
        return warptune.linear(x, w, epilogue="exp(acc * g[i] / (i + 9))", g=gain)

    def einsum(a, b, gain):
        return warptune.einsum("...ik,kj->j...i", a, b, epilogue="acc * acc * Z[i] + j", Z=gain)

    shapes = {conv: [(2, 2, 4, 5), (3, 2, 2, 2), (4, 3)], matmul: [(2, 1, 3, 4), (3, 4, 2), (2, 6)]}
    shapes |= {linear: [(2, 1, 2, 1, 1, 1, 1, 3, 4), (5, 4), (12,)], einsum: [(2, 3, 4), (4, 5), (3,)]}
    for function, each in shapes.items():
        tensors = [reals("cpu", *shape).requires_grad_(i not in frozen) for i, shape in enumerate(each)]
        with torch.no_grad():
            fused = function(*tensors)
        assert_equal(function(*tensors), fused)
        check_gradients(function, *tensors)
        assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


def test_the_scales_of_an_8_bit_product_have_gradients():
    a, gain = integers("cpu", 4, 8, dtype=torch.int8), torch.ones(4, requires_grad=True)
    y = warptune.matmul(a, a.T, epilogue="acc * gain[j]", gain=gain, dtype=torch.bfloat16)
    assert_equal(gradient(y, gain), (a.double() @ a.T.double()).sum(0))


@pytest.mark.parametrize(
    ("epilogue", "dtype"),
    [(None, "bf16"), ("relu(acc)", "bf16"), ("where(j <= i, acc / 8, -inf)", "bf16"), ("gelu(acc)", "f32")],
)
def test_16_bit_operands_are_widened_only_if_they_cannot_hold_the_gradient(gpu, epilogue, dtype):
    tensors = [integers("cpu", *shape, dtype=torch.bfloat16).requires_grad_() for shape in ((4, 8), (6, 8), (6,))]
    y = warptune.linear(*tensors, epilogue=epilogue, math="tf32")
    torch.autograd.grad(y, tensors, torch.ones_like(y))
    assert [line.split()[4] for line in gpu.ran[-2:]] == [f"dtype={dtype}"] * 2
    assert ["tf32" in line for line in gpu.ran[-2:]] == [dtype == "f32"] * 2
    assert epilogue or len(gpu.ran) == 3


def test_the_gradient_of_a_wide_result_is_not_rounded(gpu):
    tensors = [integers("cpu", *shape, dtype=torch.bfloat16).requires_grad_() for shape in ((4, 8), (6, 8))]
    y = warptune.linear(*tensors, dtype=torch.float32, math="tf32")
    torch.autograd.grad(y, tensors, torch.ones_like(y))
    assert [line.split()[4] for line in gpu.ran[-2:]] == ["dtype=f32"] * 2
    assert not any("tf32" in line for line in gpu.ran)


def test_a_frozen_product_with_a_mask_keeps_its_16_bit_backward_pass(gpu):
    x, w = integers("cpu", 4, 8).requires_grad_(), integers("cpu", 6, 8)
    found = gradient(warptune.linear(x, w, epilogue="relu(acc)"), x)
    assert_equal(found, gradient((x @ w.T).relu(), x))
    assert gpu.ran[-1] == "gemm m=4 n=8 k=6 dtype=f16"


def test_a_product_that_only_decides_a_condition_passes_no_nan():
    x, y, w = reals("cpu", 1, 2), reals("cpu", 1, 2), torch.full((2, 2), torch.inf, dtype=torch.float64)
    warptune.linear(x, w, epilogue="where(acc > 0, y, 0)", y=y).sum().backward()
    assert x.grad is None


def saved_by(function, *tensors):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        function(*tensors)
    return [i for i, tensor in enumerate(tensors) if any(each.data_ptr() == tensor.data_ptr() for each in saved)]


def test_no_input_is_saved_that_pytorch_lets_go():
    def elementwise(text):
        return lambda x, y: warptune.elementwise(text, x=x, y=y)

    pairs = [
        (warptune.matmul, torch.matmul),
        (lambda x, y: warptune.einsum("zik,zkj->zij", x, y), torch.bmm),
        (lambda x, y: warptune.conv(x, y), torch.conv1d),
        (lambda x, y: warptune.matmul(x, y, epilogue="silu(acc)"), lambda x, y: torch.nn.functional.silu(x @ y)),
        (elementwise("x - 2 * y"), lambda x, y: x - 2 * y),
        (elementwise("x * y"), torch.mul),
        (elementwise("relu(x + y)"), lambda x, y: (x + y).relu()),
    ]
    for ours, theirs in pairs:
        for needs in (True, False), (False, True), (True, True):
            tensors = [reals("cpu", 3, 3, 3).requires_grad_(need) for need in needs]
            assert {*saved_by(ours, *tensors)} <= {*saved_by(theirs, *tensors)}
    assert saved_by(warptune.conv, reals("cpu", 3, 3, 3), reals("cpu", 3, 3, 3).detach()) == [1]
