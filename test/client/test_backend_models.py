"""Pretrained models give PyTorch's answers through the backend's rewritten graphs, with the GPU simulated."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
transformers = pytest.importorskip("transformers", reason="transformers is not installed")

from simulated_backend import SimulatedBackend, compiled, problems  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    with torch.no_grad():
        yield SimulatedBackend(monkeypatch)


def pretrained(kind, name):
    try:
        return kind.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")


def test_gpt2_continues_a_text_as_it_does_in_pytorch(gpu):
    name = "openai-community/gpt2"
    model, tokenizer = pretrained(transformers.AutoModelForCausalLM, name), pretrained(transformers.AutoTokenizer, name)
    ids = tokenizer("Monday, Tuesday, Wednesday,", return_tensors="pt").input_ids
    found, wanted = (each(ids, use_cache=False).logits for each in (compiled(model), model))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-3)
    assert tokenizer.decode(found[0, -1].argmax()) == " Thursday"
    assert len(gpu.ran) == 4 * model.config.n_layer + 1
    assert sum("gelu_tanh" in line for line in problems()) == model.config.n_layer


def test_resnet50_classifies_as_it_does_in_pytorch(gpu):
    model = pretrained(transformers.AutoModelForImageClassification, "microsoft/resnet-50")
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 8, 8), 96, mode="bicubic")
    found, wanted = (each(images).logits for each in (compiled(model), model))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-3)
    assert len(gpu.ran) == 54
    assert sum("rsqrt" in line for line in problems()) == 53
