"""The operations, `accelerate` and `capture`, on a real GPU."""

import copy
import importlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import client_harness
import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

from operation_cases import CASES, assert_equal, integers  # noqa: E402

SLEEP_CYCLES = 200_000_000  # About 0.1 s: ample time for a launch on the wrong stream to run too early.


@pytest.fixture(scope="module", autouse=True)
def _own_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warptune")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(folder / "results.db"))
        patch.setenv("WARPTUNE_CACHE", str(folder / "cache"))
        patch.delenv("WARPTUNE_SERVER", raising=False)
        program = shutil.which(client_harness.WARPTUNE) or shutil.which("warptune")
        patch.setattr(client_harness, "WARPTUNE", program)
        warptune.set_default_client(None)
        yield
        warptune.set_default_client(None)


@pytest.fixture(scope="module")
def outcomes():
    """The cases run side by side, since most of their time is the server's compiler's."""

    def run(case):
        with torch.autograd.set_multithreading_enabled(False):
            case("cuda")

    for module in "torch._dynamo", "warptune.torch":  # Imports with cycles are not safe in several threads at once.
        importlib.import_module(module)
    with ThreadPoolExecutor(len(CASES)) as pool:
        futures = {name: pool.submit(run, case) for name, case in CASES.items()}
    return futures


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture
def operands():
    """One problem for many tests, so that it is compiled once."""
    return integers("cuda", 48, 64), integers("cuda", 32, 64).T


@pytest.mark.parametrize("name", CASES)
def test_an_operation_matches_pytorch(name, outcomes):
    outcomes[name].result()


def test_the_device_is_the_servers_own(operands):
    assert warptune.device_of(operands[0]) == warptune.Client().lookup("gemm m=48 n=32 k=64 dtype=f16 b=col").device


def test_an_operation_keeps_its_place_on_a_side_stream(operands):
    (a, b), later, side = operands, integers("cuda", 48, 64), torch.cuda.Stream()
    out = warptune.matmul(a, b)  # Loading the kernel may synchronize, which would hide a wrong stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLEEP_CYCLES)
        warptune.matmul(a.copy_(later), b, out=out)
    torch.cuda.synchronize()
    assert_equal(out, later.double() @ b.double())


def test_a_first_call_can_be_captured(operands):
    (a, b), graph = operands, torch.cuda.CUDAGraph()
    warptune.default_client().refresh()
    with torch.cuda.graph(graph):
        out = warptune.matmul(a, b)
    a.copy_(integers("cuda", 48, 64))
    graph.replay()
    assert_equal(out, a.double() @ b.double())


def test_an_operation_compiles(operands):
    compiled = torch.compile(lambda a, b: warptune.matmul(-a, b) + 1, backend="aot_eager", fullgraph=True)
    assert_equal(compiled(*operands), 1 - operands[0].double() @ operands[1].double())


def test_arrays_with_only_dlpack_are_taken(operands):
    class Foreign:
        def __init__(self, tensor):
            self.tensor = tensor

        def __dlpack__(self, **options):
            return self.tensor.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.tensor.__dlpack_device__()

    out = integers("cuda", 48, 32)
    warptune.matmul(*map(Foreign, operands), out=Foreign(out))
    assert_equal(out, operands[0].double() @ operands[1].double())


def test_a_tensor_on_the_host_is_refused(operands):
    with pytest.raises(warptune.InvalidArgumentError, match="is on cpu"):
        warptune.matmul(operands[0], operands[1].cpu())


