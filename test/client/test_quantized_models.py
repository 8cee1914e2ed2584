"""Quantized checkpoints in transformers, in eager mode and under the backend."""

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
transformers = pytest.importorskip("transformers", reason="transformers is not installed")

from quantized_cases import CONFIGS, error_of, load, packed, quantized, save_quantized, small_llama  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402
from simulated_backend import SimulatedBackend, compiled, problems  # noqa: E402

from warptune.torch import PackedLinear  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    simulated = SimulatedBackend(monkeypatch)
    simulated.reads_lines = False
    yield simulated
    if simulated.ran:
        simulated.check_lines()


def tokens(count=7):
    return torch.randint(96, (2, count))


@pytest.mark.parametrize("format", CONFIGS)
@torch.no_grad()
def test_a_checkpoint_gives_the_logits_of_its_unpacked_weights(format, tmp_path):
    plain, size = save_quantized(small_llama(), format, tmp_path)
    (model, info), ids = load(tmp_path, output_loading_info=True), tokens()
    assert not any(info.values())
    assert error_of(model(ids).logits, plain(ids).logits) < 3e-3
    layers = [layer for layer in model.modules() if isinstance(layer, PackedLinear)]
    held = sum(each.nbytes for layer in layers for name, each in layer.state_dict().items() if name != "bias")
    assert len(layers) == 14
    assert held < 1.05 * size


@torch.no_grad()
def test_gpt2s_layers_and_a_model_without_its_head_load_too(tmp_path):
    config = transformers.GPT2Config(n_layer=1, n_embd=128, n_head=2, vocab_size=96)
    plain, _ = save_quantized(transformers.GPT2LMHeadModel(config).eval(), "gptq", tmp_path)
    model, ids = load(tmp_path), tokens()
    assert error_of(model(ids).logits, plain(ids).logits) < 3e-3
    assert transformers.AutoModel.from_pretrained(tmp_path)(ids)[0].equal(model.transformer(ids)[0])


@torch.no_grad()
def test_activations_are_rounded_only_on_request(gpu, tmp_path):
    plain, _ = save_quantized(small_llama(), "fp8", tmp_path)
    warptune.torch.pack_on_load("e4m3")
    model, ids = transformers.AutoModelForCausalLM.from_pretrained(tmp_path), tokens()
    assert 3e-3 < error_of(model(ids).logits, plain(ids).logits) < 0.1
    assert all("activations=e4m3" in line for line in gpu.ran)


@pytest.mark.parametrize(
    ("format", "changes", "options", "message"),
    [
        ("gptq", {"bits": 3}, {}, "its bits is 3, and only 4 and 8 are supported"),
        ("gptq", {"checkpoint_format": "marlin"}, {}, "its checkpoint_format is 'marlin'"),
        ("awq", {"version": "gemv"}, {}, "its version is 'gemv'"),
        ("awq", {"group_size": 64}, {}, r"model\.layers\.0\.\S+: cannot pack awq: scales has . groups of 64"),
        ("compressed-tensors", {"format": "marlin-24"}, {}, "its format is 'marlin-24'"),
        ("compressed-tensors", {"transform_config": {"u": 1}}, {}, "its transform_config"),
        ("nvfp4", {"quant_algo": "W4A8_AWQ"}, {}, "its quant_algo is 'w4a8_awq'"),
        ("fp8", {}, {"dtype": torch.float32}, "pass dtype=torch.bfloat16"),
        ("fp8", {}, {"intermediate_size": 512}, r"is stored as \(\d+, \d+\), and config.json makes it"),
    ],
)
def test_a_checkpoint_that_cannot_be_packed_is_refused_with_the_cause(format, changes, options, message, tmp_path):
    save_quantized(small_llama(), format, tmp_path, **changes)
    with pytest.raises(warptune.InvalidArgumentError, match=message):
        load(tmp_path, **options)


