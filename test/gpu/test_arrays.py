"""Other libraries' arrays, streams and memory, on a real GPU."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

SLEEP_CYCLES = 200_000_000  # About 0.1 s: ample time for a launch on the wrong stream to run too early.
LINE = "gemm m=64 n=64 k=64 dtype=f16"
REPACKED = "gemm m=1024 n=4099 k=1024 dtype=i8 d.dtype=i32"  # Its b is copied into the workspace.
"""Its rows are not aligned, so that the best kernels copy them into scratch."""


@pytest.fixture(scope="module", autouse=True)
def _own_database(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(tmp_path_factory.mktemp("warptune") / "results.db"))
        patch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        patch.delenv("WARPTUNE_SERVER", raising=False)
        warptune.set_default_client(None)
        yield


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture(params=["launch", "operation"])
def multiply(request):
    def by_launch(a, b, d):
        warptune.default_client().lookup(LINE)(a=a, b=b, d=d)

    call = by_launch if request.param == "launch" else lambda a, b, d: warptune.matmul(a, b, out=d)
    call(integers(), integers(), integers())  # Loading the kernel may synchronize, which would hide a wrong stream.
    return call


def integers(*shape, dtype=torch.float16):
    return torch.randint(-3, 4, shape or (64, 64), device="cuda").to(dtype)


def assert_product(d, a, b):
    torch.cuda.synchronize()
    assert torch.equal(d, (a.double() @ b.double()).to(d.dtype))


def run_python(program, **environment):
    environment = os.environ | {"PYTHONPATH": str(Path(warptune.__file__).parents[1])} | environment
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120, env=environment)


class Interface:
    def __init__(self, tensor, stream):
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | {"version": 3, "stream": stream.cuda_stream}


class Exported:
    def __init__(self, tensor, stream):
        self.tensor, self.stream = tensor, stream

    def __dlpack__(self, **options):
        with torch.cuda.stream(self.stream):
            return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.parametrize("kind", [Interface, Exported])
def test_an_input_is_read_after_its_producer_has_written_it(multiply, kind):
    a, b, d, later = (integers() for _ in range(4))
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(SLEEP_CYCLES)
        a.copy_(later)
    with torch.cuda.stream(consumer):
        multiply(kind(a, producer), b, d)
    assert not producer.query()
    assert_product(d, later, b)


def test_a_producer_does_not_overwrite_an_input_that_is_still_to_be_read(multiply):
    a, b, d = (integers() for _ in range(3))
    before, producer, consumer = a.clone(), torch.cuda.Stream(), torch.cuda.Stream()
    a.clone().zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(consumer):
        torch.cuda._sleep(SLEEP_CYCLES)
        multiply(Interface(a, producer), b, d)
    with torch.cuda.stream(producer):
        a.zero_()
    assert_product(d, before, b)


def test_an_exported_array_is_kept_until_it_has_been_read(multiply):
    a, b, d = (integers() for _ in range(3))
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    in_use = torch.cuda.memory_allocated()
    with torch.cuda.stream(producer):
        temporary = Exported(a.clone(), producer)
    with torch.cuda.stream(consumer):
        torch.cuda._sleep(SLEEP_CYCLES)
        multiply(temporary, b, d)
    del temporary
    with torch.cuda.stream(producer):
        torch.zeros_like(a)
    torch.cuda.synchronize()
    time.sleep(0.2)
    assert torch.cuda.memory_allocated() <= in_use
    assert_product(d, a, b)


def test_cupys_and_pytorchs_current_streams_are_both_kept(multiply, cupy):
    a, b, d, later = (integers() for _ in range(4))
    shared = cupy.asarray(a)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(SLEEP_CYCLES)
            a.copy_(later)
        multiply(shared, b, d)
    assert_product(d, later, b)


def test_a_chosen_stream_waits_for_the_current_one():
    launch, side = warptune.default_client().lookup(LINE), torch.cuda.Stream()
    a, b, d, later = (integers() for _ in range(4))
    launch(a=a, b=b, d=d)
    torch.cuda._sleep(SLEEP_CYCLES)
    a.copy_(later)
    launch(a=a, b=b, d=d, stream=side)
    assert_product(d, later, b)


def test_jaxs_arrays_are_read_and_never_written():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    a, b, d = (integers(dtype=torch.bfloat16) for _ in range(3))
    x, w = (jax.numpy.asarray(tensor.float().cpu().numpy()).astype("bfloat16") for tensor in (a, b))
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_product(warptune.matmul(-x, w, out=d), -a, b)
    assert_product(warptune.matmul(a, w), a, b)
    launch = warptune.default_client().lookup(LINE.replace("f16", "bf16"))
    launch(a=x, b=w, d=d)
    assert_product(d, a, b)
    with pytest.raises(warptune.InvalidArgumentError, match="read-only"):
        launch(a=a, b=b, d=x)


def test_pytorchs_rules_for_writing_hold(multiply):
    a, b, d = (integers() for _ in range(3))
    weight = integers().requires_grad_()
    loss = (d * weight).sum()
    multiply(a, b, d)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(warptune.InvalidArgumentError, match="gradient"):
        multiply(a, b, weight)
    with torch.inference_mode():
        multiply(a, b, frozen := integers())
    with pytest.raises(warptune.InvalidArgumentError, match="inference tensor"):
        multiply(a, b, frozen)


def test_a_launch_refuses_tensors_that_are_not_as_their_memory_is():
    launch = warptune.default_client().lookup(LINE)
    a, b, d = (integers() for _ in range(3))
    launch(a=a, b=b, d=d)
    for spoiled, message in (torch._neg_view(a), "resolve_neg"), (a.to_sparse(), "sparse"):
        with pytest.raises(warptune.InvalidArgumentError, match=message):
            launch(a=spoiled, b=b, d=d)
    assert_product(warptune.matmul(torch._neg_view(a), b), -a, b)


def test_views_that_share_a_few_elements_are_refused():
    memory = integers(4096 * 8200 + 64)
    x, out = memory[64:].as_strided((4096, 8), (8192, 1)), memory.as_strided((4096, 8), (8200, 1))
    with pytest.raises(warptune.InvalidArgumentError, match="overlaps"):
        warptune.elementwise("2 * x", x=x, out=out)


def test_integers_are_exact_or_refused():
    a = torch.full((16, 140000), 127, dtype=torch.int8, device="cuda")
    with pytest.raises(warptune.InvalidArgumentError, match="can overflow"):
        warptune.matmul(a, a.T, dtype=torch.int64)
    a = torch.full((16, 131071), -128, dtype=torch.int8, device="cuda")
    assert (warptune.matmul(a, a.T, dtype=torch.int64) == 131071 * 128 * 128).all()
    a = torch.full((16, 4099), 127, dtype=torch.int8, device="cuda")
    assert (warptune.matmul(a, a.T, epilogue="alpha * acc", alpha=3.0, dtype=torch.int32) == 3 * 4099 * 127**2).all()
    x = torch.arange(2**40, 2**40 + 100, device="cuda")
    total = warptune.elementwise("x * 1.0 + int(n) + int(-2.5)", x=x, n=2.0**24 + 1, dtype=x.dtype)
    assert torch.equal(total, x + 2**24 - 1)


def launch_with_scratch(cupy):
    launch = warptune.default_client().lookup(REPACKED, libraries=False)
    assert launch.workspace_bytes > 4 << 20
    return launch, (cupy.ones((1024, 1024), "i1"), cupy.ones((1024, 4099), "i1"), cupy.ones((1024, 4099), "i4"))


@pytest.mark.parametrize("how", ["current", "chosen", "chosen for PyTorch's tensors"])
def test_destroyed_streams_keep_no_memory(cupy, how):
    launch, (a, b, d) = launch_with_scratch(cupy)
    if "PyTorch" in how:
        a, b, d = (torch.from_dlpack(array) for array in (a, b, d))
    launch(a=a, b=b, d=d)
    cupy.cuda.Device().synchronize()
    free = cupy.cuda.Device().mem_info[0]
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(101)]
    while streams:
        stream = streams.pop()
        if how == "current":
            with stream:
                launch(a=a, b=b, d=d)
        else:
            launch(a=a, b=b, d=d, stream=stream)
        stream.synchronize()
    assert (d == 1024).all()
    assert free - cupy.cuda.Device().mem_info[0] < 100 << 20


def test_a_launch_runs_when_cupys_pool_holds_all_the_memory():
    run_python("""
