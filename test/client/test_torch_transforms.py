"""The operations under torch.compile and torch.func, and PyTorch's settings, with the GPU simulated."""

import copy
import math

import numpy
import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from operation_cases import assert_equal, reals  # noqa: E402
from simulated_gpu import SimulatedGpu  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402
from torch_cases import CASES, check_compiled_integers, check_compiling, gradient  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    torch.compiler.reset()
    return SimulatedGpu(monkeypatch)


@pytest.mark.parametrize("name", CASES)
def test_a_case_that_also_runs_on_a_gpu(name, gpu):
    CASES[name]("cpu")
    assert gpu.ran


@pytest.mark.parametrize("dynamic", [None, True])
def test_compiling_vary(dynamic):
    check_compiling("cpu", backend="aot_eager", dynamic=dynamic)
    check_compiled_integers("cpu", backend="aot_eager", dynamic=dynamic)


def test_inductors_caches_freeze_no_scalar(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    options = {"fallback_by_default": True, "cpp.vec_isa_ok": False}  # These spare it a minute of compiling C++.
    check_compiling("cpu", options=options)
    check_compiling("cpu", values=(2.0, 7.0, -0.5, 3.0), options=options)
    check_compiled_integers("cpu", options=options)
    rounding = torch.compile(lambda x, s: warptune.elementwise("n * x", x=x * s, n=math.floor(s)), options=options)
    assert [rounding(torch.ones(1), s).item() for s in (2.0, 3.0, 4.0)] == [4, 9, 16]


def test_numpys_scalars_compile():
    def program(x, n):
        return warptune.elementwise("x + n + (alpha > 1)", x=x, n=n, alpha=numpy.sqrt(2.0), dtype=torch.int64)

    compiled, x = torch.compile(program, backend="aot_eager", fullgraph=True), torch.arange(2)
    for n in 2**24 + 1, 2**53 - 1:
        assert torch.equal(compiled(x, numpy.int64(n)), x + n + 1)
    with pytest.raises(warptune.InvalidArgumentError, match=r"n is beyond 2\*\*53"):
        compiled(x, numpy.int64(2**53 + 1))


def ours(x, w):
    return warptune.linear(x, w, epilogue="sin(alpha * acc)", alpha=0.5)


def theirs(x, w):
    return torch.sin(0.5 * x @ w.T)


def test_a_frozen_product_with_a_varying_scalar_compiles():
    def program(x, w, s):
        return warptune.linear(x, w, epilogue="sin(alpha * acc) * j", alpha=s)

    compiled = torch.compile(program, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows, s in (3, 0.5), (5, 0.25):
        x, w = reals("cpu", rows, 4), reals("cpu", 2, 4).detach()
        assert_equal(*(gradient(y, x) for y in (compiled(x, w, s), torch.sin(s * x @ w.T) * torch.arange(2))))


TRANSFORMS = {
    "grad": lambda f: torch.func.grad(lambda x, w: f(x, w).sum(), 1),
    "vmap": lambda f: torch.vmap(f, (1, None), 1),
    "jacrev": torch.func.jacrev,
    "jacrev twice": lambda f: torch.func.jacrev(torch.func.jacrev(f), 1),
    "grad of vmap": lambda f: torch.func.grad(lambda x, w: torch.vmap(f, (0, None))(x, w).sum(), 1),
    "backward of vmap": lambda f: lambda x, w: gradient(torch.vmap(f, (0, None))(x, w), w),
    "functionalize": torch.func.functionalize,
    "checkpoint": lambda f: lambda x, w: gradient(checkpoint(f, x, w, use_reentrant=False), x),
    "compiled grad": lambda f: torch.compile(torch.func.grad(lambda x, w: f(x, w).sum()), backend="aot_eager"),
    "compiled vmap": lambda f: torch.compile(torch.vmap(f, (0, None)), backend="aot_eager"),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_gives_what_it_does_of_pytorchs_functions(name, gpu):
    gpu.reads_lines = False
    x, w = reals("cpu", 2, 2, 4), reals("cpu", 3, 4)
    assert_equal(TRANSFORMS[name](ours)(x, w), TRANSFORMS[name](theirs)(x, w))
    gpu.check_lines()


@pytest.mark.parametrize("breaks_graph", [False, True])
def test_a_convolutions_settings_may_vary_when_compiled(breaks_graph):
    def program(x, w, stride):
        def convolve(x):
            return warptune.conv(x, w, stride=[stride], padding=stride, dtype=torch.float64)

        return torch.vmap(convolve)(x[None])[0] if breaks_graph else convolve(x)

    compiled = torch.compile(program, backend="aot_eager", fullgraph=not breaks_graph, dynamic=True)
    x, w = reals("cpu", 2, 3, 9), reals("cpu", 4, 3, 2)
    for stride in 2, 3:
        assert_equal(compiled(x, w, stride), torch.conv1d(x, w, stride=stride, padding=stride))


def test_forward_mode_is_refused_however_it_is_reached():
    x, w = reals("cpu", 2, 4).detach(), reals("cpu", 3, 4).detach()
    traced, compiled = make_fx(ours)(x, w), torch.compile(ours, backend="aot_eager")

    def jvp(function):
        return torch.func.jvp(lambda x: function(x, w), (x,), (x,))

    def dual(function):
        with forward_ad.dual_level():
            return function(forward_ad.make_dual(x, x), w)

    calls = [lambda: jvp(ours), lambda: jvp(torch.vmap(ours, (0, None))), lambda: jvp(traced)]
    calls += [lambda: dual(ours), lambda: dual(traced), lambda: dual(compiled)]
    calls += [lambda: torch.func.hessian(ours)(x, w), lambda: torch.compile(jvp, backend="aot_eager")(ours)]
    for call in calls:
        with pytest.raises(warptune.InvalidArgumentError, match="no forward-mode derivative"):
            call()
    with pytest.raises(warptune.InvalidArgumentError, match="functionalize"):
        jvp(torch.func.functionalize(ours))


def test_batched_gradients_pass_through_a_layer_and_are_refused_by_an_operation():
    layer, x = torch.nn.Linear(4, 3, dtype=torch.float64), reals("cpu", 2, 4)
    fast = warptune.torch.accelerate(copy.deepcopy(layer), untuned=True)
    assert_equal(*(torch.autograd.functional.jacobian(each, x, vectorize=True) for each in (fast, layer)))
    with pytest.raises(warptune.InvalidArgumentError, match=r"use torch\.func\.jacrev"):
        torch.autograd.functional.jacobian(lambda x: ours(x, layer.weight), x, vectorize=True)


def test_a_compiled_layer_has_pytorchs_tangent():
    layer, x = torch.nn.Linear(4, 3, dtype=torch.float64), reals("cpu", 2, 4).detach()
    fast = warptune.torch.accelerate(copy.deepcopy(layer), untuned=True)
    compiled = torch.compile(lambda x: torch.func.jvp(fast, (x,), (x,))[1], backend="aot_eager")
    assert_equal(compiled(x), x @ layer.weight.T)


@pytest.mark.parametrize("how", ["watched", "compiled"])
def test_out_keeps_pytorchs_rules_in_a_custom_op(how):
    def watched(a, out):
        with FlopCounterMode(display=False):
            return warptune.matmul(a, a, out=out)

    compiled = torch.compile(lambda a, out: warptune.matmul(a, a, out=out), backend="aot_eager")
    multiply, a, out = watched if how == "watched" else compiled, torch.ones(4, 4), torch.zeros(4, 4)
    loss = (out * torch.ones(4, requires_grad=True)).sum()
    assert_equal(multiply(a, out), a @ a)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        inferred = torch.zeros(4, 4)
    with pytest.raises(RuntimeError, match=r"(?i)inference"):
        multiply(a, inferred)
    for wrong in torch.zeros(4).expand(4, 4), a:
        with pytest.raises(warptune.InvalidArgumentError, match="overlap"):
            multiply(a, wrong)


@pytest.fixture
def precision():
    """Puts PyTorch's settings back."""
    backends = torch.backends
    places = (
        backends,
        backends.cudnn,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.cuda.matmul,
        backends.mkldnn.matmul,
    )
    before = [place.fp32_precision for place in places]
    yield
    backends.cudnn.enabled = backends.cudnn.allow_tf32 = True
    torch.set_float32_matmul_precision("highest")
    for place, value in zip(places, before, strict=True):
        place.fp32_precision = value


@pytest.mark.usefixtures("precision")
@pytest.mark.parametrize("compiles", [False, True])
def test_each_pass_of_a_layer_follows_pytorchs_precision_at_the_time(gpu, compiles):
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 1), torch.nn.Linear(4, 4))
    fast, x = warptune.torch.accelerate(model, untuned=True), torch.ones(1, 2, 4, requires_grad=True)
    fast = torch.compile(fast, backend="aot_eager", fullgraph=True) if compiles else fast

    def rounded_by(step):
        gpu.ran.clear()
        step()
        kinds = {line.split()[0] for line in gpu.ran if "math=tf32" in line}
        assert gpu.ran
        assert all("math=tf32" in line for line in gpu.ran if line.split()[0] in kinds)
        return kinds

    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    changes = [
        (cudnn, "enabled", True, {"conv"}),
        (cudnn, "enabled", False, set()),
        (matmul, "allow_tf32", True, {"conv", "gemm"}),
        (cudnn, "enabled", True, {"conv", "gemm"}),
        (cudnn, "allow_tf32", False, {"gemm"}),
        (matmul, "allow_tf32", False, set()),
        (cudnn.conv, "fp32_precision", "tf32", {"conv"}),
        (cudnn.conv, "fp32_precision", "ieee", set()),
    ]
    for place, name, value, wanted in changes:
        earlier = fast(x).sum()
        setattr(place, name, value)
        assert rounded_by(earlier.backward) == rounded_by(lambda: fast(x)) == wanted


def test_nvidias_override_turns_tf32_off(gpu, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    x = torch.ones(1, 2, 2, requires_grad=True)
    warptune.torch.accelerate(torch.nn.Conv1d(2, 2, 1), untuned=True)(x).sum().backward()
    warptune.matmul(x, x, math="tf32")
    assert ["tf32" in line for line in gpu.ran] == [False] * 4
