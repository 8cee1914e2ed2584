"""Gradients, integer scalars, precision settings and torch.compile, on a real GPU."""

import copy
import importlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

from gradient_cases import (  # noqa: E402
    check_elementwise,
    check_random_elementwise,
    check_random_epilogue,
    random_epilogue,
    random_expression,
)
from torch_cases import CASES, check_compiled_integers, check_compiling  # noqa: E402

IN_F32 = "sqrt(relu(x))", "gelu(x) / y", "gelu_tanh(x) * silu(y)", "rsqrt(x) + log(y)", "x ** y", "tanh(x) * sigmoid(y)"
IN_F32 += "x % y", "clamp(x, y, u)", "x * floor(y)"


def is_smooth(text):
    """Otherwise the last bit of a function's value, or the sign of a zero, may decide the result."""
    return not any(word in text for word in ("%", "//", "floor"))


SEEDS = [seed for seed in range(60) if is_smooth(random_expression(seed)) and "x" in random_expression(seed)][:24]
EPILOGUE_SEEDS = [seed for seed in range(30) if is_smooth(random_epilogue(seed))][:9]
CHECKS = {name: (check,) for name, check in CASES.items()}
CHECKS |= {f"{text} in f32": (check_elementwise, text, 0, torch.float32, 1e-4) for text in IN_F32}
CHECKS |= {f"expression {seed}": (check_random_elementwise, seed) for seed in SEEDS}
CHECKS |= {f"epilogue {seed}": (check_random_epilogue, seed) for seed in EPILOGUE_SEEDS}


@pytest.fixture(scope="module", autouse=True)
def _own_folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warptune")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(folder / "results.db"))
        patch.setenv("WARPTUNE_CACHE", str(folder / "cache"))
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(folder / "inductor"))
        patch.delenv("WARPTUNE_SERVER", raising=False)
        warptune.set_default_client(None)
        yield
        warptune.set_default_client(None)


@pytest.fixture(scope="module")
def outcomes():
    """The checks run side by side, since most of their time is the server's compiler's."""

    def run(check, *arguments):
        with torch.autograd.set_multithreading_enabled(False):
            check("cuda", *arguments)

    for module in "torch._dynamo", "warptune.torch":  # Imports with cycles are not safe in several threads at once.
        importlib.import_module(module)
    warptune.default_client()
    with ThreadPoolExecutor(16) as pool:
        futures = {name: pool.submit(run, *check) for name, check in CHECKS.items()}
    return futures


@pytest.mark.parametrize("name", CHECKS)
def test_a_result_is_pytorchs(name, outcomes):
    outcomes[name].result()


@pytest.mark.parametrize("graphs", [False, True])
def test_compiling_vary(graphs):
    # With CUDA graphs, this is mode="reduce-overhead". The other options spare it most of its time in the C++ compiler.
    options = {"triton.cudagraphs": graphs, "cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    check_compiling("cuda", values=(2.0, 3.0, 4.0, 5.0, 6.0, 7.0), options=options)
    check_compiled_integers("cuda", options=options)


@pytest.fixture
def convolution():
    """An accelerated layer, and a function that gives the greatest error of a layer's result and input gradient."""
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(64, 64, 3).cuda().to(memory_format=torch.channels_last).requires_grad_(False)
    x = torch.randn(8, 64, 18, 18, device="cuda").contiguous(memory_format=torch.channels_last).requires_grad_()
    grad = torch.randn(8, 64, 16, 16, device="cuda")

    def passes(function, x):
        y = function(x)
        return y, *torch.autograd.grad(y, x, grad.to(y.dtype))

    exact = passes(copy.deepcopy(layer).double(), x.double())

    def error_of(function):
        return max(
            (found - wanted).abs().max().item() for found, wanted in zip(passes(function, x), exact, strict=True)
        )

    warptune.default_client().refresh()
    yield warptune.torch.accelerate(layer, untuned=True), error_of
    warptune.default_client().refresh()


@pytest.mark.parametrize("flag", ["enabled", "allow_tf32"])
@pytest.mark.parametrize("compiles", [False, True])
def test_a_convolution_follows_cudnns_flags_as_they_change(convolution, monkeypatch, flag, compiles):
    layer, error_of = convolution
    torch.compiler.reset()
    layer = torch.compile(layer, backend="aot_eager", fullgraph=True) if compiles else layer
    assert error_of(layer) > 1e-4
    monkeypatch.setattr(torch.backends.cudnn, flag, False)
    assert error_of(layer) < 3e-5


def test_a_convolution_follows_nvidias_override(convolution, monkeypatch):
    layer, error_of = convolution
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert error_of(layer) < 3e-5
    assert None not in warptune.torch.routes().values()


def test_a_search_races_pytorchs_cudnn():
    line = "conv n=8 c=64 k=64 size=28x28 filter=3x3 pad=1 dtype=f16"
    version = torch.backends.cudnn.version()
    job = warptune.Client().tune(line, trials=1)
    job.wait()
    listing = subprocess.run(["warptune", "results", line, "--json"], capture_output=True, text=True, check=True)
    (result,) = (each for each in map(json.loads, listing.stdout.splitlines()) if each["job_id"] == job.id)
    assert (result["library"]["candidate"]["family"], result["library"]["revision"]) == ("cudnn", str(version))
    assert result["timing_method"] == "interleaved"
