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


def test_the_cpp_example_passes():
    folders = [f"{os.environ.get('WARPTUNE_BUILD', ROOT / 'build')}/bin", os.environ["PATH"]]
    program = shutil.which("example_gemm", path=os.pathsep.join(folders))
    assert program, "example_gemm is neither in the build nor on PATH"
    done = subprocess.run([program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "correct" in done.stdout


def test_the_pytorch_example_passes():
    environment = os.environ | {"PYTHONPATH": str(Path(warptune.__file__).parents[1])}
    command = [sys.executable, ROOT / "examples/linear.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "correct" in done.stdout