def test_einsum_works_on_cupys_slices_in_place_and_on_its_stream(cupy):
    tensors = [integers("cuda", 100, 100, dtype=torch.float64) for _ in range(3)]
    a, b, d = (cupy.asarray(tensor)[:80, :80] for tensor in tensors)  # They share the tensors' memory.
    later, wanted = integers("cuda", 100, 100, dtype=torch.float64), tensors[2].clone()
    wanted[:80, :80] = later[:80, :80] @ tensors[1][:80, :80]

    def no_allocation(size):
        raise AssertionError(f"{size} bytes were allocated")

    with cupy.cuda.using_allocator(no_allocation):
        warptune.einsum("ik,kj->ij", a, b, out=d)
        torch.cuda.synchronize()
        with cupy.cuda.Stream(non_blocking=True) as side, torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(SLEEP_CYCLES)
            tensors[0].copy_(later)
            assert warptune.einsum("ik,kj->ij", a, b, out=d) is d
            side.synchronize()
    assert_equal(tensors[2], wanted)


def test_cupy_allocates_the_result_and_copies_reversed_rows(cupy, operands):
    a, b = (cupy.asarray(tensor) for tensor in operands)
    product = warptune.matmul(a[::-1], b)
    assert isinstance(product, cupy.ndarray)
    assert_equal(torch.from_dlpack(product), operands[0].flip(0).double() @ operands[1].double())


def test_cupy_needs_no_pytorch(cupy):
    program = """
import sys, cupy, numpy, warptune
x = numpy.arange(24, dtype="f4").reshape(2, 3, 4)
y = warptune.elementwise("2 * x + k", x=cupy.asarray(x).transpose(2, 0, 1))
assert (y.get() == 2 * x.transpose(2, 0, 1) + numpy.arange(3)).all() and "torch" not in sys.modules
"""
    environment = os.environ | {"PYTHONPATH": str(Path(warptune.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120, env=environment)


def test_a_launch_from_the_disk_runs_while_the_server_is_down(tmp_path, operands):
    server = client_harness.Server(tmp_path / "server.log", "--db", str(tmp_path / "other.db"))
    try:
        warptune.Client(server.address).prepare("gemm m=48 n=32 k=64 dtype=f16 b=col")
    finally:
        server.stop()
    warptune.set_default_client(warptune.Client(server.address))
    try:
        assert_equal(warptune.matmul(*operands), operands[0].double() @ operands[1].double())
    finally:
        warptune.set_default_client(None)


def test_the_disk_serves_no_other_revision_of_a_custom_kernel(tmp_path):
    for name in ("saxpy.cu", "saxpy.toml"):
        shutil.copy(client_harness.ROOT / "examples/custom" / name, tmp_path)
    problem, source = f"{tmp_path}/saxpy.toml n=1000", tmp_path / "saxpy.cu"
    server = client_harness.Server(tmp_path / "server.log", "--db", str(tmp_path / "other.db"), "--allow-custom")
    try:
        warptune.Client(server.address).tune(problem, trials=1).wait()
        config = warptune.Client(server.address).lookup(problem).config
    finally:
        server.stop()
    assert warptune.Client(server.address).lookup(problem).config == config
    source.write_text(source.read_text() + "\n__device__ int another_revision;\n")
    with pytest.raises(warptune.UnavailableError):
        warptune.Client(server.address).lookup(problem)


def test_a_captured_and_tuned_layer_is_routed_and_another_is_not(tmp_path):
    make = "torch.nn.Sequential(torch.nn.Linear(256, 128), torch.nn.ReLU()).cuda().half().requires_grad_(False)"
    program = f"import torch; {make}(torch.ones(2, 8, 256).cuda().half())"
    shapes = tmp_path / "shapes.txt"
    subprocess.run(
        [client_harness.WARPTUNE, "capture", "-o", shapes, "--", sys.executable, "-c", program], check=True, timeout=120
    )
    warptune.default_client().tune(shapes.read_text().splitlines(), budget=1).wait()
    warptune.default_client().refresh()

    model = eval(make)
    fast = warptune.torch.accelerate(copy.deepcopy(model))
    for x in integers("cuda", 2, 8, 256), integers("cuda", 3, 256):
        torch.testing.assert_close(fast(x), model(x), rtol=1e-2, atol=1e-2)
    routed = {line: launch for line, launch in warptune.torch.routes().items() if launch}
    assert [("m=16" in line, launch.source) for line, launch in routed.items()] == [(True, "exact")]
