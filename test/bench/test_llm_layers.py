"""The contests of the benchmark of quantized layers and experts, with the simulated GPU in place of the kernels."""

import importlib
import re

import pytest
from client_harness import ROOT

torch = pytest.importorskip("torch")
simulated_gpu = pytest.importorskip("simulated_gpu")

LINES = [
    line for name in ("packed", "experts") for line in (ROOT / f"bench/suites/{name}.txt").read_text().splitlines()[1:]
]
SMALL = {"m": 3, "n": 144, "k": 256, "tokens": 5, "experts": 4, "top": 2, "hidden": 256, "inner": 128}


@pytest.mark.parametrize(
    "name",
    ["int4_qkv_1", "zeros_out_8", "mxfp4_16", "fp8_up_128", "qwen30b_1", "deepseek_4", "qwen30b_int4_16", "mxfp4_8"],
)
def test_a_layer_poses_its_suites_problem_and_agrees_with_its_unpacked_weights(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    bench, gpu = importlib.import_module("llm_layers"), simulated_gpu.SimulatedGpu(monkeypatch)
    monkeypatch.setattr(bench, "sets_needed", lambda _: 2)
    monkeypatch.setattr("llm_peers._compiled", lambda function: function)
    words = bench.words_of(next(line for line in LINES if f"name={name} " in line))
    words |= {key: str(size) for key, size in SMALL.items() if key in words}
    torch.manual_seed(0)
    contest = (bench.mixture_contest if "experts" in words else bench.linear_contest)(words, "cpu")
    assert bench.error_of(contest) < (bench.MOST_ERROR_IN_E4M3 if "activations" in words else bench.MOST_ERROR)
    posed = dict(re.findall(r"(\w+)=(\S+)", gpu.ran[0]))
    for key in words.keys() & {"packed", "group", "scales", "zeros", "activations"}:
        assert posed[key] == words[key]
    assert ("zeros" in posed) == ("zeros" in words)
