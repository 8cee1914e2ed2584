"""Accelerated layers under autocast and beside other tools, with the GPU simulated."""

import contextlib
import copy
import functools
import pickle
import runpy

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from operation_cases import reals, small_model  # noqa: E402
from simulated_gpu import SimulatedGpu, SimulatedLaunch  # noqa: E402
from torch import nn  # noqa: E402
from torch.ao import quantization  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.nn.utils import parametrize  # noqa: E402
from torch.nn.utils._per_sample_grad import call_for_per_sample_grads  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from warptune import _stock_code  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedGpu(monkeypatch)


def accelerated(model, **options):
    return warptune.torch.accelerate(copy.deepcopy(model), **{"untuned": True, **options})


def passes(model, x):
    y = model(x)
    return y, *torch.autograd.grad(y.float().square().sum(), [x, *model.parameters()])


@pytest.mark.parametrize("shape", [(8,), (3, 8), (2, 3, 8), (0, 8)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_layer_has_first_and_second_gradients(gpu, shape, has_bias):
    layer, x = nn.Linear(8, 4, has_bias, dtype=torch.float64), reals("cpu", *shape)
    fast = accelerated(layer)
    torch.testing.assert_close(passes(fast, x), passes(layer, x))
    assert gpu.ran

    def call(x, *parameters):
        return torch.func.functional_call(fast, dict(zip(("weight", "bias"), parameters, strict=False)), x)

    assert 0 in shape or torch.autograd.gradgradcheck(call, (x, *fast.parameters()), fast_mode=True)


def test_a_frozen_layer_does_not_keep_its_input():
    fast, h = accelerated(nn.Linear(8, 8).requires_grad_(False)), torch.randn(2, 8, requires_grad=True).clone()
    h += fast(h)
    h.sum().backward()


def test_under_autocast_every_pass_runs_in_its_type(gpu):
    model, x = small_model("cpu")
    with torch.autocast("cpu", torch.bfloat16):
        found, wanted = (passes(each, x.requires_grad_()) for each in (accelerated(model), model))
        with torch.no_grad():
            torch.testing.assert_close(accelerated(model)(x), wanted[0], rtol=0.03, atol=0.03)
    torch.testing.assert_close(found, wanted, rtol=0.03, atol=0.03)
    assert len(gpu.ran) == 12
    assert all("dtype=bf16" in line and "f32" not in line for line in gpu.ran)


def test_under_autocast_an_untuned_layer_is_pytorchs_until_it_is_tuned(gpu):
    layer, x = nn.Linear(8, 8), torch.randn(4, 8)
    fast = accelerated(layer, untuned=False)
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        assert torch.equal(fast(x), layer(x))
        ((line, launch),) = warptune.torch.routes().items()
        assert ("dtype=bf16" in line, launch) == (True, None)
        with warptune.tuning():
            fast(x)
    assert len(gpu.ran) == 1


@pytest.mark.parametrize(("time_us", "launches"), [(5.0, 0), (500.0, 0), (2000.0, 3)])
def test_a_short_layer_is_left_to_pytorch_when_it_needs_gradients(gpu, monkeypatch, time_us, launches):
    monkeypatch.setattr(SimulatedLaunch, "time_us", time_us)
    fast, x = accelerated(nn.Linear(8, 8), untuned=False), torch.randn(4, 8, requires_grad=True)
    with warptune.tuning():
        passes(fast, x)
    gpu.ran.clear()
    passes(fast, x)
    assert len(gpu.ran) == launches
    assert ("the host would lag" in str(warptune.torch.report())) == (not launches)
    with torch.no_grad():
        fast(x)
    assert len(gpu.ran) == launches + 1


@pytest.mark.parametrize("casts", [False, True])
@pytest.mark.parametrize("around_forward", [warptune.tuning, lambda: FlopCounterMode(display=False)])
@pytest.mark.parametrize("shape", [(8, 8), (2, 3, 8)])
def test_a_checkpoint_may_be_recomputed_by_another_route(gpu, monkeypatch, around_forward, shape, casts):
    def gradients(model, around):
        with around, torch.autocast("cpu", torch.bfloat16, enabled=casts):
            y = checkpoint(model, x, use_reentrant=False)
        return torch.autograd.grad(y.float().square().sum(), [x, *model.parameters()])

    monkeypatch.setattr(SimulatedLaunch, "time_us", 5.0)
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True), nn.Linear(8, 8, bias=False))
    fast, x = accelerated(model, untuned=around_forward is not warptune.tuning), torch.randn(shape, requires_grad=True)
    found, wanted = gradients(fast, around_forward()), gradients(model, contextlib.nullcontext())
    torch.testing.assert_close(found, wanted, **({"rtol": 0.02, "atol": 0.02} if casts else {}))
    assert gpu.ran


def test_under_autocast_a_layer_that_is_left_to_pytorch_takes_no_other_with_it(gpu):
    x = torch.randn(1, 4, 5, 5)
    with torch.autocast("cpu", torch.bfloat16):
        for mode in "reflect", "zeros":
            accelerated(nn.Conv2d(4, 4, 3, padding=1, padding_mode=mode))(x)
    assert len(gpu.ran) == 1


