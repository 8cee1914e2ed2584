"""The Python client and the examples, on a real GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

ROOT = Path(__file__).resolve().parents[2]
M, N, K = 200, 264, 512
SLEEP_CYCLES = 200_000_000  # About 0.1 s: ample time for a launch on the wrong stream to run too early.


def problem(dtype="bf16"):
    return f"gemm m={M} n={N} k={K} dtype={dtype} b=col"


@pytest.fixture(scope="module", autouse=True)
def _own_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warptune")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(folder / "results.db"))
        patch.setenv("WARPTUNE_CACHE", str(folder / "cache"))
        patch.delenv("WARPTUNE_SERVER", raising=False)
        yield


@pytest.fixture(scope="module")
def launch():
    return warptune.Client().lookup(problem(), libraries=False)


def small_integers(*shape):
    return torch.randint(-3, 4, shape, device="cuda").to(torch.bfloat16)


@pytest.fixture
def tensors():
    """Their product is exact in f32, so there is one right answer."""
    output = torch.full((M, N), torch.nan, dtype=torch.bfloat16, device="cuda")
    return {"a": small_integers(M, K), "b": small_integers(N, K).T, "d": output}


def assert_product(tensors):
    torch.cuda.synchronize()
    assert torch.equal(tensors["d"], (tensors["a"].double() @ tensors["b"].double()).to(torch.bfloat16))


def test_a_launch_takes_torch_tensors(launch, tensors):
    launch(**tensors)
    assert_product(tensors)


@pytest.mark.parametrize("libraries", [False, True])
def test_a_tuned_launch_is_exact_and_right(tensors, libraries):
    client = warptune.Client()
    (result,) = client.tune(problem(), budget=2).wait()
    tuned = client.lookup(problem(), libraries=libraries)
    assert (tuned.source, tuned.checked) == ("exact", True)
    assert tuned.time_us <= result.own.time_us
    tuned(**tensors, workspace=torch.empty(tuned.workspace_bytes, dtype=torch.uint8, device="cuda"))
    assert_product(tensors)


@pytest.mark.parametrize("named", [False, True], ids=["current", "named"])
def test_a_launch_keeps_its_place_on_a_side_stream(launch, tensors, named):
    launch(**tensors)  # Loading the kernel may synchronize, which would hide a wrong stream.
    later = small_integers(M, K)
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLEEP_CYCLES)
        tensors["a"].copy_(later)
        if not named:
            launch(**tensors)
    if named:
        launch(**tensors, stream=side)
    assert_product(tensors)


def test_a_first_launch_can_be_captured_and_the_graph_outlives_it(tensors):
    fresh = warptune.Client().lookup(problem(), libraries=False)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fresh(**tensors)
    del fresh
    assert tensors["d"].isnan().all()
    for _ in range(2):
        tensors["a"].copy_(small_integers(M, K))
        graph.replay()
        assert_product(tensors)


def test_a_launch_follows_cupys_current_stream():
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    half = warptune.Client().lookup(problem("f16"), libraries=False)
    x, w = small_integers(M, K).half(), small_integers(N, K).half()
    y = torch.empty(M, N, dtype=torch.float16, device="cuda")
    later = small_integers(M, K).half()
    a, b, d = cupy.asarray(x), cupy.asarray(w).T, cupy.asarray(y)  # They share the tensors' memory.
    half(a=a, b=b, d=d)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side, torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
        torch.cuda._sleep(SLEEP_CYCLES)
        x.copy_(later)
        half(a=a, b=b, d=d)
        side.synchronize()
    assert torch.equal(y, (later.double() @ w.double().T).half())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        pytest.param(lambda a: a.cpu(), "is on cpu", id="host"),
        pytest.param(lambda a: a.half(), "has type f16", id="f16"),
        pytest.param(lambda a: a.to(torch.float8_e4m3fn), "has type e4m3", id="e4m3"),
        pytest.param(lambda a: a[1:], "has shape", id="shape"),
        pytest.param(lambda a: a.T.contiguous().T, "has strides", id="strides"),
        pytest.param(lambda a: a.new_empty(M * K + 1)[1:].view(M, K), "align|boundary", id="alignment"),
    ],
)
def test_a_wrong_tensor_is_refused(launch, tensors, spoil, message):
    with pytest.raises(warptune.InvalidArgumentError, match=message):
        launch(**tensors | {"a": spoil(tensors["a"])})
    assert tensors["d"].isnan().all()


def served_by(family, line):
    launch = warptune.Client().lookup(line)
    if torch.cuda.get_device_capability() == (9, 0):
        assert launch.family == family
    return launch


@pytest.mark.parametrize(("workspace", "family"), [("128MiB", "hopper_conv"), ("0", "portable_conv")])
def test_gather_and_scatter_match_pytorch(workspace, family):
    line = "conv n=40 c=64 k=32 size=6x4x4 filter=3 pad=0x1x1 gather=900 scatter=3000 dtype=bf16 y_index.dtype=i64"
    x, w = small_integers(900, 64), small_integers(32, 3, 3, 3, 64)
    x_index = torch.randint(-1, 900, (40, 6, 4, 4), device="cuda", dtype=torch.int32)
    y_index = torch.randperm(3000, device="cuda")[: 40 * 64].view(40, 4, 4, 4)
    y_index[::3, 1] = -1
    y = torch.full((3000, 32), 0.5, dtype=torch.bfloat16, device="cuda")
    wanted = y.clone()
    served_by(family, f"{line} workspace={workspace}")(x=x, w=w, y=y, x_index=x_index, y_index=y_index)

    pixels = x.double()[x_index] * (x_index >= 0)[..., None]
    dense = torch.conv3d(pixels.movedim(-1, 1), w.double().movedim(-1, 1), padding=(0, 1, 1)).movedim(1, -1)
    wanted[y_index[y_index >= 0]] = dense[y_index >= 0].round().to(torch.bfloat16)
    assert torch.equal(y, wanted)


@pytest.mark.parametrize(("hidden", "family"), [(72, "hopper_gemm_chain"), (304, "hopper_gemm+hopper_gemm")])
def test_a_chain_matches_pytorch(hidden, family):
    line = f"gemm m={M} k={K} hidden={hidden} n={N} dtype=bf16 b2=col activation=relu(acc+bias[j]) epilogue=acc-i"
    a, b, b2, bias = (
        small_integers(M, K),
        small_integers(K, hidden),
        small_integers(N, hidden).T,
        small_integers(hidden),
    )
    d = torch.empty(M, N, dtype=torch.bfloat16, device="cuda")
    served_by(family, line + (" workspace=0" if hidden <= 256 else ""))(a=a, b=b, b2=b2, bias=bias, d=d)
    between = (a.double() @ b.double() + bias).relu().to(torch.bfloat16)
    wanted = between.double() @ b2.double() - torch.arange(M, device="cuda")[:, None]
    assert torch.equal(d, wanted.to(torch.bfloat16))


def test_a_convolution_and_a_1x1_match_pytorch():
    line = "conv n=3 c=64 hidden=48 k=96 size=15x14 filter=3 stride=2 pad=1 dtype=bf16 activation=relu(acc)"
    x, w, w2 = small_integers(3, 15, 14, 64), small_integers(48, 3, 3, 64), small_integers(96, 1, 1, 48)
    y = torch.empty(3, 8, 7, 96, dtype=torch.bfloat16, device="cuda")
    served_by("hopper_conv_chain", line + " workspace=0")(x=x, w=w, w2=w2, y=y)
    first = torch.conv2d(x.double().movedim(-1, 1), w.double().movedim(-1, 1), stride=2, padding=1).movedim(1, -1)
    wanted = first.round().relu().to(torch.bfloat16).double() @ w2.double().view(96, 48).T
    assert torch.equal(y, wanted.to(torch.bfloat16))


def test_a_gated_pair_matches_pytorch(tensors):
    b2 = small_integers(N, K).T
    served_by("hopper_gated", problem() + " workspace=0 b2=col epilogue=silu(acc/64)*acc2")(**tensors, b2=b2)
    a = tensors["a"].double()
    wanted = torch.nn.functional.silu(a @ tensors["b"].double() / 64) * (a @ b2.double())
    torch.testing.assert_close(tensors["d"].double(), wanted, rtol=2**-7, atol=1e-6)


@pytest.mark.parametrize("workspace", ["128MiB", "0"], ids=["copied", "in_place"])
def test_a_sliding_window_is_a_contraction(workspace):
    x, w = small_integers(3, 12, 11, 64), small_integers(40, 3, 3, 64)
    windows = x.unfold(1, 3, 1).unfold(2, 3, 1).permute(0, 1, 2, 4, 5, 3)
    client = warptune.Client()
    contracted, convolved = torch.empty(2, 3, 10, 9, 40, dtype=torch.bfloat16, device="cuda")
    spec = "spec=npqrsc,krsc->npqk extents=n:3,p:10,q:9,r:3,s:3,c:64,k:40 workspace=" + workspace
    client.lookup(f"contract {spec} dtype=bf16 a.strides=8448x704x64x704x64x1")(a=windows, b=w, d=contracted)
    client.lookup("conv n=3 c=64 k=40 size=12x11 filter=3 dtype=bf16")(x=x, w=w, y=convolved)
    assert torch.equal(contracted, convolved)
    assert torch.equal(contracted, torch.einsum("npqrsc,krsc->npqk", windows.double(), w.double()).bfloat16())


def test_an_elementwise_output_may_be_an_input():
    x, y = small_integers(300, 260)[1:, 3:200], small_integers(197, 299)
    wanted = x + 2 * y.T
    line = "elementwise shape=299x197 dtype=bf16 expr=x+2*y[j,i] inplace=x out.strides=260x1 out.offset=263"
    warptune.Client().lookup(line)(x=x, y=y)
    assert torch.equal(x, wanted)


def test_the_cpp_example_passes():
    folders = [f"{os.environ.get('WARPTUNE_BUILD', ROOT / 'build')}/bin", os.environ["PATH"]]
    program = shutil.which("example_gemm", path=os.pathsep.join(folders))
    assert program, "example_gemm is neither in the build nor on PATH"
    done = subprocess.run([program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "correct" in done.stdout


@pytest.mark.parametrize("example", ["linear.py", "activation.py"])
def test_a_pytorch_example_passes(example):
    environment = os.environ | {"PYTHONPATH": str(Path(warptune.__file__).parents[1])}
    command = [sys.executable, ROOT / "examples" / example]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "correct" in done.stdout
