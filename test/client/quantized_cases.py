"""Quantized layers and models as checkpoints store them, and their checks on a GPU or a simulated one."""

import copy
import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from simulated_packing import E2M1, rounded
from torch import nn

import warptune
import warptune.torch

CONFIGS = {
    "gptq": {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": True},
    "gptq_v2": {"quant_method": "gptq", "bits": 4, "group_size": 128, "checkpoint_format": "gptq_v2"},
    "awq": {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMM"},
    "compressed-tensors": {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"all": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 128}}},
    },
    "fp8": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    "nvfp4": {"quant_method": "modelopt", "quant_algo": "NVFP4"},
}


def makers_layers():
    """For each FORMAT/CASE, the tensors that the format's makers packed, and their `values`."""
    layers = {}
    for key, tensor in load_file(Path(__file__).parents[1] / "data/quantized/layers.safetensors").items():
        case, _, name = key.rpartition("/")
        layers.setdefault(case, {})[name] = tensor
    return layers


def words_of(codes, order=range(8)):
    eights = codes.long().unflatten(-1, (-1, 8))
    return sum(eights[..., each] << 4 * place for place, each in enumerate(order)).int()


def quantized(format, weight, group=128):
    """Rounds a weight to the nearest values of the format. Returns its tensors, and those values."""
    outputs, inputs = weight.shape
    if format == "fp8":
        blocks = nn.functional.pad(weight, (0, -inputs % 128, 0, -outputs % 128)).float()
        scales = nn.functional.max_pool2d(blocks.abs()[None], 128)[0] / 448
        spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:outputs, :inputs]
        codes = (weight / spread).clamp(-448, 448).to(torch.float8_e4m3fn)
        return {"weight": codes, "weight_scale_inv": scales}, codes.float() * spread
    if format == "nvfp4":
        outer = weight.float().abs().max() / (6 * 448)
        scales = (weight.unflatten(1, (-1, 16)).abs().amax(2) / 6 / outer).clamp(max=448).to(torch.float8_e4m3fn)
        spread = scales.float().repeat_interleave(16, 1) * outer
        codes = ((weight / spread)[..., None] - E2M1).abs().argmin(-1)
        pairs = (codes[:, ::2] | codes[:, 1::2] << 4).byte()
        return {"weight": pairs, "weight_scale": scales, "weight_scale_2": outer}, E2M1[codes] * spread

    groups = (torch.randperm if format == "gptq" else torch.arange)(inputs) // group
    members = [weight[:, groups == number] for number in range(-(-inputs // group))]
    scales = torch.stack([each.abs().amax(1) / 7 for each in members], 1).half()
    zeros = torch.full_like(scales, 8) if format == "compressed-tensors" else torch.randint_like(scales, 6, 10)
    codes = (weight.float() / scales[:, groups] + zeros[:, groups]).round().clamp(0, 15)
    if format == "compressed-tensors":
        tensors = {"weight_packed": words_of(codes), "weight_scale": scales, "weight_shape": torch.tensor(weight.shape)}
    elif format == "awq":
        order = 0, 2, 4, 6, 1, 3, 5, 7
        tensors = {"qweight": words_of(codes.T, order), "qzeros": words_of(zeros.T, order), "scales": scales.T}
    else:
        qzeros = words_of(zeros.T - int(format == "gptq"))
        tensors = {"qweight": words_of(codes).T, "qzeros": qzeros, "scales": scales.T, "g_idx": groups.int()}
    return tensors, (codes - zeros[:, groups]) * scales[:, groups]


def packed(format, outputs, inputs, device="cpu"):
    tensors, values = quantized(format, torch.randn(outputs, inputs) / inputs**0.5)
    weight = warptune.pack(format, **{name: each.to(device) for name, each in tensors.items()}, group_size=128)
    return weight, values.to(device)


def error_of(found, wanted):
    return float((found.detach().float() - wanted.detach()).norm() / wanted.detach().norm())


def check_makers_layer(case, device):
    tensors = {name: tensor.to(device) for name, tensor in makers_layers()[case].items()}
    values = tensors.pop("values")
    weight = warptune.pack(case.split("/")[0], **tensors)
    assert weight.shape == values.shape
    identity = torch.eye(values.size(-1), dtype=torch.float16, device=device)
    for own, theirs in zip(weight, values, strict=True) if values.dim() == 3 else [(weight, values)]:
        # compressed-tensors unpacks NVFP4 in bf16.
        tolerance = 2**-7 if case == "compressed-tensors/nvfp4" else 2**-10
        torch.testing.assert_close(warptune.linear(identity, own).T, theirs, rtol=tolerance, atol=0)


def check_gradients(format, dtype, device, activations=None):
    weight, values = packed(format, 72, 400, device)
    x, bias = (torch.randn(*shape, dtype=dtype, device=device, requires_grad=True) for shape in [(3, 5, 400), (72,)])
    grad = torch.randn(3, 5, 72, dtype=dtype, device=device) / 1000
    seen = x.float() + (rounded(x) - x).detach() if activations else x.float()
    for epilogue, function in (None, nn.Identity()), ("gelu(acc)", nn.GELU()), ("acc * 3", lambda y: y * 3):
        found = warptune.linear(x, weight, bias, epilogue=epilogue, activations=activations)
        wanted = function(seen @ values.T + bias)
        ours, theirs = (torch.autograd.grad(y, [x, bias], grad, retain_graph=True) for y in (found, wanted))
        for pair in (found, wanted), *zip(ours, theirs, strict=True):
            assert error_of(*pair) < torch.finfo(dtype).eps


def small_llama(width=128):
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, vocab_size=96, attention_bias=True, **sizes)
    model = transformers.LlamaForCausalLM(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.1)
    return model


def save_quantized(model, format, folder, /, **changes):
    """Returns the model with the values that the saved weights stand for, and the bytes of those weights."""
    model, size = copy.deepcopy(model).half(), 0
    model.save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    for path, layer in model.float().named_modules():
        is_transposed = isinstance(layer, transformers.pytorch_utils.Conv1D)
        if (isinstance(layer, nn.Linear) or is_transposed) and path != "lm_head":
            weight = layer.weight.data.T if is_transposed else layer.weight.data
            stored, weight[:] = quantized(format, weight)
            del tensors[f"{path}.weight"]
            tensors |= {f"{path}.{name}": tensor.contiguous() for name, tensor in stored.items()}
            size += sum(tensor.nbytes for tensor in stored.values())
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": CONFIGS[format] | changes}))
    return model, size


def load(folder, **options):
    warptune.torch.pack_on_load()
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