def test_a_weight_is_computed_once_when_pytorch_runs_the_layer():
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = accelerated(layer, untuned=False)
    for each in layer, fast:
        parametrize.register_parametrization(each, "weight", nn.Dropout())
    assert torch.equal(*((torch.manual_seed(1), each(x))[1] for each in (layer, fast)))


def test_a_layer_made_from_an_accelerated_ones_class_is_plain(gpu):
    layer = type(accelerated(nn.Conv1d(4, 4, 1)))(4, 4, 1)
    layer.forward = layer.forward  # As a removed hook leaves it.
    assert pickle.loads(pickle.dumps(layer))(torch.randn(1, 4, 3)).shape == (1, 4, 3)
    assert not gpu.ran


def test_the_linear_layers_of_gpt2_are_routed(gpu):
    layer = pytest.importorskip("transformers.pytorch_utils").Conv1D(4, 8)
    nn.init.normal_(layer.bias)
    fast, x = pickle.loads(pickle.dumps(accelerated(layer))), torch.randn(2, 3, 8, requires_grad=True)
    torch.testing.assert_close(passes(fast, x), passes(layer, x))
    assert len(gpu.ran) == 3
    compiled = torch.compile(accelerated(layer, untuned=False), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(passes(compiled, x), passes(layer, x))


def test_a_layer_with_the_hook_of_a_device_map_is_routed(gpu):
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    wanted = layer(2 * x)
    layer._old_forward, layer.forward = layer.forward, lambda x: layer._old_forward(2 * x)
    for change, launches in (lambda m: warptune.torch.accelerate(m, untuned=True), 1), (warptune.torch.restore, 1):
        torch.testing.assert_close(change(layer)(x), wanted)
        assert len(gpu.ran) == launches


def test_restoring_gives_back_the_plain_model(gpu):
    model, x = small_model("cpu")
    fast = accelerated(model)
    parametrize.register_parametrization(fast[0], "weight", nn.Identity())
    assert torch.equal(warptune.torch.restore(fast)(x), model(x))
    assert not gpu.ran
    assert b"warptune" not in pickle.dumps(warptune.torch.restore(accelerated(model)))


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_torchscript_compiles_pytorchs_layers(gpu):
    model, x = small_model("cpu")
    fast = accelerated(model)
    assert torch.equal(torch.jit.script(fast)(x), model(x))
    assert not gpu.ran
    fast(x)
    assert gpu.ran


def test_modules_can_be_fused_and_quantized(gpu):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 8)).eval()
    fast, x = accelerated(model), torch.randn(2, 4, 2, 2)
    torch.testing.assert_close(quantization.fuse_modules(fast, ["0", "1", "2"])(x), model(x))
    for which in None, {nn.Linear}:
        assert isinstance(quantization.quantize_dynamic(fast, which)[4], torch.ao.nn.quantized.dynamic.Linear)


@torch.no_grad()
def test_a_function_mode_sees_the_layers(gpu):
    class Silencing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            return 0 * result if function is nn.functional.linear else result

    layer, x = accelerated(nn.Linear(8, 8)), torch.randn(4, 8)
    layer(x)
    with Silencing():
        y = layer(x)
    assert not y.any()
    with torch.device("cpu"):
        layer(x)
    assert len(gpu.ran) == 2


@torch.no_grad()
def test_a_convolutions_settings_may_be_lists(gpu):
    layer, x = nn.Conv2d(2, 2, 3), torch.randn(2, 2, 5, 5)
    layer.padding = [1, 1]
    torch.testing.assert_close(accelerated(layer)(x), layer(x))
    assert gpu.ran


def test_a_declined_layer_saves_the_same_tensors_in_a_checkpoint_as_once_it_is_tuned(gpu):
    layer, x = warptune.torch.accelerate(nn.Linear(8, 8)), torch.randn(2, 4, 8, requires_grad=True)
    wanted = torch.autograd.grad(layer(x).sin().sum(), [x, layer.weight])
    loss = checkpoint(lambda x: layer(x).sin().sum(), x, use_reentrant=False)
    with warptune.tuning():
        torch.testing.assert_close(torch.autograd.grad(loss, [x, layer.weight]), wanted)
    assert gpu.ran


@pytest.mark.parametrize("casts", [False, True])
def test_a_model_runs_on_meta_tensors(casts):
    model = warptune.torch.accelerate(nn.Sequential(nn.Linear(8, 4), nn.ReLU()).to("meta"))
    with torch.autocast("cpu", enabled=casts):
        assert model(torch.empty(2, 8, device="meta")).shape == (2, 4)


def test_a_zero_tensor_without_memory_is_read_as_zeros():
    plain, x = nn.Linear(8, 8), torch.randn(4, 8, requires_grad=True)
    fast, zeros = accelerated(plain), torch._efficientzerotensor(4, 8)
    for run in fast, lambda x: warptune.linear(x, plain.weight, plain.bias):
        assert not torch.autograd.grad(run(x).sgn().sum(), x)[0].any()
        with torch.no_grad():
            run(x)
            torch.testing.assert_close(run(zeros), plain(zeros))


