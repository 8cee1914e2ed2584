"""Checks of grouped products and layers of experts, on a GPU or a simulated one."""

import copy
import itertools
import json

import torch
import transformers
from quantized_cases import CONFIGS, error_of, quantized
from safetensors.torch import load_file, save_file
from simulated_packing import E2M1, rounded
from torch.nn import functional

import warptune
import warptune.torch

CLAMPED = "(clamp(up, -0.7, 0.7) + 1) * min(gate, 0.7) * sigmoid(1.702 * min(gate, 0.7))"
ACTIVATIONS = {
    "silu(gate) * up": lambda gate, up: functional.silu(gate) * up,
    CLAMPED: lambda gate, up: (up.clamp(-0.7, 0.7) + 1) * gate.clamp(max=0.7) * (1.702 * gate.clamp(max=0.7)).sigmoid(),
}
LAYERS = [
    {},
    {"has_biases": True, "interleaved": True},
    {"format": "gptq_v2", "has_biases": True},
    {"format": "nvfp4"},
    {"format": "fp8", "activations": "e4m3"},
]
SMALL = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
SMALL |= {"vocab_size": 96, "intermediate_size": 128, "initializer_range": 0.08, "pad_token_id": 0}
# Every token takes every expert, so that rounding cannot change the routes.
MODELS = {
    "qwen3_moe": {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 256},
    "mixtral": {"num_local_experts": 3, "num_experts_per_tok": 3, "hidden_act": "gelu"},
    "gpt_oss": {"num_local_experts": 3, "num_experts_per_tok": 3},
}


def expert_weights(format, count, outputs, inputs, device, dtype):
    """The weights for warptune, and their values in f32."""
    values = torch.randn(count, outputs, inputs) / inputs**0.5
    if format is None:
        weight = values.to(device, dtype)
        return weight, weight.float()
    tensors, values = zip(*(quantized(format, each) for each in values), strict=True)
    stacked = {name: torch.stack([each[name] for each in tensors]).to(device) for name in tensors[0]}
    return warptune.pack(format, **stacked, group_size=128), torch.stack(values).float().to(device)


def hostile_routes(tokens, device):
    """Of 6 experts, 0 has every token, some twice, and 2 and 5 have none. Some routes name no expert."""
    routes = torch.tensor([1, 3, 4, 0, -1, 6, 2**32 + 2])[torch.randint(7, (tokens, 3))]
    routes[:, 1] = 0
    return routes.to(device)


def plain_moe(x, gate_up, down, routes, weights, activation, biases=(None, None), interleaved=False, rounds=False):
    """In f32."""
    y, seen = torch.zeros_like(x, dtype=torch.float32), rounded if rounds else torch.Tensor.float
    for expert in range(len(down)):
        tokens, slots = (routes == expert).nonzero(as_tuple=True)
        if len(tokens):
            first, second = (None if bias is None else bias[expert].float() for bias in biases)
            both = functional.linear(seen(x[tokens]), gate_up[expert].float(), first)
            hidden = ACTIVATIONS[activation](*((both[:, ::2], both[:, 1::2]) if interleaved else both.chunk(2, 1)))
            results = functional.linear(seen(hidden), down[expert].float(), second)
            y = y.index_add(0, tokens, results * weights[tokens, slots, None])
    return y


def check_moe(device, format=None, inner=128, activations=None, has_biases=False, interleaved=False):
    dtype, activation = torch.bfloat16, CLAMPED if has_biases else "silu(gate) * up"
    (gate_up, first), (down, second) = (
        expert_weights(format, 6, *shape, device, dtype) for shape in [(2 * inner, 256), (256, inner)]
    )
    biases = [torch.randn(6, width, device=device).to(dtype) if has_biases else None for width in (2 * inner, 256)]
    if format is None:
        gate_up[2] = down[5] = torch.nan
    for tokens in 0, 1, 37:
        x, routes = torch.randn(tokens, 256, device=device).to(dtype), hostile_routes(tokens, device)
        weights = torch.rand(tokens, 3, device=device).where((routes >= 0) & (routes < 6), torch.nan)
        options = {"gate_up_bias": biases[0], "down_bias": biases[1], "interleaved": interleaved}
        y = warptune.moe(x, gate_up, down, routes, weights, activation, activations, **options)
        wanted = plain_moe(x, first, second, routes, weights, activation, biases, interleaved, bool(activations))
        assert (y.shape, y.dtype) == (x.shape, dtype)
        assert tokens == 0 or error_of(y, wanted) < (0.03 if activations else 0.008)