@pytest.mark.parametrize(
    ("format", "name"), [("gptq", "g_idx"), ("fp8", "weight_scale_inv"), ("nvfp4", "weight_scale"), ("awq", "bias")]
)
def test_a_layer_that_lacks_a_tensor_is_refused(format, name, tmp_path):
    save_quantized(small_llama(), format, tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    del tensors[f"model.layers.1.self_attn.v_proj.{name}"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(warptune.InvalidArgumentError, match=rf"layers\.1\.self_attn\.v_proj.*{name}"):
        load(tmp_path)


def test_a_layer_that_transformers_splits_on_loading_is_refused(tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "vocab_size": 96}
    model = transformers.NomicBertModel(transformers.NomicBertConfig(num_hidden_layers=1, **sizes))
    model.config.quantization_config = CONFIGS["fp8"]
    model.half().save_pretrained(tmp_path)
    stored = load_file(tmp_path / "model.safetensors")
    key = next(key for key in stored if key.endswith("Wqkv.weight"))
    stored |= {key.removesuffix("weight") + name: each for name, each in quantized("fp8", stored[key])[0].items()}
    save_file(stored, tmp_path / "quantized.safetensors")
    (tmp_path / "quantized.safetensors").replace(tmp_path / "model.safetensors")
    warptune.torch.pack_on_load()
    with pytest.raises(warptune.InvalidArgumentError, match=r"Wqkv is stored quantized.* splits"):
        transformers.AutoModel.from_pretrained(tmp_path)


@pytest.mark.parametrize("name", ["input_scale", "activation_scale"])
@torch.no_grad()
def test_static_scales_of_activations_are_ignored(name, tmp_path):
    plain, _ = save_quantized(small_llama(), "fp8", tmp_path)
    file, ids = tmp_path / "model.safetensors", tokens()
    save_file(load_file(file) | {f"model.layers.0.mlp.up_proj.{name}": torch.ones(())}, file)
    assert error_of(load(tmp_path)(ids).logits, plain(ids).logits) < 3e-3


def test_integers_that_config_json_calls_asymmetric_need_their_zero_points(tmp_path):
    groups = {"all": {"weights": {"num_bits": 4, "symmetric": False}}}
    save_quantized(small_llama(), "compressed-tensors", tmp_path, config_groups=groups)
    with pytest.raises(warptune.InvalidArgumentError, match=r"has no \S+weight_zero_point"):
        load(tmp_path)


@pytest.mark.parametrize("stored", ["mlp.experts.0.up_proj.weight_scale_inv", "mlp.experts.down_proj_scale_inv"])
def test_experts_whose_scales_do_not_go_with_their_weights_are_refused(stored, tmp_path):
    sizes = {"hidden_size": 128, "moe_intermediate_size": 128, "num_experts": 2, "num_experts_per_tok": 1}
    config = transformers.Qwen3MoeConfig(num_hidden_layers=1, vocab_size=96, **sizes)
    save_quantized(transformers.Qwen3MoeForCausalLM(config), "fp8", tmp_path)
    file = tmp_path / "model.safetensors"
    save_file(load_file(file) | {f"model.layers.0.{stored}": torch.ones(1, 1)}, file)
    with pytest.raises(
        warptune.InvalidArgumentError, match=r"layers\.0\.mlp\.experts.*(all experts alike|has type float16)"
    ):
        load(tmp_path)


@pytest.mark.parametrize(("format", "dynamic"), [("awq", False), ("awq", True), ("nvfp4", False)])
@torch.no_grad()
def test_the_backend_tunes_and_fuses_packed_layers(gpu, format, dynamic, tmp_path):
    plain, _ = save_quantized(small_llama(), format, tmp_path)
    model, ids = compiled(load(tmp_path), dynamic=dynamic), tokens()
    assert error_of(model(ids, use_cache=False).logits, plain(ids).logits) < 3e-3
    taken = [line for line in problems() if "packed=" in line]
    assert [len(taken), sum("acc2" in line for line in taken)] == ([12, 2] if format == "awq" else [14, 0])
    assert {*taken} <= gpu.tuned
    if dynamic:
        asked, ids = gpu.lookups, tokens(20)
        assert error_of(model(ids, use_cache=False).logits, plain(ids).logits) < 3e-3
        assert gpu.lookups == asked


@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_adapter_before_a_packed_layer_learns_under_autocast(gpu, is_compiled):
    weight, values = packed("awq", 64, 128)
    adapter, layer, x = torch.nn.Linear(128, 128), PackedLinear(weight), torch.randn(2, 5, 128)

    def loss_of(x):
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x + adapter(x)).float().square().sum()

    gpu.most_tuned = 0
    losses = (compiled(loss_of) if is_compiled else loss_of)(x), ((x + adapter(x)) @ values.T).square().sum()
    assert error_of(*(torch.autograd.grad(loss, adapter.weight)[0] for loss in losses)) < 0.01
    assert len(problems()) == 2


def test_a_packed_layer_runs_on_meta_tensors():
    weight = warptune.pack(
        "fp8", weight=torch.zeros(256, 128).to(torch.float8_e4m3fn), weight_scale_inv=torch.ones(2, 1)
    )
    x = torch.empty(2, 128, device="meta", dtype=torch.bfloat16)
    assert PackedLinear(weight).to("meta")(x).shape == (2, 256)
