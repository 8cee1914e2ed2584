"""The layers that the sampler finds in a model, and its draws from a folder of workloads."""

import os
import runpy
import types

import pytest
from client_harness import BUILD, ROOT, ask

torch = pytest.importorskip("torch")
bench = types.SimpleNamespace(**runpy.run_path(str(ROOT / "bench/sample_layers.py")))


def traced(layers, shape, *setting):
    model = bench.Model("net", torch.nn.Sequential(*layers).to("meta"), [torch.empty(shape, device="meta")])
    problems = ask("problems", "-f", "-", stdin="\n".join(bench.trace(model, bench.Setting(*setting))))
    return [f"{problem['name']} {problem['text']}" for problem in problems]


def test_training_with_pytorchs_defaults():
    layers = torch.nn.Conv2d(3, 8, 3, bias=False), torch.nn.Flatten(), torch.nn.Linear(128, 10)
    assert traced(layers, (2, 3, 6, 6), "f32", False, True) == [
        "net.fprop conv n=2 c=3 k=8 size=6x6 filter=3x3 dtype=f32 math=tf32 layout=nchw",
        'net.fprop gemm m=2 n=10 k=128 dtype=f32 b=col epilogue="acc + bias[j]"',
        "net.dgrad gemm m=2 n=128 k=10 dtype=f32",
        "net.wgrad gemm m=10 n=128 k=2 dtype=f32 a=col",
        "net.wgrad conv pass=wgrad n=2 c=3 k=8 size=6x6 filter=3x3 dtype=f32 math=tf32 layout=nchw",
    ]


def test_a_transposed_convolution_is_a_data_gradient():
    assert traced([torch.nn.ConvTranspose2d(8, 4, 2, 2)], (2, 8, 5, 5), "bf16", True, False) == [
        "net.dgrad conv pass=dgrad n=2 c=4 k=8 size=10x10 filter=2x2 stride=2 dtype=bf16"
    ]


def test_fused_attention_is_left_out():
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64)
    assert not [line for line in traced([layer], (7, 2, 32), "f16", False, True) if "batch=" in line]


def test_draws_are_distinct_quick_and_repeatable(tmp_path, monkeypatch, capsys):
    rows = [f"{m},64,64" for m in range(1, 9)] + ["30000,30000,30000"]
    (tmp_path / "deepbench_gemm.csv").write_text("\n".join(["m,n,k", *rows]))
    monkeypatch.setenv("WARPTUNE_WORKLOADS", str(tmp_path))
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    lines = bench.sample(1, 20)
    assert sorted(line.split()[2] for line in lines) == [f"m={m}" for m in range(1, 9)]
    assert "skipped timm" in capsys.readouterr().err
    assert bench.sample(1, 5) == lines[:5] != bench.sample(2, 5)