def check_moe_gradients(device, has_biases, function=warptune.moe):
    shapes = [(2, 19, 64), (6, 96, 64), (6, 64, 48), *([(6, 96), (6, 64)] if has_biases else [])]
    x, gate_up, down, *biases = (
        (torch.randn(shape, device=device) / (8 if shape[0] == 6 else 1)).half().requires_grad_() for shape in shapes
    )
    routes, weights = hostile_routes(38, device), torch.rand(38, 3, device=device, requires_grad=True)
    options = {"gate_up_bias": biases[0], "down_bias": biases[1], "interleaved": True} if has_biases else {}
    activation, inputs = "silu(gate) * up", [x, gate_up, down, weights, *biases]
    y = function(x, gate_up, down, routes, weights, activation, **options)
    wanted = plain_moe(x.flatten(0, 1), gate_up, down, routes, weights, activation, biases or [None] * 2, has_biases)
    grad = torch.randn_like(y)
    ours, theirs = torch.autograd.grad(y, inputs, grad), torch.autograd.grad(wanted, inputs, grad.flatten(0, 1).float())
    for found, exact in (y.flatten(0, 1), wanted), *zip(ours, theirs, strict=True):
        assert error_of(found, exact.float()) < 0.002
    assert not ours[1][2].any()
    assert not ours[2][5].any()


def check_grouped_linear(device, format, epilogue):
    weight, values = expert_weights(format, 5, 72, 256, device, torch.float16)
    x, bias, skip = (
        torch.randn(shape, device=device).half().requires_grad_() for shape in [(50, 256), (5, 72), (50, 72)]
    )
    inputs, ends = [x, bias], [0, 17, 17, 18, 45]
    if format is None:
        values = weight.requires_grad_().float()
        inputs.append(weight)
    parts = [x[a:b].float() @ values[e].T + bias[e] for e, (a, b) in enumerate(itertools.pairwise([0, *ends]))]
    wanted, options = functional.pad(torch.cat(parts), (0, 0, 0, 5)), {}
    if epilogue:
        wanted, options = functional.gelu(wanted) + skip, {"epilogue": "gelu(acc) + skip", "skip": skip}
        inputs.append(skip)
    y = warptune.grouped_linear(x, weight, torch.tensor(ends, device=device, dtype=torch.int32), bias, **options)
    grad = torch.randn_like(y)
    ours, theirs = torch.autograd.grad(y, inputs, grad), torch.autograd.grad(wanted, inputs, grad.float())
    for found, exact in (y, wanted), *zip(ours, theirs, strict=True):
        assert error_of(found, exact.float()) < 0.001


def small_model(kind):
    """In f32, with values that bf16 holds."""
    config = transformers.AutoConfig.for_model(kind, **SMALL, **MODELS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager").eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    return model.bfloat16().float()


def on_warptune(model, device):
    model = copy.deepcopy(model).to(device, torch.bfloat16)
    model.set_experts_implementation("warptune")
    return model


def save_with_quantized_experts(model, format, folder):
    """Returns the model that the saved weights stand for."""
    model.save_pretrained(folder)
    stored, plain = load_file(folder / "model.safetensors"), {}
    for key in [key for key in stored if ".experts." in key and "bias" not in key]:
        weight = stored.pop(key)
        if format == "mxfp4":  # gpt-oss has all its experts in one tensor, which is transposed.
            codes = torch.randint(16, weight.mT.shape)
            exponents = torch.randint(120, 123, (*codes.shape[:2], codes.size(2) // 32), dtype=torch.uint8)
            plain[key] = (E2M1[codes] * torch.exp2(exponents - 127.0).repeat_interleave(32, -1)).mT.contiguous()
            blocks = (codes[..., ::2] | codes[..., 1::2] << 4).byte().unflatten(-1, (-1, 16))
            stored |= {f"{key}_blocks": blocks, f"{key}_scales": exponents}
        else:
            tensors, values = quantized(format, weight)
            plain[key] = values.float()
            stored |= {key.removesuffix("weight") + name: tensor.contiguous() for name, tensor in tensors.items()}
    save_file(load_file(folder / "model.safetensors") | plain, folder / "plain.safetensors")
    (folder / "plain.safetensors").replace(folder / "model.safetensors")
    unpacked = copy.deepcopy(type(model).from_pretrained(folder, experts_implementation="eager"))
    save_file(stored, folder / "quantized.safetensors")
    (folder / "quantized.safetensors").replace(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    quantization = CONFIGS.get(format, {"quant_method": format})
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
    return unpacked
