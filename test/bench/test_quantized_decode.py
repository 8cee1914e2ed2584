"""The two models of the quantized decode benchmark, with the simulated GPU in place of the kernels."""

import runpy

import pytest
from client_harness import ROOT

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
simulated_gpu = pytest.importorskip("simulated_gpu")


@torch.no_grad()
def test_both_models_decode_the_same_token_after_the_same_past(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    bench, gpu = runpy.run_path(str(ROOT / "bench/quantized_decode.py")), simulated_gpu.SimulatedGpu(monkeypatch)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "vocab_size": 96}
    models = bench["both_models"](transformers.LlamaConfig(num_hidden_layers=1, **sizes), "cpu")
    dense, packed = (bench["decode_step"](model, 2) for model in models)
    first = packed()
    assert sum("packed=u4" in line for line in gpu.ran) == 7
    assert bench["error_of"]([first], [dense().float()]) < 0.01
    assert packed().equal(first)
