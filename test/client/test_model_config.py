"""A config.json gives the layers of the model that transformers builds from it."""

import collections
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest
from client_harness import ROOT, refusal, run

transformers = pytest.importorskip("transformers")
pytest.importorskip("torch")
from warptune import _models  # noqa: E402

SOURCE = (ROOT / "client/cli/workloads/architectures.cc").read_text()
TYPES = " ".join(re.findall(r'\.types = "([^"]+)"', SOURCE)).split()
KNOWN = [*(name for name in TYPES if "qwen3_vl" not in name), "qwen3_vl"]
SAMPLES = Path(os.environ.get("WARPTUNE_WORKLOADS", "/nonexistent")) / "samples/hf_config"
TOKENS = 24
SMALL = {
    "hidden_size": 64,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "vocab_size": 1001,
    "pad_token_id": 0,
    "dtype": "bfloat16",
}


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("WARPTUNE_PYTHON", sys.executable)
    for name in "HF_HUB_OFFLINE", "USE_HUB_KERNELS", "TRANSFORMERS_VERBOSITY":  # build_model sets them.
        monkeypatch.setenv(name, "error" if "VERBOSITY" in name else "1" if "OFFLINE" in name else "0")


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    """Has this process answer for the program's Python, which would take seconds to import PyTorch each time."""
    script = tmp_path / "python"
    script.write_text(f'#!/bin/sh\ncat "{tmp_path}/answer" > "$4"\n')
    script.chmod(0o755)
    monkeypatch.setenv("WARPTUNE_PYTHON", str(script))

    def read(config, *flags):
        (tmp_path / "answer").write_text(json.dumps(_models.describe(config)))
        return problems({**config, "model_type": "not_known"}, *flags)

    return read


def problems(config, *flags):
    return run("problems", "-f", "-", "--tokens", TOKENS, "--names", *flags, stdin=json.dumps(config))


def counts(done):
    """The calls of each canonical line."""
    lines = (re.fullmatch(r"\w+ name=\S+ (.*) count=(\d+)", line) for line in done.stdout.splitlines())
    return {line[1]: int(line[2]) for line in lines}


def sizes(done):
    found = collections.defaultdict(list)
    for line in done.stdout.splitlines():
        name, n, k, count = re.search(r"name=(\w+)_\d+ .*n=(\d+) (?:k|inner)=(\d+) .*count=(\d+)", line).groups()
        found[name].append((int(n), int(k), int(count)))
    return found


def varied(model_type, seed):
    """Small, with the settings of every known type, whether or not this one reads them."""
    draw = random.Random(f"{model_type} {seed}")
    config = {
        **SMALL,
        **dict.fromkeys(("attention_bias", "qkv_bias", "use_bias", "tie_word_embeddings"), seed % 2 == 0),
        "mlp_bias": seed != 0,
        "hidden_act": draw.choice(["relu", "silu", "gelu_new"]),
        "activation_function": draw.choice(["relu", "gelu"]),
        "n_inner": 88,
        "num_experts_per_tok": draw.choice([2, 3]),
        ["num_experts", "num_local_experts", "n_routed_experts"][seed]: 6,
        "moe_intermediate_size": 20,
        "shared_expert_intermediate_size": 28,
        "n_shared_experts": draw.choice([1, 3]),
        "n_group": 1,
        "topk_group": 1,
        "first_k_dense_replace": seed,
        "decoder_sparse_step": 1 + seed % 2,
        "mlp_only_layers": [1] if seed else [],
        "kv_lora_rank": 12,
        "q_lora_rank": None if seed == 1 else 14,
        "qk_nope_head_dim": 6,
        "qk_rope_head_dim": 4,
        "v_head_dim": 10,
    }
    if model_type.startswith("deepseek"):
        config.update(num_key_value_heads=8)
    # OLMoE's norms fit no other size of head, and GPT-NeoX takes only its rotations' from head_dim.
    if seed == 1 or model_type in ("olmoe", "gpt_neox", "deepseek_v2", "deepseek_v3"):
        del config["head_dim"]
    if model_type == "qwen3_vl":
        vision = {"hidden_size": 48, "num_heads": 4, "intermediate_size": 72, "depth": 3, "hidden_act": "relu"}
        return {"model_type": model_type, "text_config": config, "vision_config": vision}
    return {"model_type": model_type, **config}


@pytest.mark.parametrize("model_type", KNOWN)
def test_a_known_type_agrees_with_transformers(model_type, in_process):
    default = {"model_type": model_type, **({"num_experts_per_tok": 6} if model_type == "deepseek_v2" else {})}
    cases = [(default, 1), *((varied(model_type, seed), tp) for seed, tp in enumerate([1, 1, 4]))]
    for config, tp in cases:
        known = problems(config, "--tp", tp)
        assert "skipped" not in known.stderr
        assert counts(known) == counts(in_process(config, "--tp", tp)), config


@pytest.mark.parametrize("model_type", ["qwen2_moe", "mixtral", "deepseek_v3", "phi3", "gpt2", "bert", "qwen3_vl"])
def test_both_readers_exempt_the_same_modules(model_type, in_process):
    exempt = ["layers.0", "h.0", "layer.0", "re:.*\\.2\\..*(down_proj|w2|c_proj)$", "*.3.self_attn", "visual"]
    config = {**varied(model_type, 0), "quantization_config": {"quant_method": "fp8", "ignored_layers": exempt}}
    known = counts(problems(config))
    assert any("e4m3" in line for line in known)
    assert known != counts(problems({**config, "quantization_config": {"quant_method": "fp8"}}))
    assert known == counts(in_process(config))


