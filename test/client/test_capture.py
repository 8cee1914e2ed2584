"""`warptune capture`, on programs that run on the CPU."""

import collections
import importlib.util
import runpy
import sys

import pytest
from client_harness import ask, refusal, run

import warptune

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

MODEL = """
import torch
from torch import nn

def make():
    features = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.Conv2d(8, 8, 1, bias=False), nn.Flatten(2))
    head = nn.Sequential(nn.Linear(16, 24), nn.ReLU(inplace=True), nn.Linear(24, 5))
    return nn.Sequential(features, head).to(memory_format=torch.channels_last)

def work(model):
    x = torch.randn(2, 3, 9, 9).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        for _ in range(3):
            model(x)
    model(x).sum().backward()

if __name__ == "__main__":
    work(make())
"""

SCATTERED = """
import os, signal, threading
os.environ["OMP_NUM_THREADS"] = "1"
import torch

assert not hasattr(torch.ops.warptune, "matmul"), "capture has registered the custom ops"
a = torch.ones(4, 8)
a @ a.T
thread = threading.Thread(target=torch.mm, args=(a, a.T))
thread.start()
thread.join()
if os.fork() == 0:
    a @ a.T
    os._exit(0)
os.wait()
torch.einsum("ik,jk->ji", a[1:, 1:], a[:2, :7])
torch.nn.MultiheadAttention(8, 2, bias=False)(*[a] * 3)
with torch.autocast("cpu", torch.bfloat16):
    torch.nn.functional.linear(a, a, a[0, :4])
torch.conv_transpose1d(a[None], a[..., None])
print("the program's own", flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def capture(tmp_path, source, status=0):
    (tmp_path / "app.py").write_text(source)
    done = run("capture", "-o", tmp_path / "shapes.txt", "--", sys.executable, tmp_path / "app.py", status=status)
    return done, {each["problem"]: each["count"] for each in ask("problems", "-f", tmp_path / "shapes.txt")}


@needs_torch
def test_the_captured_problems_are_those_that_an_accelerated_model_runs(tmp_path, monkeypatch):
    from simulated_gpu import SimulatedGpu

    monkeypatch.delenv("PYTHONPATH")
    _, captured = capture(tmp_path, MODEL)
    gpu, program = SimulatedGpu(monkeypatch), runpy.run_path(str(tmp_path / "app.py"))
    gpu.tuned = {*captured}
    program["work"](warptune.torch.accelerate(program["make"]()))
    assert collections.Counter(gpu.ran) == captured
    assert None not in warptune.torch.routes().values()
    assert {word for line in captured for word in line.split() if "pass=" in word} == {"pass=dgrad", "pass=wgrad"}


@needs_torch
def test_threads_children_and_a_killed_program_are_counted(tmp_path):
    done, captured = capture(tmp_path, SCATTERED, status=1)
    assert done.stdout == "the program's own\n"
    assert "left out conv_transpose1d" in done.stderr
    assert "ended by signal 9" in done.stderr
    wanted = {
        "gemm m=4 n=4 k=8 dtype=f32 b=col": 3,
        "contract spec=ik,jk->ji extents=i:3,k:7,j:2 dtype=f32 a.strides=8x1 a.offset=1 b.strides=8x1": 1,
        "gemm m=4 n=8 k=8 dtype=f32 b=col": 4,
        'gemm m=4 n=4 k=8 dtype=bf16 b=col epilogue="acc + bias[j]"': 1,
    }
    assert {line: captured.get(ask("problems", line)[0]["problem"]) for line in wanted} == wanted


def test_a_program_keeps_its_own_sitecustomize_and_flags(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    program = "import sys; print(sys.argv[1:], 'warptune._capture' in sys.modules)"
    done = run("capture", "-o", tmp_path / "shapes.txt", "--", sys.executable, "-c", program, "-o", "--json", status=1)
    assert done.stdout == "customized\n['-o', '--json'] True\n"
    assert "ran no product or convolution" in done.stderr


def test_mistakes_are_named_and_spare_an_earlier_file(tmp_path):
    shapes = tmp_path / "shapes.txt"
    shapes.write_text("earlier")
    assert "cannot start" in refusal("capture", "-o", shapes, "--", tmp_path / "absent")
    assert "cannot write" in refusal("capture", "-o", tmp_path / "absent/shapes.txt", "--", "true")
    assert "ended with status 3" in refusal("capture", "-o", shapes, "--", "sh", "-c", "exit 3", status=1)
    assert shapes.read_text() == "earlier"
