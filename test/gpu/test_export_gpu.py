"""An exported kernel gives the served launch's bits, at its speed."""

import ctypes
import subprocess

import pytest
from exporting import build, export, needs_nvcc

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = [pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"), needs_nvcc]

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


def random_tensor(parameter):
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(parameter.shape, parameter.strides, strict=True))
    storage = torch.randn(parameter.offset + span, device="cuda", dtype=TYPES[parameter.dtype])
    return storage.as_strided(parameter.shape, parameter.strides, parameter.offset)


def load(header):
    """The exported function, with a plan."""
    path = header.with_suffix(".so")
    subprocess.run(["nvcc", "-shared", build(header, "-Xcompiler", "-fPIC"), "-o", path], check=True)
    library, plan = ctypes.CDLL(path), ctypes.c_void_p()
    assert library[f"{header.stem}_create"](ctypes.byref(plan)) == 0

    def call(tensors, scalars):
        addresses = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        assert library[header.stem](plan, *addresses, *map(ctypes.c_double, scalars), stream) == 0

    return call


@pytest.mark.parametrize(
    "problem",
    [
        'gemm m=8192 n=3072 k=768 dtype=bf16 b=col epilogue="gelu(acc + bias[j])"',
        'gemm m=8192 n=768 k=3072 dtype=bf16 b=col epilogue="acc + bias[j] + skip"',
        'gemm m=16 n=1024 k=16384 dtype=f16 b=col epilogue="alpha * acc"',
        "conv n=64 c=64 k=64 size=56x56 filter=3x3 pad=1 dtype=f16",
    ],
)
def test_an_export_is_the_served_launch(problem, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_DB", str(tmp_path / "results.db"))
    monkeypatch.delenv("WARPTUNE_SERVER", raising=False)
    client = warptune.Client()
    client.tune(problem, budget=2).wait()
    launch, header = client.lookup(problem, libraries=False), export(problem, tmp_path)
    assert launch.config in header.read_text()
    assert "passed its check" in header.read_text()

    tensors = {each.name: random_tensor(each) for each in launch.signature.tensors}
    scalars, output, function = dict.fromkeys(launch.signature.scalars, 0.75), launch.signature.output, load(header)
    ways = {
        "served": lambda: launch(**tensors, **scalars),
        "exported": lambda: function(tensors.values(), scalars.values()),
    }
    ways["served"]()
    expected = tensors[output].clone()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        ways["exported"]()
    for run in ways["exported"], graph.replay, graph.replay:
        tensors[output].fill_(float("nan"))
        run()
        assert torch.equal(tensors[output], expected)

    ratio = warptune.bench(ways, budget=0.5)["exported"].ratio
    print(f"the export takes {ratio:.3f} of the served launch's time")
    assert ratio == pytest.approx(1, rel=0.03)