@pytest.mark.parametrize(
    "model_type", ["albert", "falcon", "gpt_oss", "jamba", "llama4_text", "longformer", "swin", "vit", "xlnet"]
)
def test_every_linear_weight_is_listed_or_reported(model_type):
    config = {"model_type": model_type}
    answer = _models.describe(config)
    listed = {path for layer in answer["layers"] for part in layer["parts"] for path in part}
    remarks = " ".join(answer["skipped"] + answer["notes"])
    model = _models.build_model(config)
    weights = 0
    for name, weight in model.named_parameters(remove_duplicate=False):
        path = name.removesuffix(".weight")
        if path in listed:
            weights += weight.numel()
        elif sum(size > 1 for size in weight.shape) > 1 and not re.search("embed|wte|wpe|bias|A_log", name):
            assert re.sub(r"\.\d+(?=\.|$)", ".*", path) in remarks
    assert weights == sum(layer["n"] * layer["k"] * max(layer["experts"], 1) for layer in answer["layers"])


def test_an_unknown_type_is_built_without_its_own_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "theirs.py", "transformers.py":
        Path(name).write_text("open('ran', 'w')")
    config = {
        **SMALL,
        "model_type": "nemotron_h",
        "hybrid_override_pattern": "*-*-",
        "auto_map": {"AutoConfig": "theirs.Config", "AutoModelForCausalLM": "theirs.Model"},
        "attn_implementation": "someone/kernel",
    }
    assert sizes(problems(config, "--tp", 2)) == {
        "qkv": [(96, 64, 2)],
        "out": [(64, 64, 2)],
        "up": [(48, 64, 2)],
        "down": [(64, 48, 2)],
        "head": [(501, 64, 1)],
    }
    assert not Path("ran").exists()


def test_a_shared_block_is_counted_for_each_call(in_process):
    assert sizes(in_process({**SMALL, "model_type": "albert"}))["qkv"] == [(192, 64, 4)]


def test_a_speech_encoders_blocks_are_listed(in_process):
    assert sizes(in_process({"model_type": "wav2vec2"})) == {
        "qkv": [(2304, 768, 12)],
        "out": [(768, 768, 12)],
        "up": [(3072, 768, 12)],
        "down": [(768, 3072, 12)],
    }


def test_a_layer_whose_split_is_not_known_is_reported(in_process):
    config = {**SMALL, "model_type": "qwen3_5_text"}
    whole, halved = in_process(config), in_process(config, "--tp", 2)
    assert sizes(whole)["qkv"] == [(320, 64, 1)]  # Each query head has a gate.
    assert sizes(halved)["qkv"] == [(160, 64, 1)]
    assert "linear_attn_in_proj_qkv" in sizes(whole)
    assert "linear_attn" not in halved.stdout
    assert "skipped: it is not known how --tp splits the linear_attn_in_proj_qkv layer" in halved.stderr


def test_a_type_that_transformers_lacks_is_refused():
    with pytest.raises(_models.RefusalError, match="'alpaca' is not known to transformers"):
        _models.describe({**SMALL, "model_type": "alpaca", "architectures": ["LlamaForCausalLM"]})


def test_without_transformers_an_unknown_type_is_refused(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('it is not installed')")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ['PYTHONPATH']}")
    arguments = ("problems", "-f", "-", "--tokens", 1)
    config = json.dumps({**SMALL, "model_type": "gpt_oss"})
    assert "pip install -U transformers torch" in refusal(*arguments, stdin=config)
    monkeypatch.setenv("WARPTUNE_PYTHON", str(tmp_path / "absent"))
    assert "set WARPTUNE_PYTHON" in refusal(*arguments, stdin=config)
    assert sizes(problems({**SMALL, "model_type": "llama"}))["out"] == [(64, 128, 4)]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="WARPTUNE_WORKLOADS has no samples")
def test_published_models(in_process):
    def sample(name):
        return json.loads((SAMPLES / f"{name}.config.json").read_text())

    assert sizes(in_process(sample("qwen3_5_27b")))["qkv"] == [(14336, 5120, 16)]
    assert sizes(in_process(sample("nemotron_h_56b")))["up"] == [(32768, 8192, 54)]
    assert sizes(in_process(sample("gemma4_31b_nvfp4"), "--dtype", "bf16"))["up"] == [(43008, 5376, 60)]
    gemma = sizes(in_process(sample("gemma4_31b_nvfp4")))
    assert (gemma["qkv"], gemma["up"]) == ([(16384, 5376, 50), (18432, 5376, 10)], [(43008, 5376, 60)])
    assert sizes(in_process(sample("gpt_oss_20b"))).keys() == {"qkv", "out", "router", "head"}
    fp8 = problems(sample("qwen3_32b_fp8_tensor"), "--strict").stdout.splitlines()
    assert ["e4m3" in line and "a_scale[] * b_scale[]" in line for line in fp8] == [True] * 4 + [False]
