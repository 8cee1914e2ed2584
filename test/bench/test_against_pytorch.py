"""What the race against PyTorch computes and prints, with the simulated GPU in place of a kernel."""

import re
import runpy
import types

import pytest
from client_harness import ROOT

import warptune

torch = pytest.importorskip("torch")
simulated_gpu = pytest.importorskip("simulated_gpu")
bench = types.SimpleNamespace(**runpy.run_path(str(ROOT / "bench/against_pytorch.py")))

LINES = [
    'gemm m=5 n=16 k=24 dtype=f32 b=col epilogue="acc + bias[j]"',
    'gemm m=1 n=9 k=8 dtype=f64 a.strides=40x2 epilogue="where(j <= i + 3, alpha * acc + c, -inf)"',
    'gemm batch=3 m=4 n=6 k=8 dtype=bf16 a=col epilogue="acc * row[z,i] * s[] - abs(i - j) / 256"',
    "gemm m=32 n=16 k=16 dtype=i8 d.dtype=i32 b=col",
    'conv n=2 c=4 k=6 size=9x8 filter=3x1 stride=2 pad=1x0 dtype=f32 layout=nchw epilogue="relu(acc + bias[k] + skip)"',
    "conv pass=dgrad n=2 c=4 k=4 size=11 filter=4 pad=3 groups=4 dtype=f32 layout=nchw",
    "conv pass=wgrad n=2 c=3 k=4 size=5x6x7 filter=2 dilation=2 dtype=f32 math=tf32",
    'contract spec="cik,cjk->ijc" extents=c:2,i:3,j:4,k:5 dtype=f32 epilogue="acc * scale[c]"',
    'elementwise shape=2x3x4x5 dtype=f16 expr="x[i,l,j,k]"',
    'elementwise shape=7x9 dtype=f32 expr="max(gelu(x), 0) + y[j,i]" x.strides=11x1 x.offset=1',
]


def problem_of(line):
    parsed = simulated_gpu.parsed(line)
    tensors = tuple(
        warptune.Parameter(t["name"], t["dtype"], tuple(t["shape"]), tuple(t["strides"]), t["offset"])
        for t in parsed["tensors"]
    )
    output = tensors[0 if parsed["elementwise"] else 2].name
    return bench.Problem(parsed["problem"], warptune.Signature(tensors, tuple(parsed["scalars"]), output, None), "cpu")


@pytest.mark.parametrize("line", LINES)
def test_a_right_result_passes_and_one_wrong_element_does_not(line):
    problem = problem_of(line)
    tensors = problem.random_tensors()
    simulated_gpu.compute(simulated_gpu.parsed(line), tensors, problem.scalars)
    assert problem.count_wrong(tensors) == 0
    output = tensors[problem.signature.output]
    output[(0,) * output.dim()] += 7
    assert problem.count_wrong(tensors) == 1


@pytest.mark.parametrize("line", LINES)
def test_each_of_pytorchs_ways_computes_the_problem_in_one_graph(line, monkeypatch):
    real_compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda call, **_: real_compile(call, backend="eager", fullgraph=True))
    torch.manual_seed(0)
    problem = problem_of(line)
    for way in problem.ways().values():
        tensors = problem.random_tensors()
        tensors[problem.signature.output].copy_(way(tensors))
        assert problem.count_wrong(tensors) == 0


@pytest.mark.parametrize(("layout", "memory_format"), [("nchw", "contiguous_format"), ("nhwc", "channels_last")])
def test_axes_of_extent_1_keep_the_memory_format(layout, memory_format):
    x = problem_of(f"conv n=1 c=1 k=8 size=6x6 filter=3 dtype=f16 layout={layout}").random_tensors()["x"]
    assert x.movedim(-1, 1).stride() == torch.empty(1, 1, 6, 6, memory_format=getattr(torch, memory_format)).stride()


def test_a_pair_is_refused():
    with pytest.raises(ValueError, match=r"composed\.py"):
        problem_of('gemm m=8 n=8 k=8 dtype=f16 epilogue="silu(acc) * acc2"')


def test_a_failure_counts_against_the_share_on_par(tmp_path):
    suite = tmp_path / "few.txt"
    suite.write_text("# gemm\n" + "".join(f"gemm name={name} m=1\n" for name in "abc") + "\nconv name=d n=1\n")
    fast, slow, failed = bench.rows_of(suite, re.compile("gemm"))
    fast.own_us, fast.pytorch_us, fast.ratio, fast.stored_us, fast.family = 2, {"eager": 9, "fused": 8}, 4, 1.9, "one"
    slow.own_us, slow.pytorch_us, slow.ratio = 4, {"eager": 1}, 0.25
    failed.error = "3 wrong elements"
    assert bench.table_row(fast, fast.name) == "| a | 2.0 | 8.0 | 4.000 | 0.950 | `one` |"
    assert "**3 wrong elements**" in bench.table_row(failed, failed.name)
    assert bench.summary([fast, slow, failed]) == (
        "Ratio: geomean 1.000, median 2.125, worst 0.250. 1 of 3 (33%) are at 0.97 or more. "
        "Stored over measured time: median 0.950. **1 of 3 failed.**"
    )
