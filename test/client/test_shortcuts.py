"""An accelerated layer's repeats of its last call, with the GPU simulated."""

import copy
import gc
import sys
import weakref
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from simulated_gpu import SimulatedGpu, SimulatedLaunch  # noqa: E402
from torch import nn  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.nn.utils import parametrize, prune  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from warptune import _dispatch, _native  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedGpu(monkeypatch)


def accelerated(model, **options):
    return warptune.torch.accelerate(copy.deepcopy(model), **{"untuned": True, **options})


def with_tangent(layer, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x))).tangent


def under(context):
    def run(layer, x):
        with context():
            return layer(x)

    return run


def with_gradient(layer, x):
    with torch.enable_grad():
        return torch.autograd.grad(layer(x).sum(), layer.weight)[0]


def with_parameter(name, change):
    def run(layer, x):
        changed = change(getattr(layer, name))
        setattr(layer, name, changed if changed is None else nn.Parameter(changed))
        return layer(x)

    return run


@pytest.mark.parametrize(
    ("second_call", "launches", "is_same_problem"),
    [
        (lambda layer, x: layer(2 * x), 1, True),
        (lambda layer, x: layer(x[:4]), 1, False),
        (lambda layer, x: layer(x.T), 1, False),
        (lambda layer, x: layer(torch.cat([x.new_ones(1), x.flatten()])[1:].view(8, 8)), 1, False),
        (lambda layer, x: layer(torch._neg_view(x)), 1, True),
        (lambda layer, x: layer.double()(x.double()), 1, False),
        (with_parameter("weight", lambda weight: weight.T), 1, False),
        (with_parameter("weight", lambda weight: 2 * weight), 1, True),
        (with_parameter("bias", lambda _: None), 1, False),
        (under(lambda: torch.autocast("cpu", torch.bfloat16)), 1, False),
        (under(lambda: FlopCounterMode(display=False)), 0, False),
        (lambda layer, x: torch.vmap(layer)(x.expand(2, 8, 8)), 0, False),
        (lambda layer, x: torch.jit.trace(layer, x, check_trace=False)(2 * x), 0, False),
        (with_tangent, 0, False),
        (with_gradient, 2, True),
    ],
)
@torch.no_grad()
def test_a_layer_repeats_its_last_call_only_if_nothing_has_changed(gpu, second_call, launches, is_same_problem):
    plain, x = nn.Linear(8, 8), torch.randn(8, 8)
    fast = accelerated(plain)
    fast(x)
    found, wanted = second_call(fast, x), second_call(plain, x)
    torch.testing.assert_close(found, wanted, rtol=0.02, atol=0.02)
    assert len(gpu.ran) == 1 + launches
    assert (gpu.ran[0] in gpu.ran[1:]) == is_same_problem


@torch.no_grad()
def test_a_repeated_call_follows_tuning_and_the_precision(gpu, monkeypatch):
    layer, x = warptune.torch.accelerate(nn.Linear(8, 8)), torch.randn(8, 8)
    for _ in range(2):
        layer(x)
    assert not gpu.ran
    with warptune.tuning():
        layer(x)
    with monkeypatch.context() as patch, torch.device("cpu"):
        layer(x)
        patch.setattr("warptune._torch.layer_calls.run_eagerly", None)
        layer(x)
    assert len(gpu.ran) == 3
    monkeypatch.setattr("warptune._layers._precision_of", lambda *_: "tf32")
    layer(x)
    assert len(gpu.ran) == 3


@pytest.mark.parametrize(
    ("name", "value", "launches"),
    [("stride", (2, 2), 2), ("padding", (0, 1), 2), ("dilation", [2, 2], 2), ("padding_mode", "reflect", 1)],
)
@torch.no_grad()
def test_a_convolution_repeats_its_last_call_only_with_the_same_settings(gpu, monkeypatch, name, value, launches):
    plain, x = nn.Conv2d(4, 4, 3, padding=1), torch.randn(2, 4, 8, 8)
    fast = accelerated(plain)
    fast(x)
    with monkeypatch.context() as patch:
        patch.setattr("warptune._torch.layer_calls.run_eagerly", None)
        torch.testing.assert_close(fast(2 * x), plain(2 * x))
    for layer in fast, plain:
        setattr(layer, name, value)
    torch.testing.assert_close(fast(x), plain(x))
    assert len(gpu.ran) == 1 + launches


@pytest.mark.parametrize("casts", [False, True])
def test_a_training_call_that_was_declined_is_declined_at_once_until_it_is_tuned(gpu, monkeypatch, casts):
    layers, x = [warptune.torch.accelerate(nn.Linear(8, 8)) for _ in range(2)], torch.randn(8, 8)
    with torch.autocast("cpu", torch.bfloat16, enabled=casts):
        for layer in layers:
            layer(x)
        with monkeypatch.context() as patch:
            patch.setattr("warptune._torch.layer_calls.is_routable", None)
            assert all(layer(x).requires_grad for layer in layers)
        assert not gpu.ran
        with warptune.tuning():
            assert layers[0](x).requires_grad
        assert len(gpu.ran) == 1


