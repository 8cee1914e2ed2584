"""Packed weights on a real GPU, against the checkpoints' own values."""

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("transformers", reason="transformers is not installed")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.usefixtures("fresh_start"),
]

import quantized_cases as cases  # noqa: E402


def test_each_format_gives_what_its_makers_unpack():
    for case in cases.makers_layers():
        cases.check_makers_layer(case, "cuda")


@pytest.mark.parametrize(
    ("format", "dtype", "activations"), [("gptq", torch.float16, None), ("fp8", torch.bfloat16, "e4m3")]
)
def test_gradients_flow_to_the_activations_and_the_bias(format, dtype, activations):
    cases.check_gradients(format, dtype, "cuda", activations)


@pytest.mark.parametrize("format", ["gptq", "awq", "compressed-tensors", "fp8", "nvfp4"])
@torch.no_grad()
def test_a_checkpoint_gives_the_logits_of_its_unpacked_weights_in_its_packed_size(format, tmp_path):
    plain, size = cases.save_quantized(cases.small_llama(512), format, tmp_path)
    before = torch.cuda.memory_allocated()
    model, ids = cases.load(tmp_path, device_map="cuda"), torch.randint(96, (2, 7))
    others = sum(each.nbytes for each in model.parameters() if each.is_floating_point())
    assert torch.cuda.memory_allocated() - before - others < 1.05 * size
    assert cases.error_of(model(ids.cuda()).logits.cpu(), plain(ids).logits) < 3e-3


@torch.no_grad()
def test_the_backend_runs_a_checkpoint_at_any_length(tmp_path):
    plain, _ = cases.save_quantized(cases.small_llama(), "awq", tmp_path)
    model = torch.compile(
        cases.load(tmp_path, device_map="cuda"), backend="warptune", dynamic=True, options={"budget": 0}
    )
    for length in 7, 100, 333:
        ids = torch.randint(96, (2, length))
        assert cases.error_of(model(ids.cuda(), use_cache=False).logits.cpu(), plain(ids).logits) < 3e-3
    assert (
        sum(row.count for row in warptune.torch.report().rows if "acc2" in row.problem and "packed" in row.problem) == 2
    )