import cupy, warptune
a, b, d = cupy.ones((1024, 1024), "i1"), cupy.ones((1024, 4099), "i1"), cupy.ones((1024, 4099), "i4")
assert not (d == 1024).all()
for stream in cupy.cuda.Stream.null, cupy.cuda.Stream():
    with stream:
        held = []
        while (free := cupy.cuda.Device().mem_info[0]) > 8 << 20:
            held.append(cupy.cuda.alloc(max(free // 2, 2 << 20)))
        del held
        warptune.matmul(a, b, out=d)
        assert (d == 1024).all()
""")


def test_a_layer_runs_when_pytorchs_cache_holds_all_the_memory():
    run_python("""
import torch, warptune
layers = [torch.nn.Linear(k, 4096, device="cuda").half().requires_grad_(False) for k in (4099, 16384)]
inputs = [torch.randn(m, layer.in_features, device="cuda").half() for m, layer in zip((1024, 4), layers)]
for layer, x in zip(layers, inputs):
    wanted, blocks, size = layer(x), [], 1 << 33
    warptune.torch.accelerate(layer, untuned=True)
    while size >= 1 << 20:
        try:
            blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            size //= 2
    del blocks
    assert torch.cuda.mem_get_info()[0] < 32 << 20
    torch.testing.assert_close(layer(x), wanted, atol=2e-2, rtol=2e-2)
assert all(warptune.torch.routes().values()) and len(warptune.torch.routes()) == 2
""")


@pytest.mark.parametrize("allocator", ["backend:cudaMallocAsync", "expandable_segments:True", "backend:native"])
def test_a_graph_may_allocate_a_launchs_tensors(allocator):
    program = """
import torch, warptune
def check(m, n, k):
    a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((m, k), (k, n)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        d = warptune.matmul(-a, -b, dtype=torch.float32) + 1
    for _ in range(3):
        a.random_(-2, 3)
        graph.replay()
        assert torch.equal(d.double(), a.double() @ b.double() + 1)
check(1024, 4099, 1024)
check(8, 64, 16384)
"""
    run_python(program, PYTORCH_CUDA_ALLOC_CONF=allocator)


def test_a_graph_of_cupys_keeps_its_scratch(cupy):
    launch, (a, b, d) = launch_with_scratch(cupy)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        launch(a=a, b=b, d=d)
        stream.begin_capture()
        launch(a=a, b=b, d=d)
        graph = stream.end_capture()
        bystander = cupy.full(launch.workspace_bytes, 7, "u1")
        graph.launch(stream)
        assert (bystander == 7).all()
        assert (d == 1024).all()


def test_a_graph_of_cupys_keeps_the_scratch_of_pytorchs_tensors(cupy):
    (launch, arrays), stream = launch_with_scratch(cupy), cupy.cuda.Stream(non_blocking=True)
    a, b, d = map(torch.from_dlpack, arrays)
    launch(a=a, b=b, d=d, stream=stream)
    torch.cuda.synchronize()
    stream.begin_capture()
    launch(a=a, b=b, d=d, stream=stream)
    graph = stream.end_capture()
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        bystander = torch.full((launch.workspace_bytes,), 7, dtype=torch.uint8, device="cuda")
        d.zero_()
        graph.launch(stream)
        assert (bystander == 7).all()
        assert (d == 1024).all()


def test_a_capture_takes_an_exported_array_and_refuses_another_stream(multiply):
    a, b, d = (integers() for _ in range(3))
    launch, graph, other = warptune.default_client().lookup(LINE), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        multiply(Exported(a, other), b, d)
        with pytest.raises(warptune.InvalidArgumentError, match="being captured"):
            launch(a=a, b=b, d=d, stream=other)
    a.random_(-3, 4)
    graph.replay()
    assert_product(d, a, b)
