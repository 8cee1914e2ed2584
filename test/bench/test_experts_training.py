"""The step of the experts' benchmark, with the simulated GPU in place of the kernels."""

import functools
import runpy

import pytest
from client_harness import ROOT

import warptune

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
simulated_gpu = pytest.importorskip("simulated_gpu")
expert_cases = pytest.importorskip("expert_cases")


def test_a_step_gives_the_output_and_all_four_gradients(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    bench = runpy.run_path(str(ROOT / "bench/experts_training.py"))
    simulated_gpu.SimulatedGpu(monkeypatch)
    arguments = bench["random_layer"](20, 5, 2, 64, 32, "cpu")
    plain = functools.partial(expert_cases.plain_moe, activation="silu(gate) * up")
    ours, theirs = (bench["training_step"](layer, arguments)() for layer in (warptune.moe, plain))
    assert len(ours) == 5
    for found, exact in zip(ours, theirs, strict=True):
        assert bench["error_of"]([found], [exact.float()]) < bench["MOST_ERROR"]