def test_a_layer_that_has_run_can_be_traced_symbolically():
    model, x = warptune.torch.accelerate(nn.Sequential(nn.Linear(8, 8), nn.Flatten())), torch.randn(8, 8)
    wanted = model(x)
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(x), wanted)


def nested(x):
    return torch.nested.nested_tensor([x[:2], x[2:]])


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize(
    ("unusual", "context"),
    [
        (nested, torch.no_grad),
        (nested, torch.enable_grad),
        (nested, lambda: torch.autocast("cpu")),
        (torch.Tensor.to_sparse_csr, torch.no_grad),
        (torch.Tensor.to_sparse, torch.enable_grad),
    ],
)
def test_a_layer_that_has_run_takes_nested_and_sparse_tensors(context, is_routed, unusual):
    plain, x = nn.Linear(8, 8, bias=False), torch.randn(5, 8)
    fast = warptune.torch.accelerate(copy.deepcopy(plain), untuned=is_routed)
    with context():
        fast(x)
        found, wanted = (torch.cat([row.flatten() for row in layer(unusual(x)).unbind()]) for layer in (fast, plain))
    torch.testing.assert_close(found, wanted)


@torch.no_grad()
def test_a_misaligned_call_does_not_turn_a_tuned_layer_off(gpu):
    layer, x = warptune.torch.accelerate(nn.Linear(8, 8)), torch.randn(8, 8)
    with warptune.tuning():
        layer(x)
    layer(torch.randn(65)[1:].view(8, 8))
    layer(x)
    assert len(gpu.ran) == 2


def our_frames(run):
    names, package = [], str(Path(warptune.__file__).parent)

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(package):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        run()
    finally:
        sys.setprofile(None)
    return names


LAYERS = [
    (lambda: nn.Linear(8, 4), (3, 8)),
    (lambda: nn.Linear(8, 4, bias=False), (2, 3, 8)),
    (lambda: nn.Conv1d(4, 6, 3, stride=2, padding=1, dilation=2, groups=2), (2, 4, 9)),
    (lambda: nn.Conv2d(4, 6, 3, padding="same", bias=False), (2, 4, 5, 5)),
    (lambda: nn.Conv3d(4, 6, 2), (2, 4, 3, 3, 3)),
]


@pytest.mark.parametrize(("untuned", "trains"), [(True, False), (False, False), (False, True)])
@pytest.mark.parametrize(("layer", "shape"), LAYERS)
def test_a_repeated_call_is_checked_and_run_natively(gpu, layer, shape, untuned, trains):
    plain, x = layer().bfloat16(), torch.randn(shape).bfloat16()
    fast, found = accelerated(plain, untuned=untuned), []
    with torch.set_grad_enabled(trains):
        fast(2 * x)
        assert our_frames(lambda: found.append(fast(x))) == ["forward", "repeat"]
        torch.testing.assert_close(found[0], plain(x), rtol=0.02, atol=0.02)
    assert (len(gpu.ran), found[0].requires_grad) == (2 * untuned, trains)


@pytest.mark.parametrize("untuned", [False, True])
@torch.no_grad()
def test_layers_that_share_a_shortcut_keep_their_own_weights_and_activations(gpu, untuned):
    activations = nn.ReLU(), nn.ReLU(), nn.Tanh(), nn.Identity()
    plain = nn.Sequential(*[module for each in activations for module in (nn.Linear(8, 8), each)])
    fast = accelerated(plain, untuned=untuned)
    for x in torch.randn(3, 4, 8):
        torch.testing.assert_close(fast(x), plain(x))
    assert len(gpu.ran) == 12 * untuned


@pytest.mark.parametrize("untuned", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: parametrize.register_parametrization(layer, "bias", nn.Tanh()),
        lambda layer: vars(layer).update(weight=2 * layer.weight),
        lambda layer: setattr(layer, "bias", nn.Parameter(torch.ones(8))),
    ],
)
@pytest.mark.parametrize("has_bias", [False, True])
@torch.no_grad()
def test_a_shortcut_does_not_outlive_the_plain_parameters(change, untuned, has_bias):
    plain, x = nn.Linear(8, 8), torch.randn(4, 8)
    bias, plain.bias = plain.bias, plain.bias if has_bias else None
    fast = accelerated(plain, untuned=untuned)
    fast(x)
    for layer in fast, plain:
        layer.bias = copy.deepcopy(bias)
        change(layer)
    for _ in range(2):
        torch.testing.assert_close(fast(x), plain(x))


@torch.no_grad()
def test_a_list_of_settings_may_be_changed_in_place():
    plain, x = nn.Conv2d(4, 4, 3), torch.randn(2, 4, 8, 8)
    plain.stride = [1, 1]
    fast = accelerated(plain)
    fast(x)
    fast.stride[0] = plain.stride[0] = 2
    torch.testing.assert_close(fast(x), plain(x))