@pytest.mark.parametrize(
    ("layer", "shape"), [(lambda: nn.Linear(8, 8), (4, 8)), (lambda: nn.Conv2d(4, 4, 3), (2, 4, 8, 8))]
)
def test_inference_mode_records_nothing_even_if_gradients_are_enabled(layer, shape):
    plain, x = layer(), torch.randn(shape)
    fast = accelerated(plain)
    with torch.inference_mode(), torch.enable_grad():
        for each in x, x.clone():
            found = fast(each)
            assert not found.requires_grad
            torch.testing.assert_close(found, plain(each))


def plus_one(function):
    return functools.wraps(function)(lambda *arguments, **options: function(*arguments, **options) + 1)


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (lambda _: nn.Linear, "forward"),
        (lambda _: functional, "linear"),
        (lambda _: nn.Conv2d, "forward"),
        (lambda _: nn.Conv2d, "_conv_forward"),
        (lambda _: functional, "conv2d"),
        (lambda model: model[0], "_conv_forward"),
        (lambda model: model[2], "_conv_forward"),
        (lambda model: type(model[2]), "_conv_forward"),
        (lambda model: type(model[3]), "forward"),
        (lambda _: nn.ReLU, "forward"),
        (lambda _: functional, "gelu"),
        (lambda _: nn.Identity, "forward"),
        (lambda _: nn.Sequential, "forward"),
    ],
)
@torch.no_grad()
def test_code_that_a_program_has_replaced_still_runs(gpu, monkeypatch, owner, name, compiles):
    plain = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.Linear(8, 8), nn.Identity(), nn.GELU())
    fast, x = accelerated(plain), torch.randn(2, 4, 8, 8)
    before = fast(x)
    assert len(gpu.ran) == 3

    def patched(model, run):
        with monkeypatch.context() as patch:
            patch.setattr(owner(model), name, plus_one(getattr(owner(model), name)))
            return run(x)

    torch.compiler.reset()
    found = patched(fast, torch.compile(fast, backend="eager") if compiles else fast)
    torch.testing.assert_close(found, patched(plain, plain))
    assert not torch.allclose(found, before)


def test_code_that_was_replaced_before_the_import_is_not_taken_for_stock(monkeypatch):
    monkeypatch.setattr(nn.Linear, "forward", plus_one(nn.Linear.forward))
    is_patched = runpy.run_path(_stock_code.__file__)["is_patched"]
    assert is_patched("Linear")
    assert not is_patched("Conv2d")


def test_a_replaced_forward_of_gpt2s_layer_still_runs(monkeypatch):
    kind = pytest.importorskip("transformers.pytorch_utils").Conv1D
    plain, x = kind(8, 8), torch.randn(4, 8)
    fast = accelerated(plain)
    monkeypatch.setattr(kind, "forward", plus_one(kind.forward))
    torch.testing.assert_close(fast(x), plain(x))


@torch.no_grad()
def test_a_relu6_keeps_a_bound_that_was_changed():
    plain, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU6()), torch.randn(4, 8)
    plain[1].max_val = 0.1
    torch.testing.assert_close(accelerated(plain)(x), plain(x))


@pytest.mark.parametrize("prepare", [quantization.prepare, quantization.prepare_qat])
def test_a_convolution_can_be_quantized_statically(gpu, prepare):
    def quantized(model):
        model.qconfig = quantization.get_default_qat_qconfig()
        prepared = prepare(model)
        prepared(x)
        return quantization.convert(prepared.eval())(x)

    plain = nn.Sequential(quantization.QuantStub(), nn.Conv2d(4, 4, 3), quantization.DeQuantStub())
    fast, x = accelerated(plain), torch.randn(1, 4, 6, 6)
    torch.testing.assert_close(quantized(fast), quantized(plain))
    assert not gpu.ran
    fast(x)  # Only its copy was quantized.
    assert gpu.ran


def test_a_sequence_has_per_sample_gradients():
    plain, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU()), torch.randn(4, 8)
    fast = accelerated(plain)
    for model in fast, plain:
        call_for_per_sample_grads(model)(x).sum().backward()
    torch.testing.assert_close(fast[0].weight.grad_sample, plain[0].weight.grad_sample)


def test_a_sparse_gradient_passes_through_layers_and_operations():
    def gradient(run):
        picked = run(x).gather(1, torch.zeros(5, 1, dtype=torch.long), sparse_grad=True)
        return torch.autograd.grad(picked.sum(), x)[0]

    plain, x = nn.Linear(8, 8, bias=False), torch.randn(5, 8, requires_grad=True)
    for run in accelerated(plain), lambda x: warptune.linear(x, plain.weight):
        torch.testing.assert_close(gradient(run), gradient(plain))


def test_flops_are_counted():
    def flops(model):
        with FlopCounterMode(display=False) as counter:
            model(x).sum().backward()
        return counter.get_total_flops()

    model, x = small_model("cpu")
    assert flops(accelerated(model)) == flops(model) > 0