@torch.no_grad()
def test_a_launch_with_scratch_is_repeated_with_it(gpu, monkeypatch):
    sizes, reader = [], _dispatch.READERS[torch.Tensor]
    monkeypatch.setattr(SimulatedLaunch, "workspace_bytes", 64)
    monkeypatch.setattr(type(reader), "allocate_scratch", lambda *given: sizes.append(given[-1]) or (0, None))
    plain, x = nn.Linear(8, 8), torch.randn(4, 8)
    fast = accelerated(plain)
    fast(2 * x)
    monkeypatch.setattr("warptune._torch.layer_calls.run_eagerly", None)
    torch.testing.assert_close(fast(x), plain(x))
    assert sizes == [64, 64]


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("fail", "error"), [(lambda: 3, warptune.InvalidArgumentError), (interrupt, KeyboardInterrupt)]
)
@torch.no_grad()
def test_a_repeated_launch_that_fails_raises(monkeypatch, fail, error):
    failures, run = [], SimulatedLaunch._run
    monkeypatch.setattr(SimulatedLaunch, "_run", lambda *given: failures[0]() if failures else run(*given))
    fast, x = accelerated(nn.Linear(8, 8)), torch.randn(4, 8)
    fast(x)
    failures.append(fail)
    with pytest.raises(error):
        fast(x)


@pytest.mark.parametrize("untuned", [False, True])
@torch.no_grad()
def test_a_shortcut_keeps_no_tensor_and_no_layer(untuned):
    fast, x = accelerated(nn.Linear(8, 8), untuned=untuned), torch.randn(4, 8)
    watched = [weakref.ref(each) for each in (fast, x, fast.weight, fast.bias, fast(x), fast(x), fast(x[:2]))]
    del fast, x
    gc.collect()
    assert [each() for each in watched] == [None] * 7


@torch.no_grad()
def test_a_refresh_lets_go_of_the_launches():
    fast, x = accelerated(nn.Linear(8, 8)), torch.randn(4, 8)
    fast(x)
    launch = weakref.ref(*warptune.torch.routes().values())
    _dispatch.CALLS.clear()
    fast(x[:2])
    gc.collect()
    assert launch() is None


def test_a_layer_runs_without_the_native_library(monkeypatch):
    def library():
        raise warptune.FailedPreconditionError("it is missing")

    plain, x = nn.Linear(8, 8), torch.randn(4, 8)
    fast = accelerated(plain, untuned=False)
    monkeypatch.setattr(_native, "python_function", lambda *_: library())
    for _ in range(2):
        torch.testing.assert_close(fast(x), plain(x))


class Proxy:
    """Like wrapt's, it equals the function that it wraps."""

    def __init__(self, function):
        self.function = function

    def __eq__(self, other):
        return other is self.function

    __hash__ = None

    def __call__(self, *arguments):
        return 2 * self.function(*arguments)


@pytest.mark.parametrize("untuned", [False, True])
@torch.no_grad()
def test_a_proxy_of_a_function_ends_a_shortcut(monkeypatch, untuned):
    fast, x = accelerated(nn.Linear(8, 8), untuned=untuned), torch.randn(4, 8)
    before = fast(x)
    monkeypatch.setattr(nn.functional, "linear", Proxy(nn.functional.linear))
    torch.testing.assert_close(fast(x), 2 * before)


@pytest.mark.parametrize("untuned", [False, True])
@torch.no_grad()
def test_a_subclass_that_a_layer_is_given_later_keeps_its_convolution(untuned):
    fast, x = accelerated(nn.Conv2d(4, 4, 3), untuned=untuned), torch.randn(2, 4, 8, 8)
    fast.__class__ = kind = type("Doubling", (type(fast),), {})
    before = fast(x)
    kind._conv_forward = lambda *given: 2 * nn.Conv2d._conv_forward(*given)
    for _ in range(2):
        torch.testing.assert_close(fast(x), 2 * before)


@torch.no_grad()
def test_a_dictionary_that_computes_the_parameters_is_asked():
    class Doubling(dict):
        def __getitem__(self, name):
            return 2 * super().__getitem__(name)

    fast, x = accelerated(nn.Linear(8, 8)), torch.randn(4, 8)
    before = fast(x)
    fast._parameters = Doubling(fast._parameters)
    for _ in range(2):
        torch.testing.assert_close(fast(x), 2 * before)


@torch.no_grad()
def test_layers_that_make_one_call_in_other_ways_keep_a_shortcut_each():
    layers, x = [accelerated(nn.Conv2d(4, 4, 3)) for _ in range(3)], torch.randn(2, 4, 8, 8)
    layers[1].stride = [1, 1]

    def run():
        layers[0](x), layers[1](x)
        with torch.inference_mode():
            layers[2](x)

    run()
    assert "run_layer" not in our_frames(run)


def test_gpt2s_layer_calls_what_it_would_in_pytorch(monkeypatch):
    plain, x = pytest.importorskip("transformers.pytorch_utils").Conv1D(4, 8), torch.randn(2, 3, 8)
    fast = accelerated(plain, untuned=False)
    monkeypatch.setattr(nn.functional, "linear", None)
    for _ in range(2):
        torch.testing.assert_close(fast(x), plain(x))
